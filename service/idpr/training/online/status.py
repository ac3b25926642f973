"""Say where a learner stands, and what the gateway should draw and have reviewed next."""

from dataclasses import replace

import numpy as np

from idpr.training.online.learner import EAGER_ROWS, FIRST_ROWS, LEAST_SAVING, Learner, awaited
from idpr.training.online.outlook import points_within_reach, review_order, saving_with_verdicts
from idpr.training.online.progress import LearningLimits, LearningProgress
from idpr.training.online.shares import MOST_USUAL_AUDITS, drawn_share
from idpr.training.online.trial import Trial

STEP_ROWS, WATCHFUL_STEP_ROWS = 20, 3  # new rows that are worth a step: to certify, and to watch


def progress_of(learner: Learner, limits: LearningLimits, overhead: float) -> LearningProgress:
    """`overhead` is what a shadowed request adds, as a share of always-slow's cost."""
    numbers = {number for trial in learner.trials for number in awaited(trial).number.tolist()}
    share = drawn_share(learner, limits.max_cost, overhead)
    progress = LearningProgress(
        phase="backed_off" if learner.alarm else "learning",
        why=f"The first {FIRST_ROWS} shadowed requests are being gathered to train on.",
        max_loss=limits.max_loss,
        shadow_share=0.0 if learner.served else share,
        audit_share=share if learner.served else 0.0,
        counted=learner.counted,
        awaited=tuple(sorted(numbers)),
        rows_until_step=STEP_ROWS,
    )
    if learner.trials:
        reviewed = max(saving_with_verdicts(trial, learner.limit) for trial in learner.trials)
        progress = replace(progress, saving_from_reviews=max(reviewed - learner.saving, 0.0))
        if learner.served:
            return _saving(learner, learner.served.point, progress)
        progress = _on_trial(learner, progress)
    if learner.alarm:
        why = f"It backed off to always-slow, as {learner.alarm}. {progress.why}"
        return replace(progress, why=why)
    return progress


def rows_to_review(learner: Learner) -> tuple[list[int], list[int]]:
    """Give the numbers of those that bear on a point within reach, and of the rest, in order."""
    useful: list[int] = []
    rest: list[int] = []
    for trial in learner.trials:
        rows = awaited(trial)
        places, first_points = review_order(rows)
        is_useful = first_points < points_within_reach(trial, learner.limit)
        useful += rows.number[places[is_useful]].tolist()
        rest += rows.number[places[~is_useful]].tolist()
    useful = list(dict.fromkeys(useful))
    return useful, list(dict.fromkeys(useful + rest))[len(useful) :]


def _saving(learner: Learner, point: int, progress: LearningProgress) -> LearningProgress:
    trial, saving = learner.trials[0], learner.saving
    loss, bound = trial.loss_and_bound(point, learner.limit)
    why = (
        f"A policy that saves about {saving:.0%} is certified on {trial.tested:,} requests "
        f"to lose at most {_points(learner.limit)} against always-slow."
    )
    if learner.is_eager:
        why += (
            f" Audits take that saving until at most {EAGER_ROWS:,} are tested, "
            "to certify a cheaper one."
        )
    elif progress.audit_share > MOST_USUAL_AUDITS:
        why += " More requests are audited than usual, to rule out a change."
    return replace(
        progress,
        phase="saving",
        why=why,
        loss_bound=bound,
        loss=loss,
        saving=saving,
        rows_until_step=STEP_ROWS if learner.is_eager else WATCHFUL_STEP_ROWS,
    )


def _on_trial(learner: Learner, progress: LearningProgress) -> LearningProgress:
    trial = max(learner.trials, key=lambda each: each.tested)
    point = int(np.argmax(trial.spending.savings >= LEAST_SAVING))
    if trial.tested:
        loss, bound = trial.loss_and_bound(point, learner.limit)
        progress = replace(progress, loss_bound=bound, loss=loss)
    reviews = " Verdicts on its disagreements would help." if rows_to_review(learner)[0] else ""
    if learner.is_futile:
        why = f"Drafting has stopped, as {_why_futile(learner, trial)}.{reviews}"
        return replace(progress, phase="not_paying", why=why)
    if trial.passed > point:
        band = trial.sacrificed_band(trial.rows.losses[:, point], learner.limit)
        if band:
            why = f"The policies that are certified may lose too much on {band}.{reviews}"
            return replace(progress, why=why)
    why = (
        f"No policy is yet shown to lose at most {_points(learner.limit)}, "
        f"after a test on {trial.tested:,} requests.{reviews}"
    )
    return replace(progress, why=why)


def _why_futile(learner: Learner, trial: Trial) -> str:
    if trial.spending.savings.max() < LEAST_SAVING:
        return "the drafts cost about as much as releasing them would save, or more"
    if learner.saving_within_reach < LEAST_SAVING:
        return f"every policy that would save is estimated to lose over {_points(learner.limit)}"
    return f"no saving could be certified on {trial.tested:,} requests"


def _points(loss: float) -> str:
    return f"{100 * loss:g} points"
