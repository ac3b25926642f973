"""Drive a policy through a recording, as the live cascade drives it through the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from idpr.conversation import Conversation
from idpr.policy import Policy
from idpr.policy.steps import (
    Ask,
    Escalate,
    Finish,
    History,
    Release,
    Repair,
    Source,
    Stop,
    StopReason,
    TakeProbe,
    Verdict,
)
from idpr.records import Attempt, Outcome, Pause, Reply
from idpr.tasks import MATH, Task

NO_REPAIR = Reply("", "stop", 0)


@dataclass(frozen=True, slots=True)
class Replayed:
    """What the policy would have served, and the tokens that it would have generated."""

    route: Literal["fast", "slow"]
    verdict: Verdict
    answer: str | None
    source: Source
    draft_tokens: tuple[int, ...]  # of each draft that was asked for
    trace_tokens: int = 0
    probe_tokens: int = 0
    repair_tokens: int = 0
    stop_reason: StopReason | None = None
    stopped_at: Pause | None = None

    @property
    def slow_tokens(self) -> int:
        return self.trace_tokens + self.probe_tokens + self.repair_tokens

    @property
    def tokens(self) -> int:
        return sum(self.draft_tokens) + self.slow_tokens


def replay(
    policy: Policy,
    conversation: Conversation,
    outcome: Outcome,
    stages: Sequence[str],
    task: Task = MATH,
) -> Replayed:
    """Replay a problem on which all the stages, named in their order, were recorded."""
    *drafts, slow = (outcome.stages[name] for name in stages)
    history = History(conversation, task=task)
    while isinstance(action := policy.next(history), Ask):
        history = replace(history, drafts=(*history.drafts, drafts[len(history.drafts)].reply))
    drafted = tuple(draft.tokens for draft in history.drafts)
    if isinstance(action, Release):
        return Replayed("fast", action.verdict, action.answer, "draft", drafted)
    assert isinstance(action, Escalate)
    history, stop = _deliberate(policy, replace(history, escalated=True), slow)
    finish = policy.next(history)
    if isinstance(finish, Repair):
        history = replace(history, repair=slow.repair or NO_REPAIR)
        finish = policy.next(history)
    assert isinstance(finish, Finish)
    return Replayed(
        "slow",
        action.verdict,
        finish.answer,
        finish.source,
        drafted,
        trace_tokens=(history.slow or slow.reply).tokens,
        probe_tokens=sum(probe.reply.tokens for probe in history.probes),
        repair_tokens=(history.repair or NO_REPAIR).tokens,
        stop_reason=stop.reason if stop else None,
        stopped_at=history.pause if stop else None,
    )


def _deliberate(policy: Policy, history: History, slow: Attempt) -> tuple[History, Stop | None]:
    for probe in slow.probes:
        pause = probe.pause
        history = replace(history, trace=slow.reply.text[: pause.at_char], pause=pause)
        if not isinstance(policy.next(history), TakeProbe):
            continue
        history = replace(history, probes=(*history.probes, probe))
        action = policy.next(history)
        if isinstance(action, Stop):
            return replace(history, slow=Reply(history.trace, "stopped", pause.at_token)), action
    return replace(history, pause=None, slow=slow.reply), None
