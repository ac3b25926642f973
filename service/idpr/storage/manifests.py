"""A folder with a JSON manifest, and the tensor files that it names by checksum."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from idpr.storage.files import atomic_file

DIGITS = 12  # of the checksum, in a file's name


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_folder(path: Path, manifest: object, tensors: Mapping[str, bytes | None]) -> None:
    """Replace the manifest at `path` last, so that a reader finds the old whole or the new one."""
    kept = set()
    for kind, data in tensors.items():
        if data is not None:
            kept.add(current := _path(path.parent, kind, checksum(data)))
            with atomic_file(current) as file:
                file.write(data)
    with atomic_file(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n")
    for kind in tensors:
        for old in {*path.parent.glob(f"{kind}-{'[0-9a-f]' * DIGITS}.safetensors")} - kept:
            with suppress(OSError):
                old.unlink()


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
