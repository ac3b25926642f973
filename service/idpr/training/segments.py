"""The parts of a pool that may not be sacrificed for the mean: its sources and its lengths."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from idpr.calibration import group_means
from idpr.policy.model import Floats
from idpr.training.held_out import Array, HeldOutResults

ALLOWANCE = 2.5  # times the limit, for the loss of one segment
LEAST_ROWS = 50  # a smaller segment is not judged, as a row or two would decide
WORD_BANDS = (0, 15, 30, 60, 120, 240, 480)


def segments(results: HeldOutResults, sources: Sequence[str], least: int) -> dict[str, Array]:
    """Give the rows of each source and band of length that has `least` of them, but not all."""
    large = np.flatnonzero(np.bincount(results.source) >= least).tolist()
    return _judged(source_rows(results, sources, large), least) | length_bands(results.words, least)


def source_rows(
    results: HeldOutResults, sources: Sequence[str], numbers: Sequence[int]
) -> dict[str, Array]:
    return {f"source {sources[n] or '(none)'}": results.source == n for n in numbers}


def length_bands(words: Array, least: int) -> dict[str, Array]:
    found = {}
    for low, high in pairwise((*WORD_BANDS, np.inf)):
        span = f"{low} words or more" if high == np.inf else f"{low} to {high - 1} words"
        found[f"questions of {span}"] = (words >= low) & (words < high)
    return _judged(found, least)


def _judged(found: dict[str, Array], least: int) -> dict[str, Array]:
    return {name: rows for name, rows in found.items() if least <= rows.sum() < len(rows)}


def sacrificed(judged: dict[str, Array], losses: Floats, units: Array, limit: float) -> str | None:
    """Name a segment that loses more than its allowance, if any does; twins count as one."""
    for name, rows in judged.items():
        if group_means(losses[rows], units[rows]).mean() > ALLOWANCE * limit + 1e-9:
            return name
    return None
