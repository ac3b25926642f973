"""One row of a user's file, whatever the format."""

import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from idpr.errors import BadInput

MAX_ROW_CHARS = 8_000_000


class BadRow(BadInput):
    """A fault of one row, which leaves the others readable."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(f"{place}: {cause}")
        self.place = place
        self.cause = cause


@dataclass(frozen=True, slots=True)
class Row:
    """Cells by `column_key`, and the row's place for messages."""

    place: str
    cells: dict[str, object]
    separator: str | None = None  # of a spreadsheet's cells, whose numbers may be formatted

    def fault(self, cause: str) -> BadRow:
        return BadRow(self.place, cause)

    def column(self, named: str | None, usual: tuple[str, ...]) -> str | None:
        """Find the column that the user named or, failing a name, the first usual one."""
        for key in usual if named is None else (column_key(named),):
            if key in self.cells:
                return key
        return None

    def filled(self, usual: tuple[str, ...]) -> str | None:
        """Find the first of these columns whose cell is not empty."""
        for key in usual:
            if key in self.cells and not is_empty(self.cells[key]):
                return key
        return None

    def among(self, usual: tuple[str, ...]) -> list[str]:
        """Give those of these columns that the row has, in their order."""
        return [key for key in usual if key in self.cells]

    def missing(self, role: str, named: str | None) -> BadInput:
        # In a file without a header, a long "name" is the first question, which is private.
        shown = (repr(key) if len(key) <= 20 else "…" for key in list(self.cells)[:12])
        names = ", ".join(shown) or "none"
        wanted = f"no {role} column" if named is None else f"no column {named[:60]!r}"
        advice = f"Call one {role!r}, or name it with --{role}-column."
        if self.separator and named is None:
            advice += " If the header is missing, add one above the first row."
        return self.fault(f"there is {wanted} (its columns: {names}). {advice}")

    def text(self, column: str | None) -> str | None:
        """Return a cell as text, or None when it is empty."""
        return None if column is None else self.as_text(self.cells[column], column)

    def as_text(self, value: object, column: str) -> str | None:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int | float | Decimal):
            return _numeral(value)
        if value is None:
            return None
        if not isinstance(value, str):
            raise self.fault(f"{column!r} must be text or a number, not a {type(value).__name__}.")
        text = self.verbatim(value, column)
        return text.replace("\r\n", "\n").replace("\xa0", " ").strip() or None

    def verbatim(self, text: str, column: str) -> str:
        """Return text as it is, unless it could not be stored."""
        if "\0" in text:
            raise self.fault(f"{column!r} holds a NUL character. Remove it.")
        if _NOT_TEXT.search(text):
            raise self.fault(f"{column!r} is not UTF-8 text. Save the file as UTF-8.")
        return text

    def parsed(self, column: str | None) -> Any:
        """Return a cell as plain JSON data, also where a table holds it as JSON text."""
        if column not in self.cells or is_empty(self.cells[column]):
            return None
        try:
            value = plain(self.cells[column])
            self.verbatim(json.dumps(value, ensure_ascii=False), column)
        except (RecursionError, TypeError, ValueError):
            raise self.fault(f"{column!r} is nested too deeply, or is not JSON data.") from None
        return value


def is_empty(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell in ([], {}) or (isinstance(cell, float) and math.isnan(cell))


def plain(cell: object) -> Any:
    """Parse a list or an object that is held as JSON text, and make exact numbers plain ones."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            return cell
    return _without_decimals(cell)


def _without_decimals(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, list):
        return [_without_decimals(each) for each in value]
    if isinstance(value, dict):
        return {name: _without_decimals(each) for name, each in value.items()}
    return value


_NOT_TEXT = re.compile("[\ud800-\udfff]")


@lru_cache(maxsize=256)
def column_key(name: str) -> str:
    """Make "Final Answer", "finalAnswer" and "final_answer" one name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return "_".join(re.findall(r"[^\W_]+", words)) or name.strip()


def record_row(place: str, record: object) -> Row:
    """Make a row of a JSON or Parquet record; a nested field is also the column `outer.inner`."""
    if not isinstance(record, dict):
        raise BadInput(f"{place}: a row must be an object with named fields.")
    cells: dict[str, object] = {}
    for name, value in record.items():
        key = column_key(name)
        if key in cells and cells[key] != value:
            raise BadInput(f"{place}: two fields are called {key[:30]!r}. Rename one.")
        cells[key] = value
    for name, value in record.items():
        if isinstance(value, dict):
            for inner, cell in value.items():
                cells.setdefault(column_key(f"{name}.{inner}"), cell)
    return Row(place, cells)


def _numeral(number: int | float | Decimal) -> str | None:
    if isinstance(number, float) and math.isnan(number):
        return None
    exact = Decimal(str(number))
    if not exact.is_finite() or abs(exact.adjusted()) > 100:
        return str(exact)
    digits = f"{exact:f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits
