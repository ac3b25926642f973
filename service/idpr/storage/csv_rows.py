"""Stream the rows of a table as a spreadsheet saves it."""

import csv
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import TextIO

from idpr.errors import BadInput, TooLarge
from idpr.storage.rows import MAX_ROW_CHARS, Row, column_key

SEPARATORS = ",;\t|"
HEADER_LINES = 20  # how far down the header may be
HEADER_CHARS = 20_000


def csv_rows(file: TextIO, name: str, known: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    lines = _lines(file, name)
    top = list(islice(lines, HEADER_LINES))
    skipped, separator = _find_header(top, known, "\t" if ".tsv" in name.lower() else ",")
    records = _records(chain(top[skipped:], lines), separator, name, skipped)
    place, names = next(records, (name, []))
    header = [column_key(cell) for cell in names]
    twice = [key for key in known if header.count(key) > 1]
    if twice:
        raise BadInput(f"{place}: two columns are called {twice[0]!r}. Rename one.")
    width = max((at for at, key in enumerate(header, 1) if key), default=0)
    # An unnamed first column is an index; any other may be one that the user wants.
    keys = [key or (f"column_{at + 1}" if at else "index") for at, key in enumerate(header[:width])]
    for place, cells in records:
        if [cell.lstrip("\ufeff") for cell in cells] == names:  # files that were joined
            continue
        if len(cells) < width or any(map(str.strip, cells[width:])):
            if not any(key in known for key in header):
                raise BadInput(
                    f"{name}: the header is missing, or names no column that is known. "
                    "Add a first line that names the columns."
                )
            raise BadInput(
                f"{place}: the row has {len(cells)} cells and the header names {width}. Give every "
                f"column a name, and quote each cell that holds {separator!r} or a line break."
            )
        named = {
            key: cell
            for key, title, cell in zip(keys, header, cells, strict=False)
            if title or cell.strip()
        }
        yield Row(place, dict(named), separator)


def _lines(file: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARS), ""), 1):
        if len(line) == MAX_ROW_CHARS:
            raise TooLarge(f"{name}, line {number}: a row is over {MAX_ROW_CHARS:,} characters.")
        yield line


def _find_header(top: list[str], known: Collection[str], usual: str) -> tuple[int, str]:
    """Choose the first line, and the separator, that give the most known column names."""

    def merit(choice: tuple[int, str]) -> tuple[int, ...]:
        at, separator = choice
        cells = next(
            csv.reader([top[at][:HEADER_CHARS]], delimiter=separator, skipinitialspace=True)
        )
        found = len({key for key in map(column_key, cells) if key in known})
        return found, found and len(cells) > 1, -at, len(cells)  # a title is a single cell

    choices = [(at, separator) for at in range(len(top)) for separator in usual + SEPARATORS]
    return max(choices, key=merit, default=(0, usual))


def _records(
    lines: Iterator[str], separator: str, name: str, skipped: int
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        place = f"{name}, line {skipped + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise BadInput(
                f"{place}: a quoted cell does not end properly ({error}). "
                "Close the quote, and double each quote inside the cell."
            ) from None
        if cells is None:
            return
        if any(map(str.strip, cells)):
            yield place, cells
