"""The sizes of the models that run in this process, which price their tokens by default."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from idpr.profiles import Fingerprint


def stage_sizes(fingerprints: Sequence[Fingerprint]) -> dict[str, int]:
    """Give the parameters of each embedded stage's model; a server's hardware is unknown."""
    sizes = {each.stage: _size(each) for each in fingerprints if each.engine == "embedded"}
    return {stage: size for stage, size in sizes.items() if size}


def parameter_count(model: str) -> int | None:
    """Count the weights that a token passes through, without loading them.

    The files cannot tell that for a mixture of experts, or where weights are packed.
    """
    from safetensors import safe_open

    from idpr.models.download import local_copy

    folder = local_copy(model)
    if folder is None:
        return None
    sizes = {}
    for path in folder.glob("model*.safetensors"):  # another name may be a second copy
        with safe_open(path, framework="numpy") as weights:
            for name in weights.keys():  # noqa: SIM118 (it is no dict)
                sizes[name] = math.prod(weights.get_slice(name).get_shape())
    has_experts = any("expert" in name or "moe" in name for name in sizes)
    if not sizes or has_experts or _is_quantised(folder):
        return None
    return sum(sizes.values())


@lru_cache  # a service is asked for its header again and again
def _size(stage: Fingerprint) -> int | None:
    return parameter_count(stage.model)


def _is_quantised(folder: Path) -> bool:
    return "quantization_config" in json.loads((folder / "config.json").read_bytes())
