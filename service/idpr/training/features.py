"""Drafts and their slow outcomes, in the form that scorers learn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from idpr.policy.evidence import TERMS, Evidence
from idpr.policy.model import Floats, table
from idpr.policy.scorer import Encoder
from idpr.training.examples import Example, Flags, GradedDraft
from idpr.training.linear import ScaledEvidence
from idpr.training.usage import GENERATED

Pair = tuple[GradedDraft, Example]

LEAST_USES = 3  # a rarer word or piece of evidence teaches nothing


@dataclass(frozen=True, slots=True)
class Features:
    inputs: ScaledEvidence
    text: sparse.csr_matrix  # the columns of the text's vector that are in use
    columns: NDArray[np.intp]
    width: int  # of that vector
    draft_right: Flags
    weight: Floats  # of the slow outcome; where it is 0, what follows means nothing
    slow_right: Flags
    format_gain: Floats  # the draft's penalty less the slow stage's
    log_cost: Floats  # centred

    @classmethod
    def of(cls, pairs: Sequence[Pair], encoder: Encoder | None) -> "Features":
        evidence = [draft.evidence for draft, _ in pairs]
        uses = Counter(name for each in evidence for name, value in each.values.items() if value)
        names = sorted(name for name, count in uses.most_common(256) if count >= LEAST_USES)
        text = _text(evidence, encoder)
        columns = np.flatnonzero(text.getnnz(axis=0) >= LEAST_USES)
        traces = [example.slow for _, example in pairs]
        weight = np.array([example.weight for _, example in pairs])
        log_cost = np.log1p([each.tokens[GENERATED] if each else 0 for each in traces])
        slow_penalty = np.array([each.penalty if each else 0 for each in traces])
        return cls(
            inputs=ScaledEvidence.of(names, table(names, [each.values for each in evidence])),
            text=text[:, columns],
            columns=columns,
            width=text.shape[1],
            draft_right=np.array([draft.right for draft, _ in pairs]),
            weight=weight,
            slow_right=np.array([each is not None and each.right for each in traces]),
            format_gain=np.array([each.reading.penalty for each in evidence]) - slow_penalty,
            log_cost=np.where(weight > 0, log_cost - log_cost @ weight / (weight.sum() or 1), 0),
        )

    def words(self, weights: Floats) -> Floats:
        """Spread the weights of the columns in use over the whole vector."""
        spread = np.zeros((self.width, weights.shape[1]), dtype=np.float32)
        spread[self.columns] = weights
        return spread


def _text(evidence: Sequence[Evidence], encoder: Encoder | None) -> sparse.csr_matrix:
    if encoder:
        return sparse.csr_matrix(np.array([encoder.encode(each.text) for each in evidence]))
    counts = np.array([len(each.terms) for each in evidence])
    terms = np.concatenate([each.terms for each in evidence])
    weights = np.repeat(1 / np.sqrt(np.maximum(counts, 1)), counts)
    matrix = sparse.csr_matrix(
        (weights, terms, np.append(0, counts.cumsum())), (len(counts), TERMS)
    )
    matrix.sum_duplicates()
    return matrix
