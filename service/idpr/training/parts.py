"""A policy before its operating point is chosen."""

from dataclasses import dataclass, field, replace

from idpr.policy import Gate, Policy
from idpr.policy.choice import FinalChoice
from idpr.policy.gate import IfUnlikely
from idpr.policy.model import Model
from idpr.policy.novelty import Novelty
from idpr.policy.scorer import Scorer
from idpr.policy.stopping import StopRule
from idpr.training.held_out import FIRST_STOP, STOP_PRICES, WITH_CHOICE, Point


@dataclass(frozen=True, slots=True)
class PolicyParts:
    task: str
    scorers: tuple[Scorer, ...]
    novelty: Novelty
    stop: Model | None
    choice: FinalChoice | None
    releases_prose: bool
    write_up: float  # the mean tokens after a thought
    rivals: dict[str, Scorer] = field(default_factory=dict)
    stop_alone: Model | None = None  # knows nothing of the drafts

    def policy(self, point: Point, *, for_budget: bool = False) -> Policy:
        """`for_budget` says that it is a budget, not the operator's word, that makes it give up."""
        if point.is_always_slow:
            return Policy(task=self.task)
        if point.skips_drafts:
            return Policy((), self.novelty, _stop_rule(self.stop_alone, point), task=self.task)
        if_unlikely: IfUnlikely = "likely_wrong"
        if point.gives_up:
            if_unlikely = "budget" if for_budget else "gave_up"
        gates = tuple(
            Gate(replace(scorer, per_call=point.per_call), at, if_unlikely, self.releases_prose)
            for scorer, at in zip(self.scorers, point.thresholds, strict=True)
        )
        choice = self.choice if point.level >= WITH_CHOICE else None
        return Policy(gates, self.novelty, _stop_rule(self.stop, point), choice, task=self.task)


def _stop_rule(model: Model | None, point: Point) -> StopRule | None:
    if model is None or point.level < FIRST_STOP:
        return None
    return StopRule(model, float(STOP_PRICES[point.level - FIRST_STOP]), point.gives_up)
