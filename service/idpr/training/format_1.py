"""Bring the held-out results of a format 1 controller into today's shape."""

from typing import Any

import numpy as np

from idpr.policy.shortcuts import EVEN_CHANCE
from idpr.storage.format_1 import VERSIONS, upgrade_novelty
from idpr.storage.tensor_json import TensorRecord
from idpr.training.held_out import FULL
from idpr.training.seen import SeenKeys


def upgrade_fit(stored: TensorRecord) -> None:
    """Those results gave up on hopeless questions, and knew no chance and no length of question."""
    fit = stored.record
    seen = SeenKeys.of([*fit.pop("seen_ids"), *stored.tensors[fit.pop("seen_keys")].tolist()])
    fit |= {
        "versions": VERSIONS,
        "judge": None,
        "seed": 0,
        "seen": {"salt": seen.salt, "size": seen.size, "slots": stored.add(seen.slots)},
        "pool_outcomes": 0,
        "pool_digest": "",
    }
    fit["point"]["gives_up"] = True
    fit["parts"] |= {"task": "math", "releases_prose": False, "write_up": 0.0}
    upgrade_novelty(fit["parts"]["novelty"], stored)
    for split in ("tuning", "calibration", "test"):
        if fit[split] is not None:
            _upgrade_results(fit[split], stored)


def _upgrade_results(results: dict[str, Any], stored: TensorRecord) -> None:
    drafts, slow = results["drafts"], results["slow"]
    for table in (drafts, slow):
        generated, prompt = (stored.tensors[table.pop(key)] for key in ("tokens", "prompt_tokens"))
        counts = np.stack([generated, prompt, np.zeros_like(prompt)], axis=-1)
        table["tokens"] = stored.add(counts.astype(np.float32))
    shape = stored.tensors[drafts["right"]].shape
    drafts["chance"] = stored.add(np.full(shape, EVEN_CHANCE))
    slow["right"] = stored.add(stored.tensors[slow["right"]].astype(np.float32))
    zeros = stored.add(np.zeros(shape[0]))
    results |= {
        "unit": results.pop("group"),
        "words": zeros,
        "write_up": zeros,
        "constant_right": zeros,
        "slow_probability": stored.add(np.ones(shape[0])),
        "always_slow": stored.add(stored.tensors[slow["tokens"]][:, FULL]),
        "slow_giving_up": slow,
    }
