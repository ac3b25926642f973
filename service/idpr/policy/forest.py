"""Randomised trees, which find what a linear model cannot: evidence that counts only together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idpr.policy.model import Floats

DEPTH = 10


@dataclass(frozen=True, slots=True)
class Forest:
    """The nodes of all trees in one table; a leaf is its own two children."""

    roots: NDArray[np.integer[Any]]
    feature: NDArray[np.integer[Any]]
    threshold: Floats
    children: NDArray[np.integer[Any]]  # the lower, then the higher
    shares: Floats  # of the outcomes at a node: both wrong, only slow right, only draft, both

    def chances(self, scaled: Floats) -> tuple[float, float, float]:
        """Give the chances of a right draft, of a mended wrong one and of a kept right one."""
        nodes, children = self.roots, self.children.ravel()
        for _ in range(DEPTH):  # on so few values, indexing and adding beat `take` and doubling
            is_higher = scaled[self.feature[nodes]] > self.threshold[nodes]
            nodes = children[nodes + nodes + is_higher]
        shares = self.shares.take(nodes, axis=0).sum(axis=0) / len(nodes)
        neither, slow, draft, both = (shares + 1e-3).tolist()
        right, wrong = draft + both, neither + slow
        return right / (right + wrong), slow / wrong, both / right

    def fits(self, features: int) -> bool:
        """Say whether every walk stays inside the table."""
        count = len(self.feature)
        shapes = (self.threshold.shape, self.children.shape, self.shares.shape)
        limits = ((self.roots, count), (self.children, count), (self.feature, features))
        inside = all(each.min() >= 0 and each.max() < limit for each, limit in limits)
        return inside and shapes == ((count,), (count, 2), (count, 4))
