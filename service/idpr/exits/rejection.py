"""How unfamiliar a text must be to get no label."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from idpr.exits.floors import HeldOutTexts
from idpr.exits.gates import ExitGate, Values, replay
from idpr.exits.heads import Familiarity, precise
from idpr.exits.regression import statistics
from idpr.exits.splits import RowSplit
from idpr.exits.training import EncodedCorpus

FAMILIAR_DIRECTIONS = 160
STRANGENESS_WEIGHT = 0.4  # against the label's odds, both in standard deviations
LABEL_RATE_FACTOR = 2.5  # one label's texts may be rejected at this many times the rate


def fit_familiarity(corpus: EncodedCorpus, split: RowSplit, tuning_odds: Values) -> Familiarity:
    texts = precise(corpus.features[0][np.unique(corpus.index[split.training, 0])])
    mean, scale = statistics(texts)
    standard = ((texts - mean) / scale).float()
    directions = min(FAMILIAR_DIRECTIONS, min(standard.shape) // 4)
    _, weakest_first = torch.linalg.eigh((standard.T @ standard).double())
    basis = weakest_first.flip(1)[:, :directions].contiguous()
    ceiling = torch.tensor(np.median(tuning_odds))
    unweighted = Familiarity(mean, scale, basis, Tensor(), ceiling)
    spreads = np.array([tuning_odds.std(), corpus.strangeness(unweighted, split.tuning).std()])
    weights = np.array([1, STRANGENESS_WEIGHT]) / np.maximum(spreads, 1e-3)
    return replace(unweighted, weights=torch.from_numpy(weights))


def rejection_thresholds(
    corpus: EncodedCorpus,
    familiarity: Familiarity,
    gate: ExitGate,
    calibration: HeldOutTexts,
    validation: HeldOutTexts,
    rate: float,
) -> tuple[float | None, tuple[float, ...]]:
    """Give the threshold for all texts, if there is one, and each label's own, at or below it."""

    def scores(texts: HeldOutTexts) -> tuple[Values, Values]:
        """Each text's familiarity, and the same where it has a right label to lose."""
        exits = replay(gate, texts.history)
        found = familiarity.score(exits.odds, corpus.strangeness(familiarity, texts.rows))
        return found, np.where(exits.label == texts.labels, found, np.inf)

    calibration_scores, calibration_at_stake = scores(calibration)
    pooled = rejection_threshold(calibration_scores, rate)
    if pooled is None:
        return None, ()
    _, validation_at_stake = scores(validation)
    at_stake = np.concatenate([calibration_at_stake, validation_at_stake])
    labels = np.concatenate([calibration.labels, validation.labels])
    by_label = [label_threshold(at_stake[labels == n], rate, pooled) for n in range(corpus.classes)]
    return pooled, tuple(by_label)


def rejection_threshold(familiarity: Values, rate: float) -> float | None:
    """Give the conformal quantile: a new text like these falls below it at most at `rate`."""
    rank = math.floor(rate * (len(familiarity) + 1))
    return float(np.sort(familiarity)[rank - 1]) if rank else None


def label_threshold(familiarity: Values, rate: float, pooled: float) -> float:
    """Lower the `pooled` threshold for a label whose own texts it would reject too often.

    A rare label is less familiar than the rest, so it would bear most of the rejections. With too
    few texts for a quantile, none of them is rejected.
    """
    own = rejection_threshold(familiarity, min(LABEL_RATE_FACTOR * rate, 0.5))
    if own is None:
        own = float(familiarity.min(initial=pooled))
    return min(own, pooled)
