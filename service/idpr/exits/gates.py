"""When a text may leave. Serving, calibration and reports all ask the same `leaves`."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Numbers = NDArray[np.int64]
Marks = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Signals:
    """What one checkpoint's head says of some rows."""

    blocks: int  # run so far
    ahead: int  # blocks until the next checkpoint; 0 at full depth
    logits: Values  # [row, label]
    label: Numbers
    odds: Values  # the label's, as a logarithm
    margin: Values  # its logit over the runner-up's
    streak: Numbers  # heads in a row that gave it

    @classmethod
    def read(
        cls,
        logits: Values,
        checkpoints: Sequence[int],
        step: int,
        earlier: tuple[Numbers, Numbers] | None,
    ) -> "Signals":
        """`earlier` is the label and the streak of the same rows at the checkpoint before."""
        label = logits.argmax(1)
        ranked = np.partition(logits, -2, axis=1)
        best, runner_up, others = ranked[:, -1], ranked[:, -2], ranked[:, :-1]
        margin = best - runner_up
        odds = margin - np.log(np.exp(others - runner_up[:, None]).sum(1))
        streak = np.ones_like(label)
        if earlier is not None:
            earlier_label, earlier_streak = earlier
            streak = np.where(label == earlier_label, earlier_streak + 1, 1)
        blocks = checkpoints[step]
        next_blocks = checkpoints[min(step + 1, len(checkpoints) - 1)]
        return cls(blocks, next_blocks - blocks, logits, label, odds, margin, streak)

    @property
    def confidence(self) -> Values:
        return sigmoid(self.odds)

    def chances(self, rows: Marks) -> Values:
        """Every label's probability for the marked rows."""
        logits = self.logits[rows]
        weights = np.exp(logits - logits.max(1, keepdims=True))
        chances: Values = weights / weights.sum(1, keepdims=True)
        return chances

    def clues(self) -> Values:
        """The error predictor's inputs."""
        depth = np.full(len(self.label), np.log1p(self.blocks))
        clues = (self.margin, np.log(self.margin + 0.1), np.log(self.confidence), self.streak > 1)
        return np.array([*clues, depth, depth**2, depth * self.margin]).T


class _Floored(msgspec.Struct, frozen=True, kw_only=True):
    floors: tuple[float, ...] = ()  # a probability for each label, or none


class FixedDepth(_Floored, frozen=True, tag="fixed_depth", tag_field="kind"):
    """Every text leaves after `last` blocks; each other gate lets some go sooner.

    Whatever the gate says, a text stays while a label other than its likeliest is at or above
    that label's floor, until full depth.
    """

    last: int

    def leaves(self, signals: Signals) -> Marks:
        if signals.blocks >= self.last:
            leaving = np.ones(len(signals.label), dtype=bool)
        else:
            leaving = self._early(signals)
        if self.floors and signals.ahead and leaving.any():
            possible = signals.chances(leaving) >= np.array(self.floors)
            possible[np.arange(len(possible)), signals.label[leaving]] = False
            leaving[np.flatnonzero(leaving)] = ~possible.any(1)
        return leaving

    def _early(self, signals: Signals) -> Marks:
        return np.zeros(len(signals.label), dtype=bool)

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class ConfidenceGate(FixedDepth, frozen=True, tag="confidence"):
    """Leave once the label's log odds reach a threshold."""

    odds: float

    def _early(self, signals: Signals) -> Marks:
        return signals.odds >= self.odds


class AgreementGate(FixedDepth, frozen=True, tag="agreement"):
    """Leave once `heads` successive heads give one label, the last with at least these odds."""

    heads: int
    odds: float

    def _early(self, signals: Signals) -> Marks:
        return (signals.streak >= self.heads) & (signals.odds >= self.odds)


class ErrorPredictorGate(FixedDepth, frozen=True, tag="error_predictor"):
    """Leave once the chance that full depth would differ is not worth the next blocks' price."""

    weights: tuple[float, ...]
    bias: float
    price: float  # the risk that is worth one block

    def _early(self, signals: Signals) -> Marks:
        return self.risk(signals) <= self.price * signals.ahead

    def risk(self, signals: Signals) -> Values:
        return sigmoid(signals.clues() @ self.weights + self.bias)


ExitGate = FixedDepth | ConfidenceGate | AgreementGate | ErrorPredictorGate


@dataclass(frozen=True, slots=True)
class Exits:
    """Where each row left, and with what."""

    label: Numbers
    odds: Values
    blocks: Numbers

    @classmethod
    def blank(cls, count: int) -> "Exits":
        return cls(np.zeros(count, np.int64), np.zeros(count), np.zeros(count, np.int64))

    def take(self, rows: Numbers, signals: Signals, leaving: Marks) -> None:
        """Record the `leaving` ones of `rows`, which are those that `signals` is about."""
        self.label[rows[leaving]] = signals.label[leaving]
        self.odds[rows[leaving]] = signals.odds[leaving]
        self.blocks[rows[leaving]] = signals.blocks


def all_signals(logits: Values, checkpoints: Sequence[int]) -> list[Signals]:
    found: list[Signals] = []
    for step, layer in enumerate(logits):
        earlier = (found[-1].label, found[-1].streak) if found else None
        found.append(Signals.read(layer, checkpoints, step, earlier))
    return found


def replay(gate: ExitGate, history: Sequence[Signals]) -> Exits:
    """Find the exits that `gate` would take, from the signals of a pass at full depth."""
    rows = np.arange(len(history[0].label))
    exits, inside = Exits.blank(len(rows)), np.ones(len(rows), dtype=bool)
    for signals in history:
        leaving = inside & gate.leaves(signals)
        exits.take(rows, signals, leaving)
        inside &= ~leaving
        if not inside.any():
            break
    return exits


def sigmoid(odds: Values) -> Values:
    return np.exp(-np.logaddexp(0, -odds))
