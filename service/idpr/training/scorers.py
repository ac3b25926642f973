"""Fit each kind of scorer, and choose among them on held-out scores."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from idpr.policy.model import Floats, Model
from idpr.policy.scorer import Encoder, Kind, Scorer
from idpr.training.curves import Ranking, area_gap
from idpr.training.examples import Examples
from idpr.training.linear import logistic, ridge
from idpr.training.rows import Draft, Row

FREEDOM = 0.03  # the inverse of the penalty on a standardised weight
TEXT_SCALE = 4.0  # words are many and faint, so their weights are penalised less
NETWORK_PROBLEMS = 400  # fewer cannot train a network that is worth its time


def possible_kinds(kinds: Sequence[Kind], rows: Sequence[Row], stage: int) -> list[Kind]:
    known = sum(not math.isnan(row.drafts[stage].evidence.values["confidence"]) for row in rows)
    problems = len({row.problem.id for row in rows})
    able = {"confidence": 2 * known > len(rows), "network": problems >= NETWORK_PROBLEMS}
    return [kind for kind in kinds if able.get(kind, True)] or ["linear"]


def fit_scorers(
    kinds: Sequence[Kind], pairs: Sequence[tuple[Draft, Row]], encoder: Encoder | None, seed: int
) -> dict[Kind, Scorer]:
    scorers: dict[Kind, Scorer] = {"confidence": Scorer()} if "confidence" in kinds else {}
    if learned := [kind for kind in kinds if kind != "confidence"]:
        examples = Examples.of(pairs, encoder)
    for kind in learned:
        if kind == "linear":
            scorers[kind] = Scorer(kind, _fit_linear(examples), encoder)
        else:
            from idpr.training.network import fit_network

            scorers[kind] = Scorer(kind, fit_network(examples, seed), encoder)
    return scorers


def choose_kind(rankings: Mapping[Kind, Ranking], groups: NDArray[np.int64]) -> Kind:
    """Take a richer scorer, in the order given, only if it is better by its standard error."""
    best, *richer = rankings
    for kind in richer:
        gap = area_gap(rankings[kind], rankings[best], groups, confidence=0.68, resamples=100)
        if gap.low > 0:
            best = kind
    return best


def _fit_linear(examples: Examples) -> Model:
    inputs, right, slow = examples.inputs, examples.draft_right, examples.slow_right
    joined = sparse.hstack([sparse.csr_matrix(inputs.scaled), examples.text * TEXT_SCALE]).tocsr()
    heads: list[Floats] = [
        logistic(joined, right, FREEDOM),
        # What the slow stage will do is much harder to foresee, so these heads are held tighter.
        logistic(joined[~right], slow[~right], FREEDOM / 6),
        logistic(joined[right], slow[right], FREEDOM / 6),
        ridge(joined, examples.log_cost, FREEDOM / 3),
    ]
    words = np.column_stack(heads)[len(inputs.features) : -1] * TEXT_SCALE
    return inputs.linear(heads, words=examples.words(words))
