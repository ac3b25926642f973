"""Products of 7-bit activations and 8-bit weights. The two kernels' integer sums are the same.

A kernel serves all layers of one shape. It packs a layer's integers into a plain tensor, which can
be kept on disk under the name of its `layout`, and makes that layer's product from the tensor.
"""

import ctypes
import hashlib
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

# Seven bits: AVX2 adds pairs of 8-bit products in 16 bits, where eight would saturate.
ACTIVATION_RANGE = 63
ZERO_POINT = ACTIVATION_RANGE + 1

Product = Callable[[Tensor], Tensor]


class OneDnnKernel:
    """The faster where the CPU has AVX-512 VNNI; on AVX2, up to five times the slower."""

    def __init__(self, shape: torch.Size) -> None:
        self._blank = torch.ops.onednn.qlinear_prepack(torch.zeros(shape, dtype=torch.int8), None)
        description = torch.ops.mkldnn._get_mkldnn_serialized_md(self._blank)
        self.layout = f"onednn-{hashlib.sha256(description.numpy()).hexdigest()[:8]}"

    @staticmethod
    def prepare(rows: Tensor) -> Tensor:
        return rows.round_().to(torch.int8).add_(ZERO_POINT).view(torch.uint8)

    @staticmethod
    def pack(integers: Tensor) -> Tensor:
        opaque = torch.ops.onednn.qlinear_prepack(integers, None)
        return _bytes_of(opaque).clone()

    def product(self, packed: Tensor, scales: Tensor) -> Product:
        opaque = self._blank.clone()  # ten times as fast as packing again
        _bytes_of(opaque).copy_(packed)
        weights = (opaque, scales, torch.zeros(1, dtype=torch.long), None)
        return lambda rows: torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, ZERO_POINT, *weights, 1.0, 0, torch.float32, "none", [], ""
        )


class FbgemmKernel:
    """Takes its weights as a quantised tensor, which PyTorch has deprecated."""

    layout = "plain"  # PyTorch gives no way into FBGEMM's own

    def __init__(self, shape: torch.Size) -> None:
        torch.backends.quantized.engine = "fbgemm"
        # Not in `catch_warnings`, which is unsafe in the threads that pack layers.
        warnings.filterwarnings("ignore", message=".*quantized tensor creation functions")
        self._zeros = torch.zeros(shape[0], dtype=torch.long)

    @staticmethod
    def prepare(rows: Tensor) -> Tensor:
        return rows  # it rounds them itself

    @staticmethod
    def pack(integers: Tensor) -> Tensor:
        return integers

    def product(self, packed: Tensor, scales: Tensor) -> Product:
        tensor = torch._make_per_channel_quantized_tensor(packed, scales.double(), self._zeros, 0)
        weights = torch.ops.quantized.linear_prepack(tensor, None)
        return lambda rows: torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
            rows, 1.0, ZERO_POINT, weights
        )


Kernel = type[OneDnnKernel] | type[FbgemmKernel]


def fastest_kernel() -> Kernel:
    return OneDnnKernel if torch.cpu.get_capabilities().get("avx512_vnni") else FbgemmKernel


def _bytes_of(opaque: Tensor) -> Tensor:
    """A view of one of oneDNN's tensors, which must outlive it."""
    size, address = torch.ops.mkldnn._nbytes(opaque), torch.ops.mkldnn.data_ptr(opaque)
    return torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)
