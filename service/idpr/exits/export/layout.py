"""Where each sequence lies among the tokens of a call, as the graphs' inputs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idpr.exits.gates import Numbers

MASKED = -1e30  # the score of a position that may not be seen
FREE_PADDING = 128  # positions, which cost less than another call

GraphInputs = dict[str, NDArray[Any]]


def layout_of(lengths: Numbers) -> GraphInputs:
    """Pad sequences that lie end to end; a short one repeats its last token."""
    ends, steps = np.cumsum(lengths)[:, None], np.arange(lengths.max())
    filled = steps < lengths[:, None]
    keys = np.where(filled, np.float32(0), np.float32(MASKED))
    return {
        "grid": np.minimum(ends - lengths[:, None] + steps, ends - 1),
        "places": np.flatnonzero(filled),
        # ONNX Runtime does not broadcast a mask over the queries.
        "mask": keys[:, None, None].repeat(len(steps), axis=2),
    }


def lone_layout(length: int) -> GraphInputs:
    """The layout of one sequence, which needs no padding."""
    places, mask = np.arange(length), np.zeros((1, 1, length, length), np.float32)
    return {"grid": places[None], "places": places, "mask": mask}


def similar_lengths(lengths: Sequence[int]) -> Iterator[tuple[slice, slice]]:
    """Cut rising lengths into groups with little padding; gives their sequences and tokens."""
    first = start = end = 0
    for place, length in enumerate(lengths):
        held = end - start
        padding = (place - first) * length - held
        if padding > held + FREE_PADDING:
            yield slice(first, place), slice(start, end)
            first, start = place, end
        end += length
    yield slice(first, len(lengths)), slice(start, end)
