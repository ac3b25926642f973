"""An export on disk: `export.json`, and the tokenizer and graphs that it names by checksum."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from idpr.errors import BadInput
from idpr.exits.loading import EXPORT_MANIFEST
from idpr.exits.manifest import ClassifierManifest, FamiliarityScore
from idpr.files import atomic_file
from idpr.storage.formats import Versioned, check_format, format_of
from idpr.storage.manifests import DIGITS, checksum

FORMAT = 1
FILE_NAME = re.compile(rf"(stage\d+|tokenizer)-[0-9a-f]{{{DIGITS}}}\.(onnx|json)")


@dataclass(frozen=True, slots=True)
class Export:
    """All that it takes to classify; the manifest's guard was tested on these graphs."""

    classifier: ClassifierManifest
    familiarity: FamiliarityScore
    token_limit: int
    tokenizer: bytes
    graphs: tuple[bytes, ...]  # one for each checkpoint


@dataclass(frozen=True, slots=True)
class _Part:
    file: str
    sha256: str
    bytes: int


@dataclass(frozen=True, slots=True)
class _ExportFile(Versioned):
    tokenizer: _Part
    token_limit: int
    stages: tuple[_Part, ...]
    familiarity: FamiliarityScore
    classifier: ClassifierManifest


def write_export(folder: Path, export: Export) -> None:
    """Replace the manifest last, so that a reader finds the old export whole or the new one."""
    tokenizer = _write(folder, "tokenizer", "json", export.tokenizer)
    stages = tuple(
        _write(folder, f"stage{step}", "onnx", graph) for step, graph in enumerate(export.graphs)
    )
    contents = _ExportFile(
        FORMAT, tokenizer, export.token_limit, stages, export.familiarity, export.classifier
    )
    with atomic_file(folder / EXPORT_MANIFEST) as file:
        file.write(msgspec.json.format(msgspec.json.encode(contents), indent=1) + b"\n")
    named = {part.file for part in (tokenizer, *stages)}
    for path in folder.iterdir():
        if FILE_NAME.fullmatch(path.name) and path.name not in named:
            with suppress(OSError):
                path.unlink()


def read_export(folder: Path) -> Export:
    try:
        text = (folder / EXPORT_MANIFEST).read_bytes()
        check_format(folder, "export", format_of(text), FORMAT)
        contents = msgspec.json.decode(text, type=_ExportFile)
        tokenizer = _read(folder, contents.tokenizer)
        graphs = tuple(_read(folder, stage) for stage in contents.stages)
    except OSError as error:
        raise BadInput(
            f"{folder} is not a whole export: {error.filename}: {error.strerror}. "
            "`idpr exits export` makes one."
        ) from None
    except (ValueError, msgspec.DecodeError) as error:
        raise damaged(folder, error) from None
    return Export(
        contents.classifier, contents.familiarity, contents.token_limit, tokenizer, graphs
    )


def damaged(folder: Path, cause: Exception) -> BadInput:
    return BadInput(f"The export {folder} is damaged: {cause}. Export the classifier again.")


def _write(folder: Path, kind: str, suffix: str, data: bytes) -> _Part:
    sha256 = checksum(data)
    part = _Part(f"{kind}-{sha256[:DIGITS]}.{suffix}", sha256, len(data))
    with atomic_file(folder / part.file) as file:
        file.write(data)
    return part


def _read(folder: Path, part: _Part) -> bytes:
    if not FILE_NAME.fullmatch(part.file):
        raise ValueError(f"{part.file!r} is not the name of one of its files")
    data = (folder / part.file).read_bytes()
    if checksum(data) != part.sha256:
        raise ValueError(f"{part.file} does not match its checksum")
    return data
