"""Train the paper's network: three heads on a shared MLP, with loss (14)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from idpr.policy.model import Model, forward
from idpr.training.features import Features

WIDTH, HIDDEN = 32, 16
BATCH, EPOCHS, LEAST_STEPS, CHECKS, PATIENCE = 128, 12, 120, 20, 4
# The paper gives no values for ρ in equation (10), or for the two β in (14).
FORMAT_WEIGHT, COST_WEIGHT, CORRECTIVE_WEIGHT = 0.1, 0.2, 0.3


def fit_network(features: Features, seed: int) -> Model:
    """Keep the weights that did best on a seventh of the examples."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.flatnonzero(features.weight))
    checked, taught = np.split(order, [len(order) // 7])
    checked = checked if len(checked) else taught
    corrective = features.slow_right & ~features.draft_right
    # Sampling and the positive weight each make up for half of the imbalance.
    boost = max(((~corrective).sum() + 1) / (corrective.sum() + 1), 1) ** 0.5
    boosts = np.where(corrective, boost, 1.0)
    odds = boosts * features.weight
    spread = features.log_cost.std() or 1.0
    gain = features.slow_right.astype(float) - features.draft_right
    gain += FORMAT_WEIGHT * features.format_gain
    targets = _tensor(np.column_stack([gain, features.log_cost / spread, corrective]))
    values, weights = _tensor(features.inputs.scaled), _start(features, rng)

    def loss(rows: NDArray[np.int64], unbias: NDArray[np.float64]) -> torch.Tensor:
        bags = features.text[rows]
        text = functional.embedding_bag(
            torch.from_numpy(bags.indices).long(),
            weights["words"],
            torch.from_numpy(bags.indptr[:-1]).long(),
            mode="sum",
            per_sample_weights=_tensor(bags.data),
        )
        heads, wanted = forward(weights, values[rows], text), targets[rows]
        errors: torch.Tensor = _tensor(unbias / unbias.sum()) @ (heads[:, :2] - wanted[:, :2]) ** 2
        misses = functional.binary_cross_entropy_with_logits(
            heads[:, 2], wanted[:, 2], pos_weight=torch.tensor(boost)
        )
        return errors[0] + COST_WEIGHT * errors[1] + CORRECTIVE_WEIGHT * misses

    optimiser = torch.optim.AdamW(weights.values(), lr=4e-3, weight_decay=0.1, fused=True)
    steps = max(EPOCHS * len(taught) // BATCH, LEAST_STEPS) // CHECKS
    batches = rng.choice(taught, (CHECKS, steps, BATCH), p=odds[taught] / odds[taught].sum())
    lowest, best, best_at = np.inf, {}, 0
    for check, round_of_batches in enumerate(batches):
        for rows in round_of_batches:
            optimiser.zero_grad()
            loss(rows, 1 / boosts[rows]).backward()
            optimiser.step()
        error = loss(checked, features.weight[checked]).item()
        if error < lowest:
            lowest, best_at = error, check
            best = {name: each.detach().numpy().copy() for name, each in weights.items()}
        if check - best_at >= PATIENCE:
            break
    for name in ("heads", "heads_bias"):  # so that the cost head gives a log ratio of tokens
        best[name][..., 1] *= spread
    words = features.words(best.pop("words")[:-1])
    return features.inputs.model(words=words, **best)


def _start(features: Features, rng: np.random.Generator) -> dict[str, torch.Tensor]:
    shapes = {
        "numeric": (len(features.inputs.features), WIDTH),
        "hidden": (WIDTH, HIDDEN),
        "heads": (HIDDEN, 3),
    }
    start = {name: rng.normal(0, (shape[0] + 8) ** -0.5, shape) for name, shape in shapes.items()}
    start["words"] = np.zeros((len(features.columns) + 1, HIDDEN))  # a table may not be empty
    start |= {
        "bias": np.zeros(WIDTH),
        "hidden_bias": np.full(HIDDEN, 0.1),
        "heads_bias": np.zeros(3),
    }
    return {name: _tensor(each).requires_grad_() for name, each in start.items()}


def _tensor(values: NDArray[np.floating]) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32))
