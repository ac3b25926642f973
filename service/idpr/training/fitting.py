"""From a pool to a controller: grade, split, learn, evaluate, choose a point and check it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from idpr.errors import BadInput, Mismatch
from idpr.policy.controller import Controller, Versions
from idpr.pools.store import Pool
from idpr.pools.twins import twin_keys
from idpr.profiles import Objective, differences
from idpr.tasks import Task
from idpr.training.evaluation import evaluate
from idpr.training.examples import Example, GradedPool, grade_pool
from idpr.training.fit_results import FitResults
from idpr.training.held_out import Array
from idpr.training.learning import FitOptions, learn
from idpr.training.operating import operate
from idpr.training.pool_checks import check_judge, check_readable
from idpr.training.seen import SeenKeys, digest
from idpr.training.splitting import Splits, numbered, place, split_examples
from idpr.training.verification import check_against_replay

LEAST_UNITS = 8


@dataclass(frozen=True, slots=True)
class SplitPool:
    """A pool with its outcomes graded and split, which is half the work of a fit."""

    pool: Pool
    task: Task
    graded: GradedPool
    splits: Splits

    @classmethod
    def of(cls, pool: Pool, task: Task, seed: int) -> "SplitPool":
        graded = grade_pool(pool, task)
        return cls(pool, task, graded, split_examples(pool, graded.examples, task, seed))


def fit_controller(
    pool: Pool,
    task: Task,
    objective: Objective | None = None,
    options: FitOptions | None = None,
    *,
    uncertified: bool = False,
    gives_up: bool = False,
) -> tuple[Controller, FitResults]:
    """Fit for the objective given, or else for that of the pool's profile."""
    options = options or FitOptions()
    split = SplitPool.of(pool, task, options.seed)
    return fit_split_pool(split, objective, options, uncertified=uncertified, gives_up=gives_up)


def fit_split_pool(
    split: SplitPool,
    objective: Objective | None,
    options: FitOptions,
    *,
    uncertified: bool = False,
    gives_up: bool = False,
) -> tuple[Controller, FitResults]:
    """Do as `fit_controller`, on a pool that was split with the options' seed."""
    splits = split.splits
    if uncertified:
        splits = replace(splits, training=splits.training + splits.calibration, calibration=[])
    results = _fit_results(split.pool, split.task, split.graded, splits, options)
    controller, results = operate(results, objective, uncertified=uncertified, gives_up=gives_up)
    if controller.certified and results.calibration:
        played = results.calibration.play(results.point)
        check_against_replay(controller, split.task, splits.calibration, played, results)
    return controller, results


def retest(results: FitResults, pool: Pool, task: Task) -> FitResults:
    """Test on the rows of a pool that played no part in a fit, nor did their twins."""
    found = differences(results.header.fingerprints, pool.header.fingerprints)
    if found:
        raise Mismatch(f"The pool is not of the controller's stages: {'; '.join(found)}.")
    if task.name != results.parts.task:
        raise Mismatch(f"The controller is for the task {results.parts.task}, not {task.name}.")
    graded = grade_pool(pool, task)
    fair = [each for each in graded.examples if each.representative]
    keys, tested = _keys(pool, task, fair), _own_test_split(results, pool, task)
    unseen = [
        example
        for example, own in zip(fair, keys, strict=True)
        if id(example.outcome) in tested or not results.seen.holds_any(own)
    ]
    if not unseen:
        raise BadInput(
            "The pool has no problem to test on: each helped to fit the controller, is a twin of "
            "one that did, or cannot be graded. Leave the pool out to see the stored test results."
        )
    left_out = {
        "may have helped to fit the controller, or have a twin that did,": len(fair) - len(unseen),
        "were not chosen at random": len(graded.examples) - len(fair),
        **graded.left_out,
    }
    examples, sources = numbered(unseen, place(pool, unseen, task))
    return replace(
        results,
        header=pool.header,
        measure=graded.measure,
        sources=sources,
        left_out={why: count for why, count in left_out.items() if count},
        test=evaluate(results.parts, examples, pool.header),
        retested=True,
    )


def _fit_results(
    pool: Pool, task: Task, graded: GradedPool, splits: Splits, options: FitOptions
) -> FitResults:
    examples = splits.training + splits.calibration + splits.test
    units = len({each.unit for each in examples if each.representative})
    if units < LEAST_UNITS:
        lost = "".join(f"; {count} outcomes {why}" for why, count in graded.left_out.items())
        raise BadInput(
            f"The pool is too small to fit on: it has {units} distinct problems that were chosen "
            f"at random and run through every stage{lost}. At least {LEAST_UNITS} are needed, and "
            "about 1,000 to certify anything useful."
        )
    check_readable(examples, task)
    judge = check_judge(pool.header, examples, task)
    parts, tuning = learn(splits.training, task, pool.header, options)
    calibration = None
    if splits.calibration:
        calibration = replace(
            evaluate(parts, splits.calibration, pool.header),
            constant_right=_constant_right(splits.training, splits.calibration),
        )
    seen = _keys(pool, task, splits.training + splits.calibration)
    left_out = dict(graded.left_out)
    if splits.contaminated:
        left_out["have a twin in an earlier split"] = splits.contaminated
    return FitResults(
        header=pool.header,
        versions=Versions.of(task),
        measure=graded.measure,
        judge=judge,
        sources=splits.sources,
        left_out=left_out,
        training_rows=len(splits.training),
        parts=parts,
        tuning=tuning,
        calibration=calibration,
        test=evaluate(parts, splits.test, pool.header),
        seed=options.seed,
        look=options.look,
        seen=SeenKeys.of(key for own in seen for key in own),
        pool_outcomes=len(pool.outcomes),
        pool_digest=digest(outcome.id for outcome in pool.outcomes),
    )


def _keys(pool: Pool, task: Task, examples: Sequence[Example]) -> list[list[object]]:
    """Give the keys by which each example is known again: its request's, or its twins'."""
    if all(map(_is_request, examples)):
        return [[each.outcome.request_id] for each in examples]
    twins = dict(zip(pool.problems, twin_keys(list(pool.problems.values()), task), strict=True))
    return [
        [each.outcome.request_id]
        if _is_request(each)
        else [each.problem.id, *twins[each.problem.id]]
        for each in examples
    ]


def _is_request(example: Example) -> bool:
    return bool(example.outcome.request_id) and example.outcome.origin != "collected"


def _own_test_split(results: FitResults, pool: Pool, task: Task) -> set[int]:
    """Tell the outcomes that tested a fit, if this is its pool: none of them is a false match."""
    first = pool.outcomes[: results.pool_outcomes]
    if digest(outcome.id for outcome in first) != results.pool_digest:
        return set()
    splits = SplitPool.of(replace(pool, outcomes=first), task, results.seed).splits
    return {id(each.outcome) for each in splits.test}


def _constant_right(training: Sequence[Example], examples: Sequence[Example]) -> Array:
    """Say where the answer that was right most often in training is known to be right."""
    counts = Counter(key for each in training for key in _right_keys(each))
    constant = max(counts, key=counts.__getitem__, default=None)
    return np.array([constant in _right_keys(each) for each in examples])


def _right_keys(example: Example) -> set[str]:
    keys = {draft.evidence.key for draft in example.drafts if draft.right}
    if example.slow and example.slow.right:
        keys.add(example.slow.key)
    return {key for key in keys if key}
