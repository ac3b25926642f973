"""The parts of a transformer, as ONNX operators on a packed batch of [token, channel]."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from idpr.errors import BadInput
from idpr.exits.export.graph import RUNTIME_DOMAIN, Graph, Value
from idpr.exits.records import Precision
from idpr.models.int8 import WEIGHT_RANGE, Rotation
from idpr.models.kernels import ACTIVATION_RANGE, ZERO_POINT


class Layers:
    """Writes layers into one graph. `int8` is the arithmetic of `idpr.models.int8`."""

    def __init__(self, graph: Graph, precision: Precision) -> None:
        self.graph = graph
        self._quantised = precision == "int8"
        self.grid = graph.input("grid", np.int64, ["sequences", "positions"])
        self.places = graph.input("places", np.int64, ["tokens"])
        self.mask = graph.input("mask", np.float32, ["sequences", 1, "positions", "positions"])

    def positions(self) -> Value:
        """Each token's position in its sequence."""
        return self.graph("Mod", self.places, self.graph("Shape", self.grid, start=1))

    def embed(self, tokens: Value, embedding: nn.Embedding) -> Value:
        graph, table = self.graph, embedding.weight.detach().cpu()
        if not self._quantised:
            return graph("Gather", table, tokens)
        scales = table.abs().amax(1, keepdim=True).clamp(min=1e-20) / WEIGHT_RANGE
        rows = graph("Gather", (table / scales).round().to(torch.int8), tokens)
        return graph("Mul", graph.cast(rows, np.float32), graph("Gather", scales, tokens))

    def linear(self, values: Value, *linears: nn.Linear) -> Value:
        """Apply several layers as one, with their outputs side by side."""
        weight = torch.cat([linear.weight for linear in linears]).detach().cpu()
        if self._quantised:
            product = self._integer_product(values, weight)
        else:
            product = self.graph("MatMul", values, weight.T)
        if linears[0].bias is None:
            return product
        return self.graph("Add", product, torch.cat([linear.bias for linear in linears]))

    def linears(self, values: Value, *linears: nn.Linear, padded: bool = False) -> list[Value]:
        """Apply several layers as one; `padded` gives [sequence, position, channel]."""
        joined = self.linear(values, *linears)
        sizes = [linear.out_features for linear in linears]
        return self.graph.split(self.pad(joined) if padded else joined, sizes)

    def pad(self, values: Value) -> Value:
        return self.graph("Gather", values, self.grid)

    def layer_norm(self, values: Value, norm: nn.LayerNorm) -> Value:
        return self.graph("LayerNormalization", values, norm.weight, norm.bias, epsilon=norm.eps)

    def rms_norm(self, values: Value, norm: Any) -> Value:
        return self.graph("RMSNormalization", values, norm.weight, epsilon=norm.variance_epsilon)

    def activation(self, values: Value, name: str) -> Value:
        graph = self.graph
        match name:
            case "gelu":
                return graph("Gelu", values)
            case "gelu_new" | "gelu_pytorch_tanh":
                return graph("Gelu", values, approximate="tanh")
            case "relu":
                return graph("Relu", values)
            case "silu" | "swish":
                return graph("Mul", values, graph("Sigmoid", values))
        raise BadInput(f"The activation {name} cannot be exported: fit on another --model.")

    def attend(self, parts: Sequence[Value], heads: int, key_heads: int, causal: bool) -> Value:
        """Attend within each sequence; `parts` are the padded queries, keys and values."""
        graph, sizes = self.graph, {"q_num_heads": heads, "kv_num_heads": key_heads}
        mixed = graph("Attention", *parts, self.mask, is_causal=int(causal), **sizes)
        return graph("Gather", graph("Flatten", mixed, axis=2), self.places)

    def _integer_product(self, values: Value, weight: Tensor) -> Value:
        graph, rotation = self.graph, Rotation(weight.shape[1])
        columns, weight_scales = rotation.scaled(weight, WEIGHT_RANGE)
        turned = self._turned(values, rotation)
        columns = columns.unflatten(1, (len(rotation.outer[0]), -1)).mT.flatten(1)  # in its order
        # A row of zeros gives NaN here, then some integers, and zeros again from `largest`.
        largest = graph("ReduceMax", graph("Abs", turned), [-1])
        step, zero = graph.constant(1 / ACTIVATION_RANGE), graph.constant(np.uint8(ZERO_POINT))
        rows = graph("QuantizeLinear", graph("Div", turned, largest), step, zero)
        operands = rows, columns.round().to(torch.int8).T, step, weight_scales.flatten(), zero
        product = graph("MatMulIntegerToFloat", *operands, domain=RUNTIME_DOMAIN)
        return graph("Mul", product, largest)

    def _turned(self, values: Value, rotation: Rotation) -> Value:
        """Rotate each row as a grid, and leave the grid's first axis last.

        Each axis in turn is moved to the end, as a product with the constant on its right is the
        faster.
        """
        graph, width = self.graph, len(rotation.signs)
        turned, matrix = graph("Mul", values, rotation.signs), rotation.inner
        for following in reversed(rotation.outer):
            grids = graph("Reshape", turned, [-1, width // len(matrix), len(matrix)])
            turned = graph("Transpose", graph("MatMul", grids, matrix), perm=[0, 2, 1])
            matrix = following.T
        turned = graph("MatMul", graph("Reshape", turned, [-1, len(matrix)]), matrix)
        return graph("Reshape", turned, [-1, width])
