"""The simple learner: regularised linear heads on standardised evidence."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from idpr.policy.model import Floats, Model, squeeze, standardise


@dataclass(frozen=True, slots=True)
class ScaledEvidence:
    """The evidence that varies, standardised."""

    features: tuple[str, ...]
    mean: Floats
    scale: Floats
    scaled: Floats

    @classmethod
    def of(cls, features: Sequence[str], values: Floats) -> "ScaledEvidence":
        """Leave out evidence that most rows lack; the other rows' gaps become the mean."""
        kept = np.flatnonzero(2 * np.isfinite(values).sum(axis=0) > len(values))
        spread = np.nanstd(squeeze(values[:, kept]), axis=0)
        kept, spread = kept[spread > 1e-9], spread[spread > 1e-9]
        mean = np.nanmean(squeeze(values[:, kept]), axis=0)
        scaled = np.nan_to_num(standardise(values[:, kept], mean, 1 / spread))
        return cls(tuple(features[n] for n in kept), mean, 1 / spread, scaled)

    def model(self, **weights: Floats) -> Model:
        return Model(self.features, {"mean": self.mean, "scale": self.scale, **weights})

    def linear(self, heads: Sequence[Floats], **weights: Floats) -> Model:
        """Join heads, each of which holds its coefficients and then its intercept."""
        joined = np.column_stack(heads)
        return self.model(numeric=joined[: len(self.features)], bias=joined[-1], **weights)


def logistic(
    inputs: Any, labels: Any, inverse_penalty: float, weights: Floats | None = None
) -> Floats:
    """Fit one head; with too few of either label, it is their smoothed odds alone."""
    positives, (count, width) = int(np.sum(labels)), inputs.shape
    if min(positives, count - positives) < 2 or not width:
        return np.append(np.zeros(width), math.log((positives + 0.5) / (count - positives + 0.5)))
    solver = "lbfgs" if sparse.issparse(inputs) else "newton-cholesky"
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=inverse_penalty, solver=solver, max_iter=200).fit(
            inputs, labels, weights
        )
    return np.append(fitted.coef_[0], fitted.intercept_)


def ridge(inputs: Any, targets: Floats, inverse_penalty: float, weights: Floats) -> Floats:
    if not all(inputs.shape):
        return np.zeros(inputs.shape[1] + 1)  # the targets are centred
    fitted = Ridge(alpha=1 / inverse_penalty).fit(inputs, targets, weights)
    return np.append(fitted.coef_, fitted.intercept_)
