"""Order the gates on the tuning split, and keep the cheapest that the calibration split allows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import msgspec
import numpy as np
from sklearn.linear_model import LogisticRegression

from idpr.calibration import CONFIDENCE, binomial_upper_bound, last_passing
from idpr.exits.floors import HeldOutTexts, label_guard, proved_floor
from idpr.exits.gates import (
    AgreementGate,
    ConfidenceGate,
    ErrorPredictorGate,
    ExitGate,
    FixedDepth,
    Marks,
    Numbers,
    Signals,
    replay,
)
from idpr.exits.manifest import Guard, LabelGuard

# The shares of texts that a threshold holds back; most of the choice is near the hard end.
HELD_BACK = np.linspace(0.05, 1, 40) ** 2
WEAKEST_BOUND = 4  # times a label's limit; a label whose texts cannot show even this is unknown


@dataclass(frozen=True, slots=True)
class PricedGate:
    gate: ExitGate
    blocks: float
    risk: float


@dataclass(frozen=True, slots=True)
class GateChoice:
    gate: ExitGate  # the one to serve
    guard: Guard
    passed: tuple[
        ExitGate, ...
    ]  # in the order of their tests and without floors; `gate` is the last
    rivals: tuple[ExitGate, ...] = ()  # the best of each kind of gate alone


def choose_gate(
    tuning: Sequence[Signals],
    calibration: HeldOutTexts,
    validation: HeldOutTexts,
    names: Sequence[str],
    limit: float,
    label_limit: float,
) -> GateChoice:
    """Set each label's floor, and keep the cheapest gate that passes."""
    floors, labels = [], {}
    for label, name in enumerate(names):
        floor, labels[name] = label_guard(label, calibration, validation, label_limit)
        floors.append(floor)
    # Any exit might harm a label of which nothing is known.
    options = [] if unknown_labels(labels, label_limit) else candidates(tuning)

    def cheapest_safe(among: Sequence[PricedGate]) -> GateChoice:
        gates = path(among, tuning[-1].blocks)
        gate, guard = certify(gates, calibration.history, calibration.labels, limit)
        passed = []
        if guard.passed:
            passed = gates[: gates.index(gate) + 1]
            gate = msgspec.structs.replace(gate, floors=tuple(floors))
        guard = replace(guard, label_limit=label_limit, labels=labels)
        return GateChoice(gate, guard, tuple(passed))

    rivals = []
    for kind in dict.fromkeys(option.gate.kind for option in options):
        rival = cheapest_safe([option for option in options if option.gate.kind == kind])
        if rival.passed:
            rivals.append(rival.gate)
    return replace(cheapest_safe(options), rivals=tuple(rivals))


def certify_again(
    gate: ExitGate, guard: Guard, passed: Sequence[ExitGate], calibration: HeldOutTexts
) -> GateChoice:
    """Repeat a fit's tests on other numerics; the gate and its floors can only get safer.

    To test the kept gate alone would prove nothing, as these texts chose it. The gates that
    `passed` before it were ordered without them, so the sequence is tested from its start.
    """
    kept, verdict = certify(passed, calibration.history, calibration.labels, guard.limit)
    verdict = replace(verdict, label_limit=guard.label_limit, labels=guard.labels)
    if not verdict.passed or guard.label_limit is None:
        return GateChoice(kept, verdict, ())
    floors = tuple(
        min(floor, proved_floor(calibration.least_chances(label), guard.label_limit)[0])
        for label, floor in enumerate(gate.floors)
    )
    floored = msgspec.structs.replace(kept, floors=floors)
    return GateChoice(floored, verdict, tuple(passed[: passed.index(kept) + 1]))


def candidates(tuning: Sequence[Signals]) -> list[PricedGate]:
    """Price every gate on the tuning split.

    Harmful exits are too rare to rank by. A changed label counts instead as the chance, by full
    depth's own confidence, that full depth was right.
    """
    stakes = tuning[-1].confidence
    found = []
    for gate in _gates(tuning):
        blocks = float(replay(gate, tuning).blocks.mean())
        risk = float((stakes * _may_change(gate, tuning)).mean())
        found.append(PricedGate(gate, blocks, risk))
    return found


def path(options: Sequence[PricedGate], depth: int) -> list[ExitGate]:
    """Order the gates safest first, keeping those that are cheaper than all before them."""
    gates, cheapest = [], float(depth)
    for option in sorted(options, key=lambda option: (option.risk, option.blocks)):
        if option.blocks < cheapest:
            gates.append(option.gate)
            cheapest = option.blocks
    return gates


def certify(
    gates: Sequence[ExitGate], calibration: Sequence[Signals], labels: Numbers, limit: float
) -> tuple[ExitGate, Guard]:
    """Test the gates in order until one fails (Learn-then-Test); else keep full depth.

    An exit is harmful or not, so the exact binomial test is the most powerful one.
    """
    full, texts = calibration[-1], len(labels)

    def harmful(gate: ExitGate) -> int:
        return int(((full.label == labels) & _may_change(gate, calibration)).sum())

    def bound(gate: ExitGate) -> float:
        return binomial_upper_bound(harmful(gate), texts)

    kept = last_passing(gates, lambda gate: bound(gate) <= limit)
    if kept is None:
        return FixedDepth(full.blocks), Guard(limit, CONFIDENCE, texts, passed=False)
    return kept, Guard(limit, CONFIDENCE, texts, True, harmful(kept), bound(kept))


def fewest_texts(limit: float) -> int:
    """With fewer calibration texts, even a gate that harms none of them fails."""
    if limit >= 1:
        return 0
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-limit))


def label_texts_needed(label_limit: float) -> int:
    """The fewest held-out texts of a label from which its floor may be set."""
    return fewest_texts(WEAKEST_BOUND * label_limit)


def unknown_labels(labels: Mapping[str, LabelGuard], label_limit: float) -> list[str]:
    """Name the labels with too few texts for a floor, the rarest first."""
    needed = label_texts_needed(label_limit)
    unknown = [name for name, guard in labels.items() if guard.held_out < needed]
    return sorted(unknown, key=lambda name: labels[name].held_out)


def _may_change(gate: ExitGate, history: Sequence[Signals]) -> Marks:
    """Mark the texts that `gate` would let go, at any checkpoint, with a label not full depth's.

    A floor may hold a text back to any later exit, so all of them count, and the guard then holds
    whatever the floors are.
    """
    full = history[-1]
    changes = [gate.leaves(signals) & (signals.label != full.label) for signals in history]
    return np.asarray(np.any(changes, axis=0))


def _gates(tuning: Sequence[Signals]) -> Iterator[ExitGate]:
    depths = [signals.blocks for signals in tuning]
    yield from map(FixedDepth, depths)
    if len(tuning) == 1:
        return
    odds = np.quantile(np.concatenate([s.odds for s in tuning[:-1]]), HELD_BACK).tolist()
    for last, least in product(depths[1:], odds):
        yield ConfidenceGate(last, least)
    for last, heads, least in product(depths[2:], (2, 3, 4), odds[::2]):
        yield AgreementGate(last, heads, least)
    changes = np.concatenate([signals.label != tuning[-1].label for signals in tuning[:-1]])
    if changes.any() and not changes.all():
        clues = np.concatenate([signals.clues() for signals in tuning[:-1]])
        model = LogisticRegression(solver="newton-cholesky").fit(clues, changes)
        weights, bias = tuple(model.coef_[0].tolist()), float(model.intercept_[0])
        for last, price in product(depths[1:], np.geomspace(1e-4, 0.5, 70).tolist()):
            yield ErrorPredictorGate(last, weights, bias, price)
