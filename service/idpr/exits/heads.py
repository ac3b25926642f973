"""What is learnt on top of the backbone: a head at each checkpoint, and a sense of the strange."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from idpr.exits.gates import Values
from idpr.exits.manifest import FamiliarityScore
from idpr.exits.rows import ABSENT, Index

LayerFeatures = NDArray[np.float32]  # [checkpoint, sequence, feature], or one checkpoint of that


def affine(values: Tensor, matrix: Tensor) -> Tensor:
    """Apply a matrix whose last row is the bias."""
    return values @ matrix[:-1] + matrix[-1]


@dataclass(frozen=True, slots=True)
class Matcher:
    """Scores a text against each clause of its context; the clause that fits best decides.

    No linear head can give one text two labels by what its rule says of its topic.
    """

    text: Tensor
    clause: Tensor
    output: Tensor

    def __call__(self, features: Tensor, index: Tensor) -> Tensor:
        texts = affine(features, self.text).index_select(0, index[:, 0])
        places = index[:, 1:]  # [row, clause]
        clauses = affine(features, self.clause).index_select(0, places.flatten().clamp(min=0))
        products = texts[:, None] * clauses.view(*places.shape, -1)
        scores = affine(products, self.output)
        return scores.masked_fill(places[:, :, None] == ABSENT, -torch.inf).logsumexp(1)


@dataclass(frozen=True, slots=True)
class Head:
    """Adds its own logits to those of the heads before it, in double precision.

    The standardisation is folded into `linear`. `mix` holds the inverse temperatures of the
    earlier logits, the linear ones and the matcher's.
    """

    linear: Tensor
    matcher: Matcher | None
    mix: Tensor

    def terms(self, features: Tensor, index: Index, earlier: Tensor | None) -> Tensor:
        places = torch.from_numpy(index)
        own = affine(features, self.linear).index_select(0, places[:, 0])
        terms = [torch.zeros_like(own) if earlier is None else earlier, own]
        if self.matcher is not None:
            terms.append(self.matcher(features, places))
        return torch.stack(terms, 2)

    def __call__(self, features: Tensor, index: Index, earlier: Tensor | None) -> Tensor:
        return self.terms(features, index, earlier) @ self.mix


@dataclass(frozen=True, slots=True)
class Familiarity:
    """How well a text fits the labels: high odds, and little that training texts do not span.

    A linear head may place unrelated text with any confidence, so odds count only up to a
    ceiling.
    """

    mean: Tensor
    scale: Tensor
    basis: Tensor  # the training texts' principal directions at the first checkpoint
    weights: Tensor  # of the odds and the strangeness
    ceiling: Tensor

    def strangeness(self, features: Tensor, index: Index) -> Values:
        standard = (features[index[:, 0]] - self.mean) / self.scale
        outside = standard.square().sum(1) - (standard @ self.basis).square().sum(1)
        return outside.log1p().numpy()

    @property
    def score(self) -> FamiliarityScore:
        for_odds, against = self.weights.tolist()
        return FamiliarityScore(for_odds, against, float(self.ceiling))


def precise(features: LayerFeatures) -> Tensor:
    return torch.from_numpy(features).double()


def all_logits(heads: Sequence[Head], features: LayerFeatures, index: Index) -> Values:
    """Give every head's logits from stored features, as [checkpoint, row, label]."""
    found: list[Tensor] = []
    for head, layer in zip(heads, features, strict=True):
        found.append(head(precise(layer), index, found[-1] if found else None))
    return torch.stack(found).numpy()
