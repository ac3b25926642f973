"""Fit the stop rule's two heads on recorded probes."""

from collections.abc import Sequence

import numpy as np

from idpr.policy.model import Model
from idpr.training.examples import Example
from idpr.training.linear import ScaledEvidence, logistic

INVERSE_PENALTY = 0.01
LEAST_UNITS = 12  # with probes; fewer teach no stop rule


def can_learn_to_stop(examples: Sequence[Example]) -> bool:
    return len({each.unit for each in examples if each.slow and each.slow.probes}) >= LEAST_UNITS


def fit_stop(examples: Sequence[Example], without: Sequence[str] = ()) -> Model:
    """`without` names evidence that it must do without."""
    probed = [
        (each.slow.probes, each.slow.right, each.weight)
        for each in examples
        if each.slow and each.slow.probes
    ]
    if not probed:  # then going on is always worth it
        return ScaledEvidence.of([], np.zeros((1, 0))).linear([np.array([-20.0]), np.array([20.0])])
    probes, ends_right, weights = zip(*probed, strict=True)
    kept = [n for n, name in enumerate(probes[0].features) if name not in without]
    values = np.vstack([each.values for each in probes])
    inputs = ScaledEvidence.of([probes[0].features[n] for n in kept], values[:, kept])
    right = np.concatenate([each.right for each in probes])
    counts = [len(each.right) for each in probes]
    mended, weight = np.repeat(ends_right, counts), np.repeat(weights, counts)
    now = logistic(inputs.scaled, right, INVERSE_PENALTY, weight)
    later = logistic(inputs.scaled[~right], mended[~right], INVERSE_PENALTY, weight[~right])
    return inputs.linear([now, later])
