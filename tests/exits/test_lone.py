"""A text on its own is decided by the rules that the guard tested on arrays."""

from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from idpr.exits import lone
from idpr.exits.gates import (
    AgreementGate,
    ConfidenceGate,
    ErrorPredictorGate,
    ExitGate,
    FixedDepth,
    all_signals,
    replay,
    sigmoid,
)
from idpr.exits.manifest import FamiliarityScore

CHECKPOINTS = (0, 1, 2, 4, 6)
GATES = [
    FixedDepth(1),
    ConfidenceGate(4, 1.5),
    AgreementGate(6, 2, 0.5),
    ErrorPredictorGate(6, (-0.9, 0.2, -1.6, 0.4, -0.2, 0.1, -0.3), -0.9, 0.07),
]


def logits_of(labels):
    """Heads that build on each other; some rows are tied, and some sure beyond any float."""
    logits = np.random.default_rng(0).normal(0, 2, (len(CHECKPOINTS), 600, labels)).cumsum(0)
    logits[:, :20] = logits[:, :20].round()
    logits[:, 20:40] *= 1e4
    return logits


def left_with(gate, logits):
    signals = lone.LoneSignals(logits[0], CHECKPOINTS[0], None)
    for following, (done, blocks) in zip(logits[1:], pairwise(CHECKPOINTS), strict=True):
        if lone.leaves(gate, signals, blocks - done):
            break
        signals = lone.LoneSignals(following, blocks, signals)
    return signals


def test_every_kind_of_gate_is_compared():
    assert set(map(type, GATES)) == set(ExitGate.__args__)


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("floors", [(), (0.02, 0.3), (0.01, 1.0, 0.2, 0.05), (0.0, 0.1, 1.0)])
def test_it_leaves_where_its_row_would(gate, floors):
    gate, logits = msgspec.structs.replace(gate, floors=floors), logits_of(len(floors) or 7)
    expected = replay(gate, all_signals(logits, CHECKPOINTS))
    found = [left_with(gate, row) for row in logits.swapaxes(0, 1).tolist()]
    assert [each.blocks for each in found] == expected.blocks.tolist()
    assert [each.label for each in found] == expected.label.tolist()
    assert [each.confidence for each in found] == pytest.approx(sigmoid(expected.odds))


@pytest.mark.parametrize(("below", "by_label"), [(None, ()), (0.5, ()), (0.5, (0.5, -1.0, 0.0))])
def test_it_is_rejected_where_its_row_would_be(classifier, below, by_label):
    manifest = replace(classifier.manifest, reject_below=below, reject_label_below=by_label)
    score, logits = FamiliarityScore(0.4, 1.1, 3.0), logits_of(3)
    strangeness = np.linspace(-1, 2, logits.shape[1])
    rows = all_signals(logits, CHECKPOINTS)[0]
    expected = manifest.rejects(rows.label, score(rows.odds, strangeness)).tolist()
    found = [
        lone.decision(manifest, score, lone.LoneSignals(row, 0, None), strange)
        for row, strange in zip(logits[0].tolist(), strangeness.tolist(), strict=True)
    ]
    assert [each.rejected for each in found] == expected
    assert [each.label is None for each in found] == expected
    assert any(expected) == (below is not None)
