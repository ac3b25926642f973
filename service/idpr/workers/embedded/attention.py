"""Attention over a packed batch: the new tokens of all sequences in one row, with no padding."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


@dataclass(frozen=True, slots=True)
class Span:
    """One sequence's part of a step: its positions from `start` up to `end`."""

    cache: Tensor  # layer, keys or values, head, position, channel
    start: int
    end: int
    # Prompts are cut wherever the load and the prefix cache fall. In double precision the cuts
    # leave no trace, where integer layers would turn float32's last bit into another answer.
    exact: bool


def packed_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    spans: list[Span],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Store each span's keys and values, and attend within its own sequence."""
    sizes = [span.end - span.start for span in spans]
    pairs = torch.cat((key, value)).split(sizes, 2)
    grouped = query.shape[1] != key.shape[1]
    results = []
    for span, queries, pair in zip(spans, query.split(sizes, 2), pairs, strict=True):
        past = span.cache[module.layer_idx, :, :, : span.end]
        past[:, :, span.start :] = pair
        dtype = torch.float64 if span.exact else query.dtype
        queries, past = queries.to(dtype), past.to(query.dtype).to(dtype)
        mask = _mask(span, sliding_window, query.device)
        result = scaled_dot_product_attention(
            queries, past[:1], past[1:], mask, scale=scaling, enable_gqa=grouped
        )
        results.append(result.to(query.dtype).transpose(1, 2))
    return torch.cat(results, 1), None


def _mask(span: Span, window: int | None, device: torch.device) -> Tensor | None:
    if span.end - span.start == 1 and window is None:
        return None
    seen = torch.ones(span.end - span.start, span.end, dtype=torch.bool, device=device)
    seen.tril_(span.start)
    return seen if window is None else seen.triu_(span.start - window + 1)
