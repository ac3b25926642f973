"""Stream the rows of a user's file or of a data set, in flat memory."""

import gzip
import io
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from idpr.errors import BadInput
from idpr.storage import hub
from idpr.storage.csv_rows import csv_rows
from idpr.storage.json_rows import json_rows
from idpr.storage.rows import Row, record_row

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
CSV_SUFFIXES = (".csv", ".tsv")
SUFFIXES = (*JSON_SUFFIXES, *CSV_SUFFIXES, ".parquet", ".txt", ".gz", ".xlsx")
PARQUET_BATCH = 64

_REFUSED = {
    (b"PK\3\4", b"\xd0\xcf\x11\xe0"): "is a workbook or an archive. Save its table as CSV (UTF-8)",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8",
}


def source_rows(source: str, known: Collection[str]) -> Iterator[Row]:
    """Read a path or, when it cannot be meant as one, a Hugging Face data set's name."""
    if not is_dataset(source):
        yield from file_rows(Path(source).expanduser(), source, known)
        return
    for path, name in hub.dataset_files(source):
        yield from file_rows(path, name, known)


def is_dataset(source: str) -> bool:
    path = Path(source)
    named = len(source) < 200 and hub.NAME.fullmatch(source) is not None
    return named and path.suffix.lower() not in SUFFIXES and not path.exists()


def stem(name: str) -> str:
    """Return a file's name without its folders and format suffixes."""
    path = PurePath(name.replace("\\", "/"))
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path.name


def file_rows(path: Path, name: str, known: Collection[str]) -> Iterator[Row]:
    """Read a file, called `name` in messages; `known` column keys show where its table starts."""
    empty = True
    try:
        with path.open("rb") as file:
            for row in _rows(file, name, known):
                if any(cell is not None for cell in row.cells.values()):
                    empty = False
                    yield row
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"{name} cannot be read: {cause}.") from None
    if empty:
        raise BadInput(f"{name} holds no rows. A table needs a header and a row below it.")


def _rows(file: io.BufferedReader, name: str, known: Collection[str]) -> Iterator[Row]:
    if file.peek().startswith(b"PAR1"):
        yield from _parquet_rows(file, name)
        return
    stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
    start = stream.peek(4096)
    for marks, cause in _REFUSED.items():
        if start.startswith(marks):
            raise BadInput(f"{name} {cause}.")
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    is_json = suffix in JSON_SUFFIXES or (
        suffix not in CSV_SUFFIXES and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    )
    # A byte that is not UTF-8 is kept, to be reported with its line if its cell is used.
    with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape") as text:
        yield from (json_rows if is_json else csv_rows)(text, name, known)


def _parquet_rows(file: BinaryIO, name: str) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        batches = table.iter_batches(PARQUET_BATCH, use_threads=False)
        records = (record for batch in batches for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            yield record_row(f"{name}, row {number}", record)
    except (pyarrow.ArrowException, ValueError) as error:
        raise BadInput(f"{name} is not a whole Parquet file: {error}") from None
