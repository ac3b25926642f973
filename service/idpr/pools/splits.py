"""Give each group of twins a split that does not change as the pool grows."""

from enum import IntEnum

from idpr.pools.twins import hashed_text

CALIBRATION_SHARE, TEST_SHARE = 0.43, 0.15


class Split(IntEnum):
    TRAINING = 0
    CALIBRATION = 1
    TEST = 2


def draw(name: str, seed: int) -> float:
    """Give a group or a request its own number between 0 and 1."""
    return hashed_text(f"{seed} {name}") / 2**56


def split_of(name: str, seed: int) -> Split:
    """Give the split of a group or a request, which depends on nothing else in the pool."""
    drawn = draw(name, seed)
    if drawn < TEST_SHARE:
        return Split.TEST
    return Split.CALIBRATION if drawn < TEST_SHARE + CALIBRATION_SHARE else Split.TRAINING
