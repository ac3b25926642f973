"""Which problems may tune a draft model, and which did: no fit may use those, or their twins.

A whole share of the pool is set aside, whether its slow answers are right or not. Leaving out only
what was taught would leave the problems that the slow stage gets wrong, and flatter every draft.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from idpr.errors import BadInput
from idpr.files import atomic_file
from idpr.pools.headers import Header
from idpr.pools.splits import CALIBRATION_SHARE, TEST_SHARE, draw
from idpr.pools.twins import hashed_text, twin_families, twin_keys, with_groups
from idpr.records import Problem
from idpr.tasks import Task

TUNED = "tuned-problems.json"  # in the pool's folder, and in the model's
TUNING_SHARE = (1 - CALIBRATION_SHARE - TEST_SHARE) / 2  # the gate trains on the other half


@dataclass(frozen=True, slots=True)
class TunedProblems:
    """The problems of all tunings so far.

    A server does not say what its weights learnt from, so any draft model is taken to know them,
    unless its revision is among the `untuned`.
    """

    keys: frozenset[int] = frozenset()
    untuned: frozenset[str] = frozenset()

    def __or__(self, other: "TunedProblems") -> "TunedProblems":
        return TunedProblems(self.keys | other.keys, self.untuned | other.untuned)

    @classmethod
    def read(cls, folder: Path) -> "TunedProblems":
        path = folder / TUNED
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()
        except (OSError, msgspec.DecodeError) as error:
            raise BadInput(
                f"{path} cannot be read: {error}. Copy it again from the tuned model's folder or "
                "from the pool that tuned it."
            ) from None

    def write(self, folder: Path) -> None:
        with atomic_file(folder / TUNED, private=True) as file:
            file.write(msgspec.json.encode(self, order="deterministic"))

    def known_to(self, header: Header) -> frozenset[int]:
        """Give the keys of the problems that these drafts' models may have memorised."""
        are_untuned = all(each.revision in self.untuned for each in header.fingerprints[:-1])
        return frozenset() if are_untuned else self.keys


def set_aside(problems: Iterable[Problem], task: Task) -> dict[str, list[int]]:
    """Give the problems that may tune a model, by id, with the keys that they are known by.

    They are half of the default seed's training split, and the same ones in every round.
    """
    grouped = with_groups(list(problems), task)
    return {
        problem.id: keys
        for problem, keys in zip(grouped, _keys(grouped, task), strict=True)
        if draw(problem.group, seed=0) >= 1 - TUNING_SHARE
    }


def memorised(problems: Sequence[Problem], keys: frozenset[int], task: Task) -> set[str]:
    """Give the ids of the problems that have one of `keys`, and of their twins."""
    if not keys:
        return set()
    families = twin_families(problems, task)
    tuned = set()
    for family, own_keys in zip(families, _keys(problems, task), strict=True):
        if keys.intersection(own_keys):
            tuned.add(family)
    return {each.id for each, family in zip(problems, families, strict=True) if family in tuned}


def tuned_problems(pool: Path, header: Header) -> TunedProblems:
    """Join what a pool remembers with what its draft models' folders say."""
    from idpr.models.download import local_copy

    found = TunedProblems.read(pool)
    for draft in header.fingerprints[:-1]:
        folder = local_copy(draft.model)
        if folder:
            found |= TunedProblems.read(folder)
    return found


def remember_tuned(pool: Path, header: Header) -> None:
    """Have the pool keep that, as a model's folder may move."""
    found = tuned_problems(pool, header)
    if found != TunedProblems.read(pool):
        found.write(pool)


def _keys(problems: Sequence[Problem], task: Task) -> list[list[int]]:
    """Give the keys by which each problem, or a twin of it, is known in any pool."""
    return [
        [hashed_text(problem.id), *keys]
        for problem, keys in zip(problems, twin_keys(problems, task), strict=True)
    ]
