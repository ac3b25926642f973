"""A controller on disk: `controller.json`, and the tensor files that it names by checksum."""

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from idpr.errors import BadInput, StorageError
from idpr.policy.controller import Controller
from idpr.policy.evidence import TERMS
from idpr.policy.model import Model
from idpr.policy.novelty import VOCABULARY
from idpr.storage.format_1 import upgrade_controller
from idpr.storage.formats import Versioned, check_format, format_of
from idpr.storage.manifests import checksum, copy_folder, read_tensors, write_folder
from idpr.storage.tensor_json import TensorRecord, Tensors

T = TypeVar("T")

FORMAT = 2
MANIFEST = "controller.json"
PREVIOUS = "previous"  # the folder, inside a controller's, of the one that it replaced
TENSOR_FILES = ("weights", "study")
# What a file that is not a controller's can raise on its way to being one.
DAMAGE = (msgspec.MsgspecError, SafetensorError, ValueError, LookupError, TypeError, RecursionError)


@dataclass(frozen=True, slots=True)
class _Manifest(Versioned):
    weights: str  # the checksum of weights-*.safetensors
    study: str | None  # likewise, of the fit's held-out results
    controller: dict[str, Any]
    seal: str | None = None  # the checksum of all that the certificate is about


def save_controller(folder: Path, controller: Controller, results: object = None) -> None:
    """The results are what `report` and a change of operating point need; no gateway reads them."""
    stored = TensorRecord.of(controller)
    weights = safetensors.numpy.save(stored.tensors)
    study = None if results is None else TensorRecord.of(results).packed()
    sums = checksum(weights), checksum(study) if study else None
    manifest = _Manifest(FORMAT, *sums, stored.record)
    manifest = replace(manifest, seal=_seal(manifest))
    # Fitting the same again must not push the one before it out.
    with nullcontext() if _holds(folder, manifest) else _keeping_the_last(folder):
        write_folder(folder / MANIFEST, manifest, {"weights": weights, "study": study})


def roll_back(folder: Path) -> Controller:
    """Swap a controller with the one that it replaced."""
    if not (folder / PREVIOUS / MANIFEST).exists():
        raise BadInput(f"{folder} keeps no earlier controller: `idpr fit` has replaced none there.")
    controller = load_controller(folder / PREVIOUS)
    with _keeping_the_last(folder):
        copy_folder(folder / PREVIOUS / MANIFEST, folder, TENSOR_FILES)
    return controller


def load_controller(folder: Path) -> Controller:
    """Read a controller, and refuse one that could not decide every request."""
    manifest = _manifest(folder)
    try:
        stored = TensorRecord(manifest.controller, _tensors(folder, "weights", manifest.weights))
    except BadInput:
        if _manifest(folder).weights == manifest.weights:
            raise
        return load_controller(folder)  # it was replaced between the two reads
    with _reporting_damage(folder):
        is_edited = manifest.format > 1 and manifest.seal != _seal(manifest)
        if manifest.format == 1:
            upgrade_controller(stored)
        controller = stored.as_type(Controller)
        _check(controller)
    if is_edited and controller.certificate:
        summary = "Uncertified: the controller has been edited since `idpr fit` wrote it."
        return replace(controller, certificate=None, summary=summary)
    return controller


def fitted_task(folder: Path) -> str | None:
    """Name a controller's task without loading it; None if the folder does not say."""
    try:
        task = _manifest(folder).controller["policy"]["task"]
    except (BadInput, *DAMAGE):
        return None
    return task if isinstance(task, str) else None


def load_stored_fit(folder: Path, kind: type[T], upgrade: Callable[[TensorRecord], None]) -> T:
    manifest = _manifest(folder)
    if manifest.study is None:
        raise BadInput(f"{folder} holds no held-out results. `idpr fit` writes them.")
    tensors = _tensors(folder, "study", manifest.study)
    with _reporting_damage(folder):
        stored = TensorRecord.among(tensors)
        if manifest.format == 1:
            upgrade(stored)
        return stored.as_type(kind)


def _seal(manifest: _Manifest) -> str:
    parts = ("policy", "certificate", "fingerprints", "versions")
    sealed = [manifest.weights, *(manifest.controller.get(part) for part in parts)]
    return checksum(msgspec.json.encode(sealed, order="deterministic"))


def _holds(folder: Path, manifest: _Manifest) -> bool:
    try:
        return _manifest(folder) == manifest
    except BadInput:
        return False


@contextmanager
def _keeping_the_last(folder: Path) -> Iterator[None]:
    """Make the folder's controller the previous one, once the block has replaced it."""
    if not (folder / MANIFEST).exists():
        yield
        return
    waiting = folder / f".{PREVIOUS}"
    try:
        copy_folder(folder / MANIFEST, waiting, TENSOR_FILES)
        yield
        shutil.rmtree(folder / PREVIOUS, ignore_errors=True)
        waiting.rename(folder / PREVIOUS)
    except OSError as error:
        raise StorageError(f"The controller in {folder} cannot be kept: {error}.") from error


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, OSError) as error:
        raise BadInput(
            f"The controller in {folder} is damaged: {str(error)[:200]}. Fit or copy it again."
        ) from None


def _manifest(folder: Path) -> _Manifest:
    with _reporting_damage(folder):
        try:
            text = (folder / MANIFEST).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            raise BadInput(
                f"{folder} is not a controller: it has no {MANIFEST}. `idpr fit` makes one."
            ) from None
        except PermissionError:
            raise BadInput(
                f"{folder} cannot be read: a controller's files are for their owner only, so give "
                "them to the user that runs idpr."
            ) from None
        check_format(folder, "controller", format_of(text), FORMAT)
        return msgspec.json.decode(text, type=_Manifest)


def _tensors(folder: Path, kind: str, expected: str) -> Tensors:
    with _reporting_damage(folder):
        tensors = safetensors.numpy.load(read_tensors(folder, kind, expected))
        if not all(np.isfinite(each).all() for each in tensors.values()):
            raise ValueError(f"its {kind} file holds numbers that are not finite")
        return tensors


def _check(controller: Controller) -> None:
    policy = controller.policy
    if len(policy.gates) not in (0, len(controller.fingerprints) - 1):
        raise ValueError("there is not one gate for each draft stage")
    novelty = policy.novelty
    if novelty:
        for counts in (novelty.stories, novelty.settings):
            if counts.shape != (VOCABULARY,) or counts.dtype != np.uint8:
                raise ValueError("the vocabulary has the wrong size")
    for scorer in (gate.scorer for gate in policy.gates):
        if (scorer.model is None) != (scorer.kind == "confidence"):
            raise ValueError("a scorer is not of its kind")
        text = scorer.encoder.encode("") if scorer.encoder else np.zeros(TERMS)
        heads = 4 if scorer.kind in ("linear", "forest") else 3
        if scorer.forest and not (scorer.model and scorer.forest.fits(len(scorer.model.features))):
            raise ValueError("a forest has nodes that lead nowhere")
        for model, count in ((scorer.model, heads), (scorer.chance_model, 4)):
            if model:
                _run(model, count, text @ model.weights["words"])
    if policy.stop:
        _run(policy.stop.model, 2)
    choice = policy.choice
    if choice:
        for model in filter(None, (choice.after_stop, choice.after_repair, choice.after_finish)):
            _run(model, 1)


def _run(model: Model, heads: int, text: Any = 0.0) -> None:
    output = model(model.row({}), text)
    if output.shape != (heads,) or not math.isfinite(output.sum()):
        raise ValueError("a model has the wrong heads")
