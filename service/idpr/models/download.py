"""Where a model's files come from."""

import hashlib
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

from idpr.errors import WorkerError
from idpr.models.tuning_record import read_tuning

# No pickled weights, and none of the ONNX copies that sit beside them.
FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]
SAMPLES, SAMPLE_BYTES = 1024, 4096  # of each file of weights in a folder


def fetch(name: str) -> Path:
    """Return a model's folder, downloading it with a progress bar the first time."""
    if Path(name).is_dir():
        return Path(name)
    try:
        return _cached(name) or Path(snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = str(error).strip().partition("\n")[0]
        raise WorkerError(f"The model {name} cannot be downloaded: {cause}") from error


def local_copy(name: str) -> Path | None:
    """Return the folder of any model's name, if this machine has one."""
    try:
        return Path(name) if Path(name).is_dir() else _cached(name)
    except (HFValidationError, OSError, ValueError):  # a server may call its model anything
        return None


def hub_commit(folder: Path) -> str | None:
    """Give the commit of a folder in the hub's cache, and None for any other."""
    return folder.name if folder.match("models--*/snapshots/*") else None


def revision(folder: Path) -> str:
    """Name a model's weights: by the hub's commit, or by each file's size and some of its bytes."""
    if commit := hub_commit(folder):
        return commit
    digest = hashlib.sha256()
    if tuning := read_tuning(folder):  # a short tuning may change no byte that is sampled
        digest.update(tuning.id.encode())
    for path in sorted(folder.glob("*.safetensors")):
        size = path.stat().st_size
        digest.update(str(size).encode())
        with path.open("rb") as weights:
            for start in range(0, size, max(size // SAMPLES, SAMPLE_BYTES)):
                weights.seek(start)
                digest.update(weights.read(SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def _cached(name: str) -> Path | None:
    """Find a whole copy without asking the network, which may be slow or absent."""
    try:
        folder = Path(snapshot_download(name, allow_patterns=FILES, local_files_only=True))
    except LocalEntryNotFoundError:
        return None
    return folder if any(folder.glob("*.safetensors")) else None
