"""List what a judge is to be asked about a pool: its drafts, and decoys that try the judge."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from idpr.answers.thoughts import without_thought
from idpr.policy.evidence import is_prose
from idpr.pools.intake import why_uncovered
from idpr.pools.store import Pool
from idpr.records import Attempt, Problem, Reply
from idpr.tasks import Task
from idpr.tasks.judged import JudgedTask

DECOYS = 100  # in a pool; their share that is accepted then has a standard error under 0.05


@dataclass(frozen=True, slots=True)
class JudgeCase:
    row: int  # among the pool's outcomes
    stage: str
    problem: Problem
    reference: str
    candidate: str
    field: Literal["correct", "decoy_accepted"] = "correct"  # where the verdict goes

    @property
    def plain_verdict(self) -> bool | None:
        """What needs no judge to say."""
        if not self.candidate:
            return False
        return True if self.candidate == self.reference else None


def draft_cases(pool: Pool, task: Task) -> Iterator[JudgeCase]:
    """Yield each draft that only a comparison of whole replies can grade, graded or not."""
    *drafts, slow = pool.header.stages
    for row, outcome in enumerate(pool.outcomes):
        problem = pool.problems[outcome.id]
        if slow not in outcome.stages or why_uncovered(problem.conversation, task):
            continue
        if not isinstance(task, JudgedTask) and _gold_is_an_answer(problem, task):
            continue
        reference = _whole_reply(problem, _final(outcome.stages[slow]), task)
        for stage in (name for name in drafts if name in outcome.stages):
            candidate = _whole_reply(problem, outcome.stages[stage].reply, task)
            if candidate is not None and reference:
                yield JudgeCase(row, stage, problem, reference, candidate)
            elif candidate is not None and reference is None:  # prose, where a call was right
                yield JudgeCase(row, stage, problem, reference="", candidate="")


def decoy_cases(cases: list[JudgeCase], count: int) -> list[JudgeCase]:
    """Offer problems the slow reply to another, which is no twin, in place of their draft."""
    by_problem = {case.problem.id: case for case in cases if case.reference}
    shuffled = [by_problem[name] for name in sorted(by_problem)]  # ids are hashes
    decoys: list[JudgeCase] = []
    for at, case in enumerate(shuffled[:count]):
        others = (shuffled[(at + step) % len(shuffled)] for step in range(1, len(shuffled)))
        unrelated = (each for each in others if _are_unrelated(case, each))
        other = next(unrelated, None)
        if other:
            decoys.append(replace(case, candidate=other.reference, field="decoy_accepted"))
    return decoys


def _are_unrelated(case: JudgeCase, other: JudgeCase) -> bool:
    are_twins = bool(case.problem.group) and case.problem.group == other.problem.group
    return not are_twins and case.reference != other.reference


def _gold_is_an_answer(problem: Problem, task: Task) -> bool:
    if problem.gold is None or problem.gold.strip() == "[]":  # no call is the right one
        return False
    return task.read_gold(problem.gold, problem.conversation) is not None


def _final(slow: Attempt) -> Reply:
    return slow.repair if slow.repair and slow.repair.finish_reason == "stop" else slow.reply


def _whole_reply(problem: Problem, reply: Reply, task: Task) -> str | None:
    """Give what the caller would read: empty if it is broken, None if the task has its answer."""
    reading = task.read(reply, problem.conversation)
    if isinstance(task, JudgedTask):
        return reading.value or ""
    if is_prose(task, reply, reading):
        return without_thought(reply.text).strip()
    return "" if reading.value is None else None
