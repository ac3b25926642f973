"""What each held-out row would score and cost at every operating point; it holds no text."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from idpr.calibration import group_means
from idpr.policy.model import Floats
from idpr.policy.shortcuts import takes_shortcut
from idpr.training.usage import GENERATED, TokenCounts

T = TypeVar("T")
Array = NDArray[Any]

# A level says how the slow stage runs: in full, with the final choice, or from FIRST_STOP on also
# with the stop rule at one of these prices.
FULL, WITH_CHOICE, FIRST_STOP = range(3)
STOP_PRICES = np.geomspace(2e-4, 0.7, 56)
NEVER_RELEASED = 2.0  # the score of a draft that no threshold releases
# How a trace ended; one that confirmed the draft is answered in the draft's words.
NOT_STOPPED, ANSWERED, GAVE_UP, CONFIRMED = range(4)


@dataclass(frozen=True, slots=True)
class Point:
    """An operating point; without thresholds it is always-slow, unless it skips the drafts."""

    thresholds: tuple[float, ...] = ()
    level: int = FULL
    per_call: bool = False  # which of the two scores the thresholds are for
    gives_up: bool = False  # whether a shortcut may be more likely wrong than right
    skips_drafts: bool = False  # the stop rule works alone

    @property
    def is_always_slow(self) -> bool:
        return not self.thresholds and not self.skips_drafts


@dataclass(frozen=True, slots=True)
class DraftResults:
    """By row and stage."""

    scores: Array  # a pair each: per token and per call
    chance: Array
    right: Array
    tokens: TokenCounts


@dataclass(frozen=True, slots=True)
class SlowResults:
    """By row and level. A trace that was recorded by chance also stands for those that were not.

    So a single row's figures may be out of range, but every mean is unbiased.
    """

    right: Array
    tokens: TokenCounts
    stopped: Array


@dataclass(frozen=True, slots=True)
class MethodResults:
    """One method's results by row; they are chances where it draws lots."""

    right: Floats
    slow: Floats
    fixed: Floats  # escalated, and the first draft was wrong and the answer is right
    harmed: Floats
    tokens: TokenCounts  # by row and stage, the slow one last

    @property
    def slow_tokens(self) -> Floats:
        return self.tokens[:, -1, GENERATED]

    @property
    def generated(self) -> Floats:
        generated: Floats = self.tokens[..., GENERATED].sum(axis=1)
        return generated

    def cost(self, prices: Floats) -> Floats:
        cost: Floats = (self.tokens * prices).sum(axis=(1, 2))
        return cost


@dataclass(frozen=True, slots=True)
class HeldOutResults:
    problem: Array  # a number that repeated samples share
    unit: Array  # a number for what is independent: a group of twins, or a request
    source: Array
    words: Array  # of the question
    familiar: Array
    cut_off: Array
    unreadable: Array
    slow_probability: Array
    constant_right: Array  # whether the training split's most common answer is right here
    write_up: Array  # the tokens with which a stopped trace's reply is estimated
    always_slow: TokenCounts  # with no draft before it to fill the prefix cache
    drafts: DraftResults
    slow: SlowResults
    slow_giving_up: SlowResults
    rivals: dict[str, Array]  # other methods' scores of the first draft
    slow_alone: SlowResults | None = None  # of a stop rule that knows no draft

    def __len__(self) -> int:
        return len(self.problem)

    def slow_results(self, like: Point) -> SlowResults:
        if like.skips_drafts and self.slow_alone:
            return self.slow_alone
        return self.slow_giving_up if like.gives_up else self.slow

    def releases(self, stage: int, threshold: float, like: Point) -> Array:
        """Say which drafts of a stage are released at a threshold, by the rules of a point."""
        scores = self.drafts.scores[:, stage, int(like.per_call)]
        chances = self.drafts.chance[:, stage]
        released: Array = takes_shortcut(scores, chances, threshold, like.gives_up)
        return released & (not like.skips_drafts)

    def play(self, point: Point) -> MethodResults:
        slow = self.slow_results(point)
        asked = np.zeros(self.drafts.right.shape)
        waiting, right = np.ones(len(self), dtype=bool), slow.right[:, point.level]
        for stage, threshold in enumerate(() if point.skips_drafts else point.thresholds):
            asked[:, stage] = waiting & self.familiar
            released = waiting & self.releases(stage, threshold, point)
            right = np.where(released, self.drafts.right[:, stage], right)
            waiting &= ~released
        tokens = self.always_slow if point.is_always_slow else slow.tokens[:, point.level]
        return self._played(right, waiting, asked, slow.right[:, point.level], tokens)

    def endings(self, point: Point) -> Array:
        stopped = self.slow_results(point).stopped[:, point.level]
        return np.where(self.play(point).slow, stopped, NOT_STOPPED)

    def write_ups(self, point: Point) -> Floats:
        """Give the tokens that each row spends on a reply after its trace was stopped."""
        return np.where(np.isin(self.endings(point), (ANSWERED, GAVE_UP)), self.write_up, 0.0)

    def route(self, slow: Floats, stage: int = 0, *, drafts_first: bool = True) -> MethodResults:
        """Play one draft stage, and a full trace with the given chances."""
        asked = np.zeros(self.drafts.right.shape)
        asked[:, stage] = 1 if drafts_first else 1 - slow
        full = self.slow.right[:, FULL]
        right = slow * full + (1 - slow) * self.drafts.right[:, stage]
        tokens = self.slow.tokens[:, FULL] if drafts_first else self.always_slow
        return self._played(right, slow, asked, full, tokens)

    def losses(self, right: Floats) -> Floats:
        """Give each row's loss against always-slow."""
        losses: Floats = self.slow.right[:, FULL] - right
        return losses

    def unit_losses(self, right: Floats) -> Floats:
        return group_means(self.losses(right), self.unit)

    def _played(
        self, right: Array, slow: Array, asked: Array, slow_right: Array, slow_tokens: Array
    ) -> MethodResults:
        first, slow = self.drafts.right[:, 0].astype(float), slow.astype(float)
        by_stage = np.concatenate([self.drafts.tokens, slow_tokens[:, None]], axis=1)
        return MethodResults(
            right=right.astype(float),
            slow=slow,
            fixed=slow * slow_right * (1 - first),
            harmed=slow * first * (1 - slow_right),
            tokens=np.column_stack([asked, slow])[..., None] * by_stage,
        )


def join(parts: Sequence[T]) -> T:
    """Put the rows of several results one after the other."""
    first: Any = parts[0]
    joined: Any
    if first is None:
        joined = None
    elif isinstance(first, dict):
        joined = {name: join([part[name] for part in parts]) for name in first}  # type: ignore[index]
    elif is_dataclass(first) and not isinstance(first, type):
        columns = (join([getattr(part, field.name) for part in parts]) for field in fields(first))
        joined = type(first)(*columns)
    else:
        joined = np.concatenate(parts)  # type: ignore[arg-type]
    return joined  # type: ignore[no-any-return]
