"""Share the chance of a false certificate among all the fits of a growing pool.

Adding problems and fitting again is a second try at the same test. Each such look gets a smaller
share of the 5%, so that the promise holds whichever of them the user stops at.
"""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from idpr.calibration import CONFIDENCE
from idpr.errors import BadInput
from idpr.files import atomic_file
from idpr.pools.store import Pool
from idpr.training.seen import digest

LOOKS = "looks.json"  # in the pool's folder
FIRST_SHARE = 0.9  # most pools are fitted once


def confidence_of_look(look: int, first_share: float = FIRST_SHARE) -> float:
    """Give the confidence at which a look, counted from 1, is tested; the shares add up to 1."""
    share = first_share if look == 1 else (1 - first_share) / (look * (look - 1))
    return 1 - (1 - CONFIDENCE) * share


@dataclass(frozen=True, slots=True)
class FitHistory:
    """The states of a pool in which it has been tested, for one seed."""

    path: Path
    by_seed: dict[int, list[str]]
    seed: int
    state: str

    @classmethod
    def of(cls, folder: Path, pool: Pool, seed: int) -> "FitHistory":
        path, by_seed = folder / LOOKS, {}
        if path.exists():
            try:
                by_seed = msgspec.json.decode(path.read_bytes(), type=dict[int, list[str]])
            except (OSError, ValueError, msgspec.DecodeError) as error:
                raise BadInput(f"{path} cannot be read: {error}.") from None
        return cls(path, by_seed, seed, digest(outcome.id for outcome in pool.outcomes))

    @property
    def current(self) -> int:
        """Fitting the same problems again is the same look."""
        return [*self.by_seed.get(self.seed, []), self.state].index(self.state) + 1

    def record(self) -> None:
        states = [*self.by_seed.get(self.seed, []), self.state]
        with atomic_file(self.path, private=True) as file:
            file.write(msgspec.json.encode(self.by_seed | {self.seed: [*dict.fromkeys(states)]}))
