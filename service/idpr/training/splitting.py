"""Give each example its independent unit and its split.

The unit of a collected problem is its group of twins. That of live or logged traffic is the
request, so that a question counts as often as it is asked.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from idpr.pools.splits import Split, draw, split_of
from idpr.pools.store import Pool
from idpr.pools.twins import twin_families, with_groups
from idpr.tasks import Task
from idpr.training.examples import Example

LEAST_UNITS = {Split.TRAINING: 3, Split.CALIBRATION: 1, Split.TEST: 1}
IN_TURN = (Split.TEST, *[Split.TRAINING, Split.CALIBRATION] * 3)


@dataclass(frozen=True, slots=True)
class Splits:
    training: list[Example]
    calibration: list[Example]
    test: list[Example]
    sources: tuple[str, ...]  # by number
    contaminated: int  # held-out examples that are left out, as a later twin joined two splits


@dataclass(frozen=True, slots=True)
class Placement:
    """An example's independent unit, and the name whose draw decides its split."""

    unit: Hashable
    name: str


def split_examples(pool: Pool, examples: Sequence[Example], task: Task, seed: int) -> Splits:
    """Held-out splits keep only their representative examples; any other may only train."""
    placements = place(pool, examples, task)
    examples, sources = numbered(examples, placements)
    splits = _splits(examples, placements, seed)
    earliest: dict[int, Split] = {}
    for example, split in zip(examples, splits, strict=True):
        earliest[example.unit] = min(split, earliest.get(example.unit, split))
    parts: dict[Split, list[Example]] = {split: [] for split in Split}
    contaminated = 0
    for example, split in zip(examples, splits, strict=True):
        if split != earliest[example.unit]:
            contaminated += 1
        elif example.representative or split == Split.TRAINING:
            parts[split].append(example)
    training, calibration, test = parts.values()
    return Splits(training, calibration, test, sources, contaminated)


def place(pool: Pool, examples: Sequence[Example], task: Task) -> list[Placement]:
    """An example goes with its twins if any of them was collected, and else stands alone."""
    collected = [each.problem.id for each in examples if each.outcome.origin == "collected"]
    as_twins = _as_twins(pool, task) if collected else {}
    collected_units = {as_twins[name].unit for name in collected}
    asked: Counter[str] = Counter()
    placements = []
    for example in examples:
        placement = as_twins.get(example.problem.id)
        if placement is None or placement.unit not in collected_units:
            asked[example.problem.id] += 1
            name = example.outcome.request_id or f"{example.problem.id} {asked[example.problem.id]}"
            placement = Placement(name, name)
        placements.append(placement)
    return placements


def _as_twins(pool: Pool, task: Task) -> dict[str, Placement]:
    problems = with_groups(list(pool.problems.values()), task)
    families = twin_families(problems, task)
    return {
        problem.id: Placement(family, problem.group)
        for problem, family in zip(problems, families, strict=True)
    }


def numbered(
    examples: Sequence[Example], placements: Sequence[Placement]
) -> tuple[list[Example], tuple[str, ...]]:
    """Put numbers, which are all that a controller keeps, in place of names."""
    sources = sorted({each.problem.source for each in examples})
    source_numbers = {name: number for number, name in enumerate(sources)}
    units: dict[Hashable, int] = {}
    problems: dict[Hashable, int] = {}
    return [
        replace(
            example,
            unit=units.setdefault(placement.unit, len(units)),
            problem_number=problems.setdefault((example.problem.id, placement.unit), len(problems)),
            source=source_numbers[example.problem.source],
        )
        for example, placement in zip(examples, placements, strict=True)
    ], tuple(sources)


def _splits(examples: Sequence[Example], placements: Sequence[Placement], seed: int) -> list[Split]:
    fair = [at for example, at in zip(examples, placements, strict=True) if example.representative]
    split_by_name = {each.name: split_of(each.name, seed) for each in fair}
    units = Counter(split for split, _ in {(split_by_name[at.name], at.unit) for at in fair})
    if any(units[split] < least for split, least in LEAST_UNITS.items()):
        # Chance has left a split of a tiny pool empty. No pool of that size can certify anything.
        names = sorted(split_by_name, key=lambda name: draw(name, seed))
        split_by_name = {name: IN_TURN[n % len(IN_TURN)] for n, name in enumerate(names)}
    return [split_by_name.get(each.name, Split.TRAINING) for each in placements]
