"""One step of learning: from a workload's rows and its last state to what it serves next."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from idpr.calibration import CONFIDENCE
from idpr.errors import BadInput
from idpr.policy.controller import Certificate, Controller, Versions
from idpr.pools.headers import Header
from idpr.profiles import Fingerprint, same_stages
from idpr.storage.controllers import DAMAGE
from idpr.storage.tensor_json import TensorRecord
from idpr.tasks import Task
from idpr.training.online.learner import FIRST_ROWS, Learner
from idpr.training.online.progress import (
    LATEST_ROWS,
    DrawnRequest,
    LearningLimits,
    LearningProgress,
    StepOutput,
)
from idpr.training.online.status import progress_of, rows_to_review
from idpr.training.online.traffic import RecordedTraffic

FORMAT = 1


@dataclass(frozen=True, slots=True)
class LearningState:
    """A learner, and what it has learnt about."""

    learner: Learner
    fingerprints: tuple[Fingerprint, ...]
    task: str
    versions: Versions
    format: int = FORMAT


def step(
    stored: bytes | None,
    rows: Sequence[DrawnRequest],
    header: Header,
    task: Task,
    limits: LearningLimits,
) -> StepOutput:
    """Take a step from the last one's state; the same arguments always give the same result.

    The rows are those that its progress asked for, all recorded with the header's stages.
    """
    traffic = RecordedTraffic(rows, header, task)
    latest = sorted(row.number for row in rows)[-LATEST_ROWS:]
    learner = _resumed(stored, header, task, limits.max_loss, min(latest, default=1))
    learner = learner.advanced(traffic)
    useful, rest = rows_to_review(learner)
    if learner.trials:
        overhead = max(trial.spending.overhead for trial in learner.trials)
    if not learner.trials or not learner.trials[0].tested:
        useful = traffic.whole(traffic.later(learner.changed_at))[:FIRST_ROWS]
        overhead = traffic.overhead(useful)
        useful = [] if learner.trials else useful
    reviews = traffic.reviews(useful + rest)
    progress = replace(
        progress_of(learner, limits, overhead),
        reviews=tuple(map(traffic.request_id, reviews)),
        useful_reviews=len(set(reviews) & set(useful)),
    )
    state = LearningState(learner, header.fingerprints, task.name, Versions.of(task))
    return StepOutput(_encoded(state), _controller(state, progress), progress)


def _resumed(
    stored: bytes | None, header: Header, task: Task, limit: float, first_row: int
) -> Learner:
    """A certificate is for one limit, one set of stages and one version of the evidence."""
    if stored is None:
        return Learner(limit)
    state = _decoded(stored)
    learner = state.learner
    if not same_stages(state.fingerprints, header.fingerprints):
        return Learner(limit, counted=learner.counted, changed_at=learner.counted)
    if (learner.limit, state.task, state.versions) == (limit, task.name, Versions.of(task)):
        return learner
    # The recorded rows still hold, so they are fitted and tested again, as one more trial.
    return replace(learner.afresh(None, max(learner.changed_at, first_row - 1)), limit=limit)


def _controller(state: LearningState, progress: LearningProgress) -> Controller | None:
    learner = state.learner
    if learner.served is None:
        return None
    trial, point = learner.trials[0], learner.served.point
    spending = trial.spending
    return Controller(
        summary=(
            f"Certified on live requests to lose at most {100 * learner.limit:g} points of "
            f"accuracy against always-slow, with {CONFIDENCE:.0%} confidence "
            f"(fit {trial.ordinal}, point {point + 1})."
        ),
        objective={"max_loss": learner.limit},
        certificate=Certificate(
            max_loss=learner.limit,
            confidence=CONFIDENCE,
            problems=trial.tested,
            loss=progress.loss or 0.0,
            bound=progress.loss_bound or learner.limit,
            units=trial.tested,
        ),
        always_slow_tokens=spending.slow_tokens / spending.requests,
        slow_rate=min(float(spending.escalated[point]) / spending.requests, 1.0),
        fingerprints=state.fingerprints,
        versions=state.versions,
        policy=trial.candidates.parts.policy(trial.candidates.points[point]),
    )


def _encoded(state: LearningState) -> bytes:
    return zlib.compress(TensorRecord.of(state).packed(), 1)


def _decoded(stored: bytes) -> LearningState:
    try:
        unpacked = TensorRecord.unpacked(zlib.decompress(stored))
        if unpacked.record["format"] > FORMAT:
            raise BadInput("What a workload has learnt was stored by a newer idpr: upgrade it.")
        return unpacked.as_type(LearningState)
    except (zlib.error, *DAMAGE) as error:
        raise BadInput(
            f"What a workload has learnt is damaged ({error}). Delete it to learn afresh."
        ) from None
