import numpy as np
import pytest
import torch

from idpr.errors import BadInput
from idpr.exits.dataset import ClassifierSettings, LabelledSet
from idpr.exits.gates import AgreementGate, ConfidenceGate, FixedDepth, all_signals, replay
from idpr.exits.guard import PricedGate, certify, fewest_texts, path
from idpr.exits.heads import Head
from idpr.exits.rejection import rejection_threshold
from idpr.exits.splits import split_rows, texts_needed
from idpr.exits.training import EncodedCorpus, strong_reference
from idpr.storage.labelled import Labelled


def history(*wrong, count):
    """Heads at blocks 1, 2, ... that get their first so many texts wrong; the label is 0."""
    logits = np.zeros((len(wrong), count, 2))
    for step, errors in enumerate(wrong):
        logits[step, :, 0] = np.where(np.arange(count) < errors, -1, 1)
    return all_signals(logits, range(1, len(wrong) + 1))


def words(count):
    return ["".join(chr(97 + int(digit)) for digit in str(number)) for number in range(count)]


@pytest.mark.parametrize(
    ("wrong", "count", "blocks"),
    [
        ((12, 0, 0), 2000, 1),
        ((13, 12, 0), 2000, 2),
        ((0, 13, 0), 2000, 3),  # nothing after a failure is tried
        ((500, 500, 500), 2000, 1),  # an error that full depth makes too is no harm
        ((0, 0, 0), 299, 1),
        ((0, 0, 0), 298, 3),
    ],
)
def test_the_last_gate_before_a_failure_is_kept(wrong, count, blocks):
    gates = [FixedDepth(2), FixedDepth(1)]
    gate, guard = certify(gates, history(*wrong, count=count), np.zeros(count, int), 0.01)
    assert (gate, guard.passed) == (FixedDepth(blocks), blocks < 3)


def test_a_later_exit_counts_too_as_a_floor_may_send_a_text_there():
    gate, _ = certify([FixedDepth(1)], history(0, 13, 0, count=2000), np.zeros(2000, int), 0.01)
    assert gate == FixedDepth(3)


def test_the_path_runs_from_safe_to_cheap_without_detours():
    figures = [(1, 0.3), (9, 0.0), (5, 0.2), (4, 0.1)]
    options = [PricedGate(FixedDepth(blocks), blocks, risk) for blocks, risk in figures]
    assert path(options, 9) == [FixedDepth(4), FixedDepth(1)]


@pytest.mark.parametrize(
    ("gate", "blocks"),
    [
        (ConfidenceGate(4, 2.5), [1, 3]),
        (ConfidenceGate(2, 2.5), [1, 2]),
        (AgreementGate(4, 2, 0), [2, 3]),
    ],
)
def test_gates_leave_when_they_say(gate, blocks):
    margins = np.array([[3, -1], [3, 1], [3, 3], [3, 3]], dtype=float)
    signals = all_signals(np.stack([margins, 0 * margins], 2), [1, 2, 3, 4])
    assert replay(gate, signals).blocks.tolist() == blocks


def test_a_bad_last_head_cannot_weaken_full_depth():
    labels = np.arange(100) % 2
    features = np.stack([np.eye(2)[labels], 9 * np.eye(2)[1 - labels]]).astype(np.float32)
    head = Head(torch.eye(3, 2).double(), None, torch.ones(2).double())
    corpus = EncodedCorpus(features, np.arange(100)[:, None], labels, 2)
    _, logits = strong_reference([head, head], corpus, np.arange(100))
    assert (logits[-1].argmax(1) == labels).all()


def test_rejection_needs_enough_texts_for_its_rate():
    assert rejection_threshold(np.arange(98.0), 0.01) is None
    assert rejection_threshold(np.arange(999.0), 0.01) == 9


@pytest.mark.parametrize(
    ("count", "calibration"), [(10_000, 2000), (texts_needed(0.01), fewest_texts(0.01)), (500, 50)]
)
def test_calibration_is_sized_for_the_guard(count, calibration):
    assert len(split_rows(words(count), np.arange(count) % 2, 0.01, 0).calibration) == calibration


def test_a_text_stays_in_one_split_and_counts_once_for_the_guard():
    texts = np.array(words(300) * 3)
    labels = np.where(np.arange(900) % 300 < 20, np.arange(900) % 300, 20)
    split = split_rows(texts.tolist(), labels, 0.05, 0)
    parts = [set(texts[rows]) for rows in (split.training, split.tuning, split.calibration)]
    assert sum(map(len, parts)) == 300
    assert len(split.calibration) == len(parts[2])
    assert set(labels[split.training]) == set(labels)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([Labelled(word, "a") for word in words(50)], "two labels"),
        ([Labelled(word, word) for word in words(50)], "different labels"),
        ([Labelled(word, word) for word in words(2)] * 25, "too few"),
        ([Labelled("a", "a", "rule"), Labelled("b", "b")] * 25, "Text 2 has no context"),
    ],
)
def test_a_file_that_cannot_be_fitted_says_why(examples, message):
    with pytest.raises(BadInput, match=message):
        LabelledSet.of(examples, ClassifierSettings())
