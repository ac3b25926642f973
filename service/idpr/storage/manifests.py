"""A folder with a JSON manifest, and the tensor files that it names by checksum."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from idpr.files import atomic_file

DIGITS = 12  # of the checksum, in a file's name


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_folder(path: Path, manifest: object, tensors: Mapping[str, bytes | None]) -> None:
    """Write a manifest at `path`, with a tensor file of each kind beside it."""
    files = {
        _path(path.parent, kind, checksum(data)).name: data
        for kind, data in tensors.items()
        if data is not None
    }
    text = msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"
    _replace(path, text, files, tensors)


def copy_folder(path: Path, folder: Path, kinds: Collection[str]) -> None:
    """Copy the manifest at `path` and its tensor files as they are, whatever their format."""
    files = {each.name: each.read_bytes() for each in _tensor_files(path.parent, kinds)}
    _replace(folder / path.name, path.read_bytes(), files, kinds)


def read_tensors(folder: Path, kind: str, expected: str) -> bytes:
    """Raises `ValueError` with the cause, for the caller to say what is damaged."""
    path = _path(folder, kind, expected)
    try:
        data = path.read_bytes()
    except OSError:
        raise ValueError(f"{path.name} cannot be read") from None
    if checksum(data) != expected:
        raise ValueError(f"{path.name} does not match its checksum")
    return data


def _path(folder: Path, kind: str, checksum: str) -> Path:
    return folder / f"{kind}-{checksum[:DIGITS]}.safetensors"


def _replace(path: Path, text: bytes, files: Mapping[str, bytes], kinds: Collection[str]) -> None:
    """Replace the manifest last, so that a reader finds the old whole or the new one.

    Only their owner can read the files, as they are learned from users' requests.
    """
    for name, data in (*files.items(), (path.name, text)):
        with atomic_file(path.parent / name, private=True) as file:
            file.write(data)
    for old in _tensor_files(path.parent, kinds):
        if old.name not in files:
            with suppress(OSError):
                old.unlink()


def _tensor_files(folder: Path, kinds: Collection[str]) -> list[Path]:
    digits = "[0-9a-f]" * DIGITS
    return [each for kind in kinds for each in folder.glob(f"{kind}-{digits}.safetensors")]
