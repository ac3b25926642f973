"""A hub model's 8-bit weights on disk, as making them takes most of a start."""

import logging
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from idpr.errors import StorageError
from idpr.files import atomic_file
from idpr.models.download import hub_commit

log = logging.getLogger(__name__)

Weights = tuple[Tensor, Tensor]  # 8-bit integers, and a scale for each row


class Int8Files:
    """A file for each layer, so that neither writing nor reading holds a second whole model."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writable = True

    @classmethod
    def of(cls, model_folder: Path) -> "Int8Files | None":
        """A user's own folder has none, as its weights may change under the same name."""
        commit = hub_commit(model_folder)
        if commit is None:
            return None
        return cls(Path(constants.HF_ASSETS_CACHE) / "idpr" / model_folder.parents[1].name / commit)

    def load_or_make(self, name: str, make: Callable[[], Weights]) -> Weights:
        path = self._folder / f"{name}.safetensors"
        try:
            stored = load_file(path)
        except (OSError, SafetensorError):
            weights = make()
            self._save(path, weights)
            return weights
        return stored["integers"], stored["scales"].clone()  # a view would keep the file mapped

    def _save(self, path: Path, weights: Weights) -> None:
        if not self._writable:
            return
        integers, scales = weights
        try:
            with atomic_file(path) as file:
                file.write(save({"integers": integers, "scales": scales}))
        except StorageError as error:
            self._writable = False
            log.warning("%s The next start will be as slow as this one.", error)
