"""The one way in which a transformers model is loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AttentionInterface
from transformers.utils import logging

from idpr.errors import IdprError, WorkerError
from idpr.models.attention import packed_attention
from idpr.models.download import fetch


@contextmanager
def model_folder(name: str) -> Iterator[Path]:
    """Give a model's files to a block that loads them, and put its failure in one sentence."""
    try:
        yield fetch(name)
    except IdprError:
        raise
    except Exception as error:  # transformers has no exception tree of its own
        cause = str(error).strip().partition("\n")[0]
        raise WorkerError(f"The model {name} cannot be loaded: {cause}") from error


def load_network(kind: Any, folder: Path, dtype: str, packed: bool) -> Any:
    """Load weights with the auto class `kind`; a `packed` network is called with a batch."""
    AttentionInterface.register("packed", packed_attention)
    with without_bars():
        network = kind.from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            attn_implementation="packed" if packed else None,
        )
    network.config.use_cache = False
    return network.eval()


@contextmanager
def without_bars() -> Iterator[None]:
    """Keep the bar that transformers shows as it loads out of the log, but not later downloads'."""
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]
