"""A pool's outcomes with their grades and evidence, gathered once for all that learns from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.errors import BadInput
from idpr.policy.choice import Occasion, needs_repair, own_answer, weigh_ending
from idpr.policy.controller import Measure
from idpr.policy.evidence import Evidence, is_prose, key_of, weigh
from idpr.policy.model import Floats, table
from idpr.policy.novelty import Outline
from idpr.policy.probing import ProbeReading, read_probe, weigh_probes, worth_probing
from idpr.policy.steps import Finish
from idpr.pools.store import Pool
from idpr.pools.tuned import memorised
from idpr.records import Attempt, Outcome, Probe, Problem, Reply
from idpr.tasks import Task, task_of
from idpr.training.grading import Comparisons, Grader
from idpr.training.usage import TokenCounts, token_counts

Flags = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class GradedDraft:
    reply: Reply
    evidence: Evidence
    right: bool


@dataclass(frozen=True, slots=True)
class GradedProbes:
    """The probes that a stop rule pays for, a row each."""

    readings: list[ProbeReading]
    features: tuple[str, ...]
    values: Floats
    right: Flags
    tokens: TokenCounts  # of each probe and those before it

    def evidence(self, index: int) -> dict[str, float]:
        return dict(zip(self.features, self.values[index].tolist(), strict=True))


@dataclass(frozen=True, slots=True)
class GradedTrace:
    """The full trace, with its repair if it needed one."""

    reply: Reply
    right: bool
    key: str | None  # of its answer
    tokens: TokenCounts
    penalty: float
    cut_off: bool
    unreadable: bool
    occasion: Occasion
    evidence: dict[str, float]
    probes: GradedProbes | None
    write_up: float | None  # the tokens after its thought, which a stopped trace also writes


@dataclass(frozen=True, slots=True)
class Example:
    problem: Problem
    outcome: Outcome
    outline: Outline
    drafts: tuple[GradedDraft, ...]
    samples: tuple[GradedDraft, ...]  # of the first stage
    slow: GradedTrace | None  # None where the draft was right and the draw went against a trace
    is_graded: bool  # by gold, a judge or a review, and not by agreement
    representative: bool  # chosen at random and run to full length
    # Numbers that `splitting` gives: of its problem, its source and its independent unit.
    problem_number: int = 0
    source: int = 0
    unit: int = 0

    @property
    def weight(self) -> float:
        """How many traces this one stands for."""
        return 1 / self.outcome.slow_probability if self.slow else 0.0


@dataclass(frozen=True, slots=True)
class GradedPool:
    examples: list[Example]
    measure: Measure
    left_out: dict[str, int]  # outcomes, by reason


def grade_pool(pool: Pool, task: Task) -> GradedPool:
    """Make an example of each outcome that the task covers and that has all that it needs."""
    stages = pool.header.stages
    if len(stages) < 2:
        raise BadInput(
            "The pool holds no drafts yet: `idpr collect --out POOL` records them with a profile."
        )
    left_out: Counter[str] = Counter()
    comparisons, examples = Comparisons(task), []
    tuned = memorised(list(pool.problems.values()), pool.tuned, task)
    lacking = _lacking_digits(pool)
    for outcome in pool.outcomes:
        problem = pool.problems[outcome.id]
        needed = stages[:-1] if outcome.slow_probability < 1 else stages
        if problem.id in tuned:
            left_out["were set aside to tune a draft model, or have a twin that was,"] += 1
        elif not outcome.stages.keys() >= set(needed):
            left_out["lack a stage"] += 1
        elif task_of(problem.conversation, task) is not task:
            left_out[f"are not for the task {task.name}"] += 1
        else:
            examples.append(_example(task, comparisons, problem, outcome, stages, lacking))

    fair = [each for each in examples if each.representative]
    with_gold = sum(bool(each.problem.gold) and _is_collected(each) for each in fair)
    if 2 * with_gold > len(fair):
        # The gold answers define this pool: a row without one is a slip, and live rows only train.
        # Where prose can be right, though, gold that names no answer is no slip.
        kept = [each for each in examples if each.is_graded or task.allows_prose]
        left_out["have no readable gold answer"] = len(examples) - len(kept)
        examples = [
            each if _is_collected(each) else replace(each, representative=False) for each in kept
        ]
    is_accuracy = all(each.is_graded for each in examples if each.representative)
    return GradedPool(examples, "accuracy" if is_accuracy else "agreement", dict(+left_out))


def _lacking_digits(pool: Pool) -> set[str]:
    """Name the stages in which some draft does not say which of its tokens are digits.

    A gate that used the digits would escalate those rows, and so look safer than it is when served.
    """
    return {
        name
        for outcome in pool.outcomes
        for name, attempt in outcome.stages.items()
        if attempt.reply.logprobs and attempt.reply.digit_tokens is None
    }


def _is_collected(example: Example) -> bool:
    return example.outcome.origin == "collected"


def _example(
    task: Task,
    comparisons: Comparisons,
    problem: Problem,
    outcome: Outcome,
    stages: Sequence[str],
    lacking_digits: set[str],
) -> Example:
    conversation, slow = problem.conversation, outcome.stages.get(stages[-1])
    attempts = [outcome.stages[name] for name in stages[:-1]]
    replies = [
        replace(attempt.reply, digit_tokens=None) if name in lacking_digits else attempt.reply
        for name, attempt in zip(stages[:-1], attempts, strict=True)
    ]
    evidence = [weigh(task, conversation, replies[: n + 1]) for n in range(len(replies))]
    answers = [each.reading.with_unit for each in evidence]
    gold = task.read_gold(problem.gold, conversation) if problem.gold else None
    graded = [
        (answer, attempt.correct)
        for answer, attempt in zip(answers, attempts, strict=True)
        if attempt.correct is not None
    ]
    own = _own_answer(task, conversation, slow) if slow else None
    slow_answer = task.read(own.reply, conversation).with_unit if own else None
    grader = Grader(comparisons, gold, graded, slow_answer, slow.correct if slow else None)
    drafts = tuple(
        GradedDraft(attempt.reply, each, grader.is_right(each.reading.with_unit, attempt.correct))
        for attempt, each in zip(attempts, evidence, strict=True)
    )
    sampled = [(reply, weigh(task, conversation, [reply])) for reply in attempts[0].samples]
    keys = [each.key for each in evidence if each.key]
    is_full = slow is None or slow.reply.finish_reason in ("stop", "length")
    has_grades = len(graded) == len(attempts) and (slow is None or slow.correct is not None)
    return Example(
        problem=problem,
        outcome=outcome,
        outline=Outline.of(task, conversation),
        drafts=drafts,
        samples=tuple(
            GradedDraft(reply, each, grader.is_right(each.reading.with_unit))
            for reply, each in sampled
        ),
        slow=_trace(task, conversation, slow, own, grader, keys) if slow and own else None,
        is_graded=gold is not None or has_grades,
        representative=outcome.origin != "escalated" and is_full,
    )


def _own_answer(task: Task, conversation: Conversation, slow: Attempt) -> Finish:
    if slow.reply.finish_reason == "stopped" and slow.probes:
        probe = slow.probes[-1].reply
        return Finish("probe", probe, task.read(probe, conversation).value)
    reading = task.read(slow.reply, conversation)
    return own_answer(task, conversation, slow.reply, reading, slow.repair)


def _trace(
    task: Task,
    conversation: Conversation,
    slow: Attempt,
    own: Finish,
    grader: Grader,
    draft_keys: list[str],
) -> GradedTrace:
    reply, reading = slow.reply, task.read(slow.reply, conversation)
    is_broken = needs_repair(task, reply, reading)
    # A stopped trace does not show what going on would have brought.
    is_full = reply.finish_reason in ("stop", "length")
    return GradedTrace(
        reply=reply,
        right=grader.slow_is_right,
        key=key_of(task, own.answer),
        tokens=token_counts([reply, slow.repair] if slow.repair and is_broken else [reply]),
        penalty=(reading if own.reply is reply else task.read(own.reply, conversation)).penalty,
        cut_off=reading.truncated,
        unreadable=reading.value is None and not is_prose(task, reply, reading),
        occasion="after_repair" if is_broken else "after_finish",
        evidence=weigh_ending(reply, reading, own),
        probes=_probes(task, conversation, slow, grader, draft_keys) if is_full else None,
        write_up=_write_up(task, reply),
    )


def _write_up(task: Task, trace: Reply) -> float | None:
    """Estimate it by characters; None when the trace was cut off before it could show."""
    content = without_thought(trace.text)
    if task.answer_is_reply or len(content) == len(trace.text):
        return 0.0
    return trace.tokens * len(content) / len(trace.text) if trace.finish_reason == "stop" else None


def _probes(
    task: Task, conversation: Conversation, slow: Attempt, grader: Grader, draft_keys: list[str]
) -> GradedProbes | None:
    paid: list[Probe] = []
    readings, evidence = [], []
    for probe in slow.probes:
        if worth_probing(probe.pause, paid):
            paid.append(probe)
            readings.append(read_probe(task, conversation, probe))
            trace = slow.reply.text[: probe.pause.at_char]
            evidence.append(weigh_probes(readings, trace, draft_keys))
    if not paid:
        return None
    return GradedProbes(
        readings=readings,
        features=tuple(evidence[0]),
        values=table(tuple(evidence[0]), evidence),
        right=np.array(
            [grader.is_right(task.read(each.reply, conversation).with_unit) for each in paid]
        ),
        tokens=np.cumsum([token_counts([probe.reply]) for probe in paid], axis=0),
    )
