"""The disagreements of a pool, and verdicts on them."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from idpr.pools.intake import why_uncovered
from idpr.pools.judge_cases import JudgeCase
from idpr.pools.reviews import SIDES, Disagreement, RightSide, disagreement, shown, with_verdict
from idpr.pools.store import Pool
from idpr.records import Problem
from idpr.tasks import Task


@dataclass(frozen=True, slots=True)
class PoolReview:
    """A disagreement and its repeats; its name and its order of sides depend on nothing else."""

    name: str
    fast_first: bool
    problem: Problem
    found: Disagreement
    rows: list[int]  # among the pool's outcomes
    verdict: RightSide | None = None  # that all of its rows have


def pool_reviews(pool: Pool, task: Task) -> dict[str, PoolReview]:
    """List by name the disagreements that no gold answer settles, judged or not."""
    stages = pool.header.stages
    reviews: dict[str, PoolReview] = {}
    for row, outcome in enumerate(pool.outcomes):
        problem = pool.problems[outcome.id]
        if why_uncovered(problem.conversation, task):
            continue
        if problem.gold and task.read_gold(problem.gold, problem.conversation) is not None:
            continue
        found = disagreement(task, problem, outcome, stages)
        if found is None:
            continue
        digest = hashlib.sha256(ascii(found.key).encode()).digest()
        name = f"r{digest[:8].hex()}"  # after a letter, no spreadsheet reads it as a number
        verdict = SIDES.get(
            (outcome.stages[found.stage].correct, outcome.stages[stages[-1]].correct)
        )
        review = reviews.get(name) or PoolReview(
            name, digest[-1] < 128, problem, found, [], verdict
        )
        review.rows.append(row)
        reviews[name] = review if review.verdict == verdict else replace(review, verdict=None)
    return reviews


def unjudged(reviews: Mapping[str, PoolReview]) -> list[PoolReview]:
    return [review for review in reviews.values() if review.verdict is None]


def with_verdicts(
    pool: Pool, task: Task, reviews: Mapping[str, PoolReview], verdicts: Mapping[str, RightSide]
) -> Pool:
    stages, outcomes = pool.header.stages, list(pool.outcomes)
    for name, right in verdicts.items():
        review = reviews[name]
        for row in review.rows:
            outcomes[row] = with_verdict(task, review.problem, outcomes[row], stages, right)
    return replace(pool, outcomes=outcomes)


def review_cases(pool: Pool, task: Task) -> Iterator[JudgeCase]:
    """Yield each unjudged disagreement as a question for a judge."""
    for review in unjudged(pool_reviews(pool, task)):
        found = review.found
        for row in review.rows:
            yield JudgeCase(row, found.stage, review.problem, shown(found.slow), shown(found.fast))
