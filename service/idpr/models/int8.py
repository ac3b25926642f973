"""Linear layers in 8-bit integers, which an x86 CPU runs about three times as fast as float32.

Weights and activations are first turned by the same orthogonal matrix. That leaves their product
alone and spreads outliers over all channels, so that one scale a row is enough. As each token has
its own scale and integer sums are exact, a token's result does not depend on its batch mates.
"""

import hashlib
import math
from concurrent.futures import ThreadPoolExecutor

import torch
from scipy.fft import dct
from scipy.linalg import hadamard
from torch import Tensor, nn

from idpr.models.int8_files import Int8Files, Weights
from idpr.models.kernels import ACTIVATION_RANGE, Kernel, Product, fastest_kernel

WEIGHT_RANGE = 127
BLOCK = 64  # rows of weights turned at once, so few that they stay in the cache
WIDE = 2048  # channels, from which three small turns take less time than two larger ones


class Rotation:
    """An orthogonal map, kept as the Kronecker product of small ones."""

    def __init__(self, width: int) -> None:
        if width >= WIDE and width % 256 == 0:
            sizes = [width // 256, 16, 16]
        else:
            rows = max(n for n in range(1, math.isqrt(width) + 1) if width % n == 0)
            sizes = [rows, width // rows]
        *self.outer, self.inner = map(_mixing, sizes)
        # Random signs keep a constant offset from piling up in one channel.
        coins = torch.randint(0, 2, (width,), generator=torch.Generator().manual_seed(0))
        self.signs = coins.float() * 2 - 1

    @property
    def digest(self) -> str:
        """Name it, as weights that another one has turned would give nonsense."""
        parts = (self.signs, self.inner, *self.outer)
        return hashlib.sha256(b"".join(each.numpy().tobytes() for each in parts)).hexdigest()[:8]

    def scaled(self, values: Tensor, limit: int) -> tuple[Tensor, Tensor]:
        """Return the turned rows, scaled to ±limit, and each row's scale."""
        turned = (values * self.signs).view(-1, len(self.inner)) @ self.inner
        for matrix in reversed(self.outer):
            turned = (matrix @ turned.view(-1, len(matrix), turned.shape[1])).flatten(1)
        turned = turned.view(values.shape)
        scales = turned.abs().amax(-1, keepdim=True).clamp_(min=1e-20).div_(limit)
        return turned.div_(scales), scales


class Activations:
    """Prepares a layer's input once for all the projections that read it in a row."""

    def __init__(self, width: int, kernel: Kernel) -> None:
        self.rotation = Rotation(width)
        self.kernel = kernel
        self._last: tuple[Tensor, Tensor, Tensor] | None = None

    def prepare(self, values: Tensor) -> tuple[Tensor, Tensor]:
        if self._last is None or self._last[0] is not values:
            rows, scales = self.rotation.scaled(values.flatten(0, -2), ACTIVATION_RANGE)
            self._last = (values, self.kernel.prepare(rows), scales)
        return self._last[1:]


class Int8Linear(nn.Module):
    """A stand-in for `nn.Linear`."""

    def __init__(self, product: Product, bias: Tensor | None, activations: Activations) -> None:
        super().__init__()
        self._activations = activations
        self._bias = None if bias is None else bias.detach().float()
        self._product = product

    def forward(self, values: Tensor) -> Tensor:
        rows, scales = self._activations.prepare(values)
        product = self._product(rows).mul_(scales).view(*values.shape[:-1], -1)
        return product if self._bias is None else product.add_(self._bias)


def available() -> bool:
    has_kernels = "fbgemm" in torch.backends.quantized.supported_engines
    return has_kernels and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def quantise(model: nn.Module, kind: Kernel | None = None, files: Int8Files | None = None) -> None:
    """Replace every linear layer of `model`, and make the rest float32."""
    kind = kind or fastest_kernel()
    linears = {name: m for name, m in model.named_modules() if isinstance(m, nn.Linear)}
    shapes = {linear.weight.shape for linear in linears.values()}
    kernels = {shape: kind(shape) for shape in shapes}
    inputs = {width: Activations(width, kind) for width in {width for _, width in shapes}}

    def replace(name: str) -> None:
        linear = linears.pop(name)
        kernel, activations = kernels[linear.weight.shape], inputs[linear.in_features]

        def make() -> Weights:
            integers, scales = _quantised(linear.weight.detach(), activations.rotation)
            return kernel.pack(integers), scales

        stored_name = f"{name}-{activations.rotation.digest}-{kernel.layout}"
        weights = files.load_or_make(stored_name, make) if files else make()
        model.set_submodule(name, Int8Linear(kernel.product(*weights), linear.bias, activations))

    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(replace, list(linears)))
    model.float()


def _quantised(weight: Tensor, rotation: Rotation) -> Weights:
    integers = torch.empty_like(weight, dtype=torch.int8)
    scales = torch.empty(len(integers), 1)
    for start in range(0, len(integers), BLOCK):
        block = slice(start, start + BLOCK)
        rows, scales[block] = rotation.scaled(weight[block], WEIGHT_RANGE)
        integers[block] = rows.round_()
    return integers, scales.flatten()


def _mixing(size: int) -> Tensor:
    """An orthogonal matrix whose entries are all of about one size."""
    if size & (size - 1) == 0:
        return torch.tensor(hadamard(size) / math.sqrt(size), dtype=torch.float32)
    return torch.tensor(dct(torch.eye(size).double().numpy(), type=4, norm="ortho")).float()
