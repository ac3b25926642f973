"""Cross-validation through the same code as `idpr fit --uncertified`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from idpr.calibration import grouped_folds
from idpr.pools.store import Pool
from idpr.tasks import MATH
from idpr.training.evaluation import evaluate
from idpr.training.examples import Example, grade_pool
from idpr.training.held_out import HeldOutResults
from idpr.training.learning import FitOptions, learn
from idpr.training.parts import PolicyParts
from idpr.training.splitting import numbered, place

FOLDS = 5


@dataclass(frozen=True, slots=True)
class Fold:
    parts: PolicyParts
    tuning: HeldOutResults  # of the training rows, for choosing settings
    test: HeldOutResults
    training: list[Example]
    held: list[Example]


def maths_examples(pool: Pool) -> tuple[list[Example], tuple[str, ...]]:
    """Give a pool's examples, and the names of their sources."""
    examples = grade_pool(pool, MATH).examples
    return numbered(examples, place(pool, examples, MATH))


def cross_validate(
    pool: Pool, examples: Sequence[Example], seed: int, options: FitOptions
) -> Iterator[Fold]:
    folds = grouped_folds([each.unit for each in examples], FOLDS, seed)
    for fold in range(FOLDS):
        training = [each for each, at in zip(examples, folds, strict=True) if at != fold]
        held = [e for e, at in zip(examples, folds, strict=True) if at == fold and e.representative]
        parts, tuning = learn(training, MATH, pool.header, replace(options, seed=seed))
        yield Fold(parts, tuning, evaluate(parts, held, pool.header), training, held)


def markdown(*rows: list[str]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
