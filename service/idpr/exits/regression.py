"""Fit one checkpoint's maps from features to logits, each solution starting from the last."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.optimize
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from idpr.exits.heads import LayerFeatures, Matcher, affine
from idpr.exits.rows import ABSENT, Index, compact

SHRINKAGE = 0.5  # added to the within-label covariance of features whose variance is 1
CURVATURE = 0.01  # about that of the log loss near its minimum; it affects only the speed
BIAS_STEP = 3.0  # likewise
RANK = 32  # products of a text's and a clause's projections
MATCHER_PENALTY = 1e-4


@dataclass(frozen=True, slots=True)
class FeatureRows:
    """Some rows, with the features of their sequences at one checkpoint."""

    features: Tensor
    index: Index
    labels: Tensor

    @classmethod
    def of(cls, features: LayerFeatures, index: Index, labels: NDArray[np.int64]) -> "FeatureRows":
        needed, own = compact(index, len(features))
        return cls(torch.from_numpy(features[needed]), own, torch.from_numpy(labels))

    @property
    def texts(self) -> Tensor:
        return self.features[self.index[:, 0]]


class LinearFit:
    """Logistic regression on standardised features.

    The penalty is on the logits' variance within a label as well as the weights' size. That
    steers weight from the directions in which one label's texts differ.
    """

    def __init__(self, sample: FeatureRows, classes: int) -> None:
        self._mean, scale = statistics(sample.texts)
        standard = (sample.texts - self._mean) / scale
        members = one_hot(sample.labels, classes).float()
        sums = members.T @ standard
        total = standard.T @ standard / len(standard)
        between = sums.T @ (sums / members.sum(0).clamp(min=1)[:, None]) / len(standard)
        within = total - between + SHRINKAGE * torch.eye(len(total))
        # In this basis the penalty is round and the loss nearly so: L-BFGS needs some 15 steps.
        spreads, basis = scipy.linalg.eigh(total.numpy(), within.numpy())
        self._spreads = torch.from_numpy(spreads).clamp(min=0)[:, None]
        self._basis = torch.from_numpy(basis) / scale[:, None]
        self._solution = torch.zeros(len(total) + 1, classes)

    def solve(self, sample: FeatureRows, penalty: float) -> Tensor:
        centred = sample.texts - self._mean
        # Scale each direction by the loss's curvature in it; the last row is the bias.
        weight_steps = (CURVATURE * self._spreads + penalty) ** -0.5
        steps = torch.cat((weight_steps, torch.full((1, 1), BIAS_STEP)))
        free = (self._solution / steps).requires_grad_()

        def loss() -> Tensor:
            weights = free * steps
            logits = affine(centred, torch.cat((self._basis @ weights[:-1], weights[-1:])))
            return cross_entropy(logits, sample.labels) + penalty / 2 * weights[:-1].square().sum()

        _minimise(loss, [free], iterations=60, tolerance=1e-4)
        self._solution = free.detach() * steps
        return _on_raw(self._basis @ self._solution[:-1], self._solution[-1], self._mean).double()


class MatcherFit:
    """A low-rank bilinear model of a text and its clauses, both standardised to unit length."""

    def __init__(self, sample: FeatureRows, classes: int) -> None:
        clauses = sample.index[:, 1:]
        width = sample.features.shape[1]
        sides = statistics(sample.texts), statistics(sample.features[_distinct(clauses)])
        self._sides = [(mean, scale[:, None] * width**0.5) for mean, scale in sides]
        draw = torch.Generator().manual_seed(0)
        shapes = (width + 1, RANK), (width + 1, RANK), (RANK + 1, classes)
        self._free = [(0.3 * torch.randn(s, generator=draw)).requires_grad_() for s in shapes]

    def solve(self, sample: FeatureRows) -> Matcher:
        index = torch.from_numpy(sample.index)

        def loss() -> Tensor:
            size = torch.stack([matrix[:-1].square().sum() for matrix in self._free]).sum()
            logits = Matcher(*self._matrices())(sample.features, index)
            return cross_entropy(logits, sample.labels) + MATCHER_PENALTY * size

        _minimise(loss, self._free, iterations=100, tolerance=1e-5)
        return Matcher(*(matrix.detach().double() for matrix in self._matrices()))

    def _matrices(self) -> list[Tensor]:
        *projections, output = self._free
        matrices = []
        for free, (mean, scale) in zip(projections, self._sides, strict=True):
            matrices.append(_on_raw(free[:-1] / scale, free[-1], mean))
        return [*matrices, output]


def fit_mix(terms: Tensor, labels: Tensor) -> tuple[Tensor, float]:
    """Weigh held-out logits [row, label, term] for the least log loss, and give that loss."""

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        mix = torch.tensor(weights, requires_grad=True)
        # As in Platt's scaling: a few rows that are all right are no ground for certainty.
        value = cross_entropy(terms @ mix, labels, label_smoothing=1 / (len(labels) + 2))
        return value.item(), torch.autograd.grad(value, mix)[0].numpy()

    count = terms.shape[2]
    found = scipy.optimize.minimize(loss, [0.5] * count, jac=True, bounds=[(1e-3, 100)] * count)
    return torch.from_numpy(found.x), float(found.fun)


def statistics(features: Tensor) -> tuple[Tensor, Tensor]:
    deviation, mean = torch.std_mean(features, 0, correction=0)
    # A feature that hardly varied in training must not be blown up when it does.
    return mean, deviation.clamp(min=max(float(deviation.mean()) / 20, 1e-3))


def _distinct(index: Index) -> Index:
    return np.unique(index[index != ABSENT])


def _on_raw(weights: Tensor, bias: Tensor, mean: Tensor) -> Tensor:
    """Fold the centring into the bias, so that the matrix applies to features as they come."""
    return torch.cat((weights, (bias - mean @ weights)[None]))


def _minimise(
    loss: Callable[[], Tensor], free: list[Tensor], *, iterations: int, tolerance: float
) -> None:
    optimiser = torch.optim.LBFGS(
        free,
        max_iter=iterations,
        tolerance_change=tolerance,
        history_size=8,
        line_search_fn="strong_wolfe",
    )

    def step() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        return value.detach()

    optimiser.step(step)
