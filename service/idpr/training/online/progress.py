"""What a gateway gives the learner, and what it gets back."""

from dataclasses import dataclass
from typing import Literal

from idpr.policy.controller import Controller
from idpr.records import Outcome, Problem

Phase = Literal["learning", "saving", "backed_off", "not_paying"]

LATEST_ROWS = 2000  # the most that a fit learns from


@dataclass(frozen=True, slots=True)
class LearningLimits:
    max_loss: float = 0.02
    max_cost: float = 0.1  # what learning may add, as a share of always-slow's cost


@dataclass(frozen=True, slots=True)
class DrawnRequest:
    """A request that was drawn for a shadow or an audit before anything was known of it.

    Its outcome has a `request_id`, a `draw_probability`, and any verdict as grades. One whose audit
    is pending or has failed is passed as it stands, and counts as the worst case until it is whole.
    """

    number: int  # from 1, rising in the order of recording, and never used again
    problem: Problem
    outcome: Outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class LearningProgress:
    """Where a workload stands; savings are estimates, as shares of always-slow's cost."""

    phase: Phase = "learning"
    why: str = "No request has been recorded yet."
    max_loss: float = LearningLimits().max_loss
    loss_bound: float | None = None  # of the policy that is served, or else of the safest on trial
    loss: float | None = None  # as measured, with every unjudged disagreement a loss
    saving: float = 0.0  # of the policy that is served, before audits
    shadow_share: float = 1.0  # of requests, while no controller is served
    audit_share: float = 0.0  # of requests, while one is
    reviews: tuple[str, ...] = ()  # request ids, the most useful first
    useful_reviews: int = 0  # how many of the first ones bear on a policy within reach
    saving_from_reviews: float = 0.0  # what verdicts on the first 50 would add
    # The next step wants the latest LATEST_ROWS rows, all after `counted`, and those `awaited`.
    counted: int = 0
    awaited: tuple[int, ...] = ()
    rows_until_step: int = 10

    def is_due(self, new_rows: int, new_verdicts: int) -> bool:
        """Say whether enough has been drawn or judged since this step to take another."""
        return new_rows >= self.rows_until_step or new_verdicts > 0


@dataclass(frozen=True, slots=True)
class StepOutput:
    """A step's result. Store `state` before serving `controller`: it holds the risk spent."""

    state: bytes
    controller: Controller | None  # its summary changes whenever its policy does
    progress: LearningProgress
