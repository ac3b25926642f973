"""Work out what a policy's parts do with held-out examples, at every operating point at once.

Each score and each choice comes from the policy's own functions. Only the thresholds are left open.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from idpr.policy.choice import FinalChoice, is_confirmed
from idpr.policy.gate import obstacle
from idpr.policy.model import Floats
from idpr.policy.scorer import Scorer
from idpr.policy.shortcuts import EVEN_CHANCE, takes_shortcut
from idpr.policy.stopping import worth_and_chance
from idpr.pools.headers import Header
from idpr.training.examples import Example, GradedProbes, GradedTrace
from idpr.training.held_out import (
    ANSWERED,
    CONFIRMED,
    FIRST_STOP,
    FULL,
    GAVE_UP,
    NEVER_RELEASED,
    NOT_STOPPED,
    STOP_PRICES,
    WITH_CHOICE,
    DraftResults,
    HeldOutResults,
    SlowResults,
    join,
)
from idpr.training.parts import PolicyParts
from idpr.training.rivals import rival_scores
from idpr.training.usage import CACHED, GENERATED, PROMPT, TokenCounts, token_counts


def evaluate(parts: PolicyParts, examples: Sequence[Example], header: Header) -> HeldOutResults:
    familiar = np.array([parts.novelty.accepts(each.outline) for each in examples])
    stages = range(len(examples[0].drafts))
    scored = np.zeros((len(examples), len(stages), 3))
    for stage, scorer in enumerate(parts.scorers):
        scored[:, stage] = score_drafts(parts, scorer, examples, stage, familiar)
    shares_cache = header.shares_cache
    always_slow = np.array([_always_slow(each, shares_cache) for each in examples], np.float32)
    slow, giving_up = _slow_results(parts, examples, familiar, always_slow)
    return HeldOutResults(
        problem=np.array([each.problem_number for each in examples]),
        unit=np.array([each.unit for each in examples]),
        source=np.array([each.source for each in examples]),
        words=np.array([each.drafts[0].evidence.values["question_words"] for each in examples]),
        familiar=familiar,
        cut_off=np.array([e.weight if e.slow and e.slow.cut_off else 0.0 for e in examples]),
        unreadable=np.array([e.weight if e.slow and e.slow.unreadable else 0.0 for e in examples]),
        slow_probability=np.array([each.outcome.slow_probability for each in examples]),
        constant_right=np.zeros(len(examples), dtype=bool),
        write_up=np.array([each.weight * _write_up(parts, each.slow) for each in examples]),
        always_slow=always_slow,
        drafts=DraftResults(
            scores=scored[..., :2],
            chance=scored[..., 2],
            right=np.array([[draft.right for draft in each.drafts] for each in examples]),
            tokens=np.array(
                [[token_counts([draft.reply]) for draft in each.drafts] for each in examples],
                np.float32,
            ),
        ),
        slow=slow,
        slow_giving_up=giving_up,
        rivals=rival_scores(parts.rivals, examples),
        slow_alone=_slow_alone(parts, examples, familiar, always_slow),
    )


def score_drafts(
    parts: PolicyParts, scorer: Scorer, examples: Sequence[Example], stage: int, familiar: Floats
) -> Floats:
    """Give each draft of a stage its score per token, its score per call and its chance."""
    scored = np.tile([NEVER_RELEASED, NEVER_RELEASED, 0.0], (len(examples), 1))
    for row in np.flatnonzero(familiar).tolist():
        evidence = examples[row].drafts[stage].evidence
        scores = scorer.scores(evidence)
        if obstacle(evidence, scores, parts.releases_prose) is None:
            chance = EVEN_CHANCE if scores.chance is None else scores.chance
            scored[row] = scores.per_token, scores.per_call, chance
    return scored


def _always_slow(example: Example, shares_cache: bool) -> TokenCounts:
    if example.slow is None:
        return np.zeros(3)
    tokens, trace = example.slow.tokens.copy(), example.slow.reply
    if shares_cache:  # it would have to read what the draft left in the cache
        left_by_draft = max(trace.cached_tokens - example.drafts[0].reply.cached_tokens, 0)
        tokens[PROMPT] += left_by_draft
        tokens[CACHED] -= left_by_draft
    return tokens * example.weight


def _write_up(parts: PolicyParts, trace: GradedTrace | None) -> float:
    return parts.write_up if trace is None or trace.write_up is None else trace.write_up


def _slow_results(
    parts: PolicyParts,
    examples: Sequence[Example],
    familiar: Floats,
    always_slow: TokenCounts,
    *,
    drafted: bool = True,
) -> tuple[SlowResults, SlowResults]:
    """Give the results of a stop rule that never gives up, and of one that may."""
    shape = (len(examples), FIRST_STOP + (len(STOP_PRICES) if parts.stop else 0))
    results = tuple(
        SlowResults(
            np.ones(shape, np.float32), np.zeros((*shape, 3), np.float32), np.zeros(shape, np.int8)
        )
        for _ in range(2)
    )
    for row, example in enumerate(examples):
        if example.slow is None:
            continue
        own = replace(parts, stop=None, choice=None) if not familiar[row] else parts
        deliberated = _deliberate(own, example, example.slow, drafted)
        for each, found in zip(results, deliberated, strict=True):
            # An unrecorded trace is taken to be right and free, and a recorded one makes up for it.
            each.right[row] = 1 + (_widened(found.right, shape[1]) - 1) * example.weight
            each.tokens[row] = _widened(found.tokens, shape[1]) * example.weight
            each.stopped[row] = _widened(found.stopped, shape[1])
            if not familiar[row]:
                each.tokens[row] = always_slow[row]
    return results[0], results[1]


def _slow_alone(
    parts: PolicyParts, examples: Sequence[Example], familiar: Floats, always_slow: TokenCounts
) -> SlowResults | None:
    if parts.stop_alone is None:
        return None
    alone = replace(parts, stop=parts.stop_alone, choice=None)
    results, _ = _slow_results(alone, examples, familiar, always_slow, drafted=False)
    # No draft has left the prompt in the prefix cache.
    uncached = always_slow - results.tokens[:, FULL]
    return replace(results, tokens=results.tokens + uncached[:, None])


def _widened(by_level: Floats, levels: int) -> Floats:
    """Repeat the last level for a row that no stop rule touches."""
    return by_level[np.minimum(np.arange(levels), len(by_level) - 1)]


def _deliberate(
    parts: PolicyParts, example: Example, trace: GradedTrace, drafted: bool
) -> list[SlowResults]:
    """Give one row's results by level, without and with giving up."""
    choice, draft = parts.choice or FinalChoice(), example.drafts[-1]
    swaps = choice.prefers_draft(trace.occasion, trace.evidence, trace.key, draft.evidence)
    unstopped = SlowResults(
        right=np.array([trace.right, draft.right if swaps else trace.right], dtype=float),
        tokens=np.tile(trace.tokens, (FIRST_STOP, 1)),
        stopped=np.zeros(FIRST_STOP, np.int8),
    )
    if parts.stop is None or trace.probes is None:
        return [unstopped, unstopped]

    probes = trace.probes
    weighed = []
    for index, probe in enumerate(probes.readings):
        evidence = probes.evidence(index)
        swaps = choice.prefers_draft("after_stop", evidence, probe.key, draft.evidence)
        right = draft.right if swaps else probes.right[index]
        weighed.append((*worth_and_chance(parts.stop, evidence, probe.pause.at_token), right))
    worths, chances, rights = np.array(weighed, dtype=float).T
    # One more place to end, at which the trace has run its course.
    rights = np.append(rights, unstopped.right[WITH_CHOICE])
    confirms = [drafted and is_confirmed(draft.evidence, each.key) for each in probes.readings]
    stops_as = np.where(chances < EVEN_CHANCE, GAVE_UP, np.where(confirms, CONFIRMED, ANSWERED))
    endings = np.append(stops_as, NOT_STOPPED)
    write_ups = np.where(stops_as == CONFIRMED, 0.0, _write_up(parts, trace))
    tokens = _tokens_by_end(trace, probes, write_ups)
    results = []
    for gives_up in (False, True):
        stops = takes_shortcut(worths[:, None], chances[:, None], STOP_PRICES, gives_up)
        end = np.where(stops.any(axis=0), stops.argmax(axis=0), len(worths))
        results.append(join([unstopped, SlowResults(rights[end], tokens[end], endings[end])]))
    return results


def _tokens_by_end(trace: GradedTrace, probes: GradedProbes, write_ups: Floats) -> TokenCounts:
    """Give the tokens of a trace that stops at each probe, and last of one that does not."""
    stopped = probes.tokens + token_counts([replace(trace.reply, tokens=0)])
    stopped[:, GENERATED] += write_ups + [probe.pause.at_token for probe in probes.readings]
    return np.vstack([stopped, trace.tokens + probes.tokens[-1]])
