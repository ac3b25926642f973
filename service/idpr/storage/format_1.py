"""Bring a format 1 controller into today's shape."""

from typing import Any

import numpy as np

from idpr.policy.novelty import GENERIC_SETTING, ODD_SETTING, VOCABULARY
from idpr.storage.tensor_json import TensorRecord

VERSIONS = {"evidence": 1, "task": 1}


def upgrade_controller(stored: TensorRecord) -> None:
    """Under a limit on the loss it stops giving up, as today's do; a budget still may."""
    controller = stored.record
    controller["versions"] = VERSIONS
    policy, for_budget = controller["policy"], "max_loss" not in controller["objective"]
    for gate in policy["gates"]:
        gate["if_unlikely"] = "budget" if for_budget else "likely_wrong"
    if policy["stop"]:
        policy["stop"]["gives_up"] = for_budget
    if policy["novelty"]:
        upgrade_novelty(policy["novelty"], stored)


def upgrade_novelty(novelty: dict[str, Any], stored: TensorRecord) -> None:
    """Its pool held bare questions only."""
    novelty["usual"].append(GENERIC_SETTING)
    novelty["settings"] = stored.add(np.zeros(VOCABULARY, np.uint8))
    novelty["strangest_setting"] = ODD_SETTING
