"""Which pauses are worth a probe, and what the probes so far say about a trace."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from idpr.answers import repetition
from idpr.conversation import Conversation
from idpr.policy.evidence import key_of
from idpr.records import Pause, Probe
from idpr.tasks import REFUTED, Task
from idpr.tasks.certainty import nines

RECENT = 24  # probes that are looked at
TAIL = 1200  # characters of the trace that are looked at
# The least distance from the last probe, in tokens and as a share of the trace, so that probes
# stay a small part of the cost. A marker is where a model has just finished an attempt.
GAPS = {"marker": (24, 0.02), "interval": (128, 0.1)}
DRAFT_EVIDENCE = ("agrees_with_draft", "no_draft_answer", "draft_seen", "draft_left_behind")
NOISE = re.compile(r"\\[a-z]+|[\W_]")  # markup and punctuation
SETTLED = ("answer is", "answer should", "answer would", "answer must", "confident", "solid")
CONFIRMED = ("same ", "correct", "checks out", "consistent", "match", "confirm", "yes", "yep")
TROUBLED = ("hmm", "maybe", "perhaps", "wrong", "mistake", "contradict", "not sure", "complicated")


@dataclass(frozen=True, slots=True)
class ProbeReading:
    """What one probe answered."""

    pause: Pause
    value: str | None
    key: str | None
    refuted: bool
    certainty: float | None = None  # nines; None without log-probabilities
    weakest: float = 0.0  # the probability of its least likely token
    closing: float = 0.0  # the nines of its last token, which says whether the line is over


def worth_probing(pause: Pause, probes: Sequence[Probe]) -> bool:
    last = probes[-1].pause if probes else Pause(0, 0, "interval")
    if pause.kind == "marker" and last.kind != "marker":
        return True
    tokens, share = GAPS[pause.kind]
    return pause.at_token - last.at_token >= max(tokens, share * pause.at_token)


def read_probe(task: Task, conversation: Conversation, probe: Probe) -> ProbeReading:
    reply, logprobs = probe.reply, probe.reply.logprobs
    value = task.read(reply, conversation).value
    refuted = bool(task.evidence(conversation, reply, value).get(REFUTED))
    reading = ProbeReading(probe.pause, value, key_of(task, value), refuted)
    if not logprobs or not math.isfinite(sum(logprobs)):
        return reading
    answer = logprobs[:-1] or logprobs
    return replace(
        reading,
        certainty=nines(sum(answer)),
        weakest=math.exp(min(*answer, 0.0)),
        closing=nines(logprobs[-1]),
    )


def weigh_probes(
    readings: Sequence[ProbeReading], trace: str, draft_keys: Sequence[str]
) -> dict[str, float]:
    """Gather the evidence on the latest probe; `trace` ends at its pause."""
    seen = readings[-RECENT:]
    now, position = seen[-1], seen[-1].pause.at_token
    same = [bool(now.key) and each.key == now.key for each in seen]
    streak = next((n for n, equal in enumerate(reversed(same)) if not equal), len(same))
    since = seen[-max(streak, 1)].pause.at_token
    own = [each.certainty for each in seen if each.key == now.key and each.certainty is not None]
    rivals = [each.certainty or 0.0 for each in seen if each.key != now.key]
    agrees = now.key in draft_keys
    return {
        "position": position / 256,
        "late": max(position - 4096, 0) / 4096,
        "at_marker": seen[-1].pause.kind == "marker",
        "markers": sum(each.pause.kind == "marker" for each in seen),
        "unreadable": not now.key,
        REFUTED: now.refuted,
        "streak": streak,
        "streak_tokens": (position - since) / 128,
        "streak_share": 1 - since / max(position, 1),
        "same_of_recent": sum(same) / len(same),
        "same_of_last_six": sum(same[-6:]) / 6,
        "answers_seen": len({each.key for each in seen}),
        "answers_of_last_six": len({each.key for each in seen[-6:]}),
        "answer_length": len(now.key or ""),
        "small_integer": len(now.key or "") == 1,
        "agrees_with_draft": agrees,
        "no_draft_answer": not draft_keys,
        "draft_seen": sum(each.key in draft_keys for each in seen) / len(seen),
        "draft_left_behind": not agrees and any(each.key in draft_keys for each in seen),
        "strongest_rival": max(rivals, default=0.0),
        "has_logprobs": now.certainty is not None,
        "certainty": now.certainty or 0.0,
        "weakest_token": now.weakest,
        "closing_token": now.closing,
        "answer_has_logprobs": bool(own),
        "last_certainty": own[-1] if own else 0.0,
        "mean_certainty": sum(own[-4:]) / len(own[-4:]) if own else 0.0,
        "best_certainty": max(own, default=0.0),
        "certain_probes": sum(each > 2 for each in own),
        **_tail(trace[-TAIL:], now.value),
    }


def _tail(tail: str, value: str | None) -> dict[str, float]:
    lower = tail.lower()
    bare, answer = NOISE.sub("", lower), NOISE.sub("", (value or "").lower())
    near = lower[-TAIL // 3 :]
    return {
        "answer_in_tail": bare.count(answer) if len(answer) > 1 else 0,
        "answer_just_stated": bool(answer) and answer in bare[-80:],
        "boxed_in_tail": "\\boxed" in lower or "final" in near,
        "settled": sum(map(lower.count, SETTLED)),
        "just_settled": any(word in near for word in SETTLED),
        "confirmed": sum(map(lower.count, CONFIRMED)),
        "troubled": sum(map(lower.count, TROUBLED)),
        "looping": repetition(tail),
    }
