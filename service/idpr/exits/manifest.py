"""What is known of a classifier apart from its weights; nothing here needs torch."""

from dataclasses import dataclass, field

import numpy as np

from idpr.exits.gates import ExitGate, Marks, Numbers, Values
from idpr.exits.records import Precision, Readout
from idpr.storage.labelled import LabelColumns

REFERENCE_SLACK = 0.005  # how far full depth may lag the best fixed depth


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelGuard:
    """Upper bounds on the share of one label's texts that exits harm."""

    texts: int  # in the calibration split
    bound: float  # which they prove
    held_out: int  # those and the cross-validated ones
    estimate: float  # the bound, were the cross-validated heads the final ones


@dataclass(frozen=True, slots=True)
class Guard:
    """If `passed`, exits harm at most `limit` of all texts, with this confidence.

    Each label has its own bound besides, with the same confidence. If not, no text leaves early.
    """

    limit: float
    confidence: float
    texts: int  # in the calibration split
    passed: bool
    harmful: int = 0  # of those texts, before any floor
    bound: float = 0.0
    label_limit: float | None = None
    labels: dict[str, LabelGuard] = field(default_factory=dict)

    @property
    def pooled_only(self) -> bool:
        """Whether texts leave early under a guard that proved nothing of any one label."""
        return self.passed and not self.labels


@dataclass(frozen=True, slots=True)
class TrainingSource:
    """The labelled file, in which a report and an export find the splits of the fit."""

    source: str
    columns: LabelColumns
    digest: str
    seed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassifierManifest:
    model: str
    precision: Precision
    readout: Readout
    checkpoints: tuple[int, ...]  # the last is the backbone's depth
    labels: tuple[str, ...]
    contexts: bool
    gate: ExitGate
    guard: Guard
    mean_blocks: float  # on the calibration split
    rivals: tuple[ExitGate, ...]  # what each kind of gate would have been alone
    reject_rate: float
    reject_below: float | None  # of familiarity
    training_rows: int
    tuning_accuracy: tuple[float, ...]  # at each checkpoint
    notes: tuple[str, ...]
    origin: TrainingSource | None = None
    reject_label_below: tuple[float, ...] = ()  # by likeliest label, in place of `reject_below`
    passed_gates: tuple[ExitGate, ...] = ()  # in the guard's order, for an export to test again

    def rejects(self, labels: Numbers, familiarity: Values) -> Marks:
        """Mark the texts that are too unfamiliar for their likeliest label."""
        if self.reject_below is None:
            return np.zeros(len(labels), dtype=bool)
        thresholds = self.reject_label_below or [self.reject_below] * len(self.labels)
        rejected: Marks = familiarity < np.take(thresholds, labels)
        return rejected

    def check(self, heads: int, labels: int) -> None:
        """Raise `ValueError` unless this describes so many heads, of so many labels."""
        by_label = [gate.floors for gate in (self.gate, *self.rivals)]
        by_label.append(self.reject_label_below)
        if (
            heads != len(self.checkpoints)
            or labels != len(self.labels)
            or self.gate.last not in self.checkpoints
            or any(len(values) not in (0, labels) for values in by_label)
        ):
            raise ValueError("its labels, checkpoints or gate do not match its heads")


@dataclass(frozen=True, slots=True)
class FamiliarityScore:
    """Weighs a label's odds, up to a ceiling, against the text's strangeness."""

    odds: float
    strangeness: float
    ceiling: float

    def __call__(self, odds: Values, strangeness: Values) -> Values:
        scores: Values = self.odds * np.minimum(odds, self.ceiling) - self.strangeness * strangeness
        return scores
