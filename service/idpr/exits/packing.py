"""A batch laid end to end in one row, so that no padding is computed and a sequence can leave."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class Packing:
    """Where each sequence lies; neighbours of one length are handled in one call."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = list(lengths)
        self._runs = [(len(list(same)), length) for length, same in groupby(lengths)]

    def grids(self, values: Tensor) -> Iterator[Tensor]:
        """Cut [token, ...] into views of [sequence, position, ...], one for each length."""
        parts = torch.split(values, [count * length for count, length in self._runs])
        return (part.unflatten(0, run) for part, run in zip(parts, self._runs, strict=True))

    def keep(self, sequences: Sequence[bool]) -> Tensor:
        """Forget the other sequences, and return where the kept ones' tokens were."""
        tokens = torch.tensor(sequences).repeat_interleave(torch.tensor(self.lengths))
        kept = Packing([n for n, stays in zip(self.lengths, sequences, strict=True) if stays])
        self.lengths, self._runs = kept.lengths, kept._runs
        return tokens.nonzero()[:, 0]


def separate_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packing: Packing,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attend within each sequence, with the very arithmetic that it would get alone."""
    grouped = query.shape[1] != key.shape[1]
    grids = (packing.grids(part[0].transpose(0, 1)) for part in (query, key, value))
    results = [
        scaled_dot_product_attention(
            queries.transpose(1, 2),
            keys.transpose(1, 2),
            values.transpose(1, 2),
            is_causal=module.is_causal,
            scale=scaling,
            enable_gqa=grouped,
        )
        .transpose(1, 2)
        .flatten(0, 1)
        for queries, keys, values in zip(*grids, strict=True)
    ]
    return torch.cat(results)[None], None
