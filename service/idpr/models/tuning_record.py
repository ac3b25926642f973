"""What the folder of a tuned model says of itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from idpr.errors import BadInput

TUNING = "idpr-tuning.json"  # written last, so it marks a finished tuning
ADAPTER = "adapter"  # at the top, transformers would load it in place of the merged weights

Method = Literal["sft", "grpo"]


@dataclass(frozen=True, slots=True, kw_only=True)
class TuningRecord:
    id: str  # random, so that no two tunings share it
    plan: str  # a digest of what was asked for, by which the same command is known again
    methods: tuple[Method, ...]  # of all rounds, in order
    base: str  # the model that the adapter is for
    base_revision: str


def read_tuning(model: str | Path) -> TuningRecord | None:
    """Give the record of a model that is a tuned folder on this machine."""
    path = Path(model, TUNING)
    try:
        return msgspec.json.decode(path.read_bytes(), type=TuningRecord)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} cannot be read: {error}.") from None
    except (OSError, ValueError):  # a model's name need not be a possible path
        return None
