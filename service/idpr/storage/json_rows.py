"""Stream the rows of JSON Lines, of a JSON array, or of an object that holds such an array."""

import json
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import chain
from typing import TextIO

from idpr.errors import BadInput, TooLarge
from idpr.storage.rows import MAX_ROW_CHARS, Row, column_key, record_row

CHUNK_CHARS = 1 << 16
HOLDERS = ("problems", "questions", "data", "rows", "records", "examples", "items")

_SPACE = re.compile(r"[\s\ufeff]*")  # joined files carry a byte-order mark each
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal)


def json_rows(file: TextIO, name: str, known: Collection[str]) -> Iterator[Row]:
    scanner = _Scanner(file, name)
    if scanner.peek() == "{":
        yield from _first_object(scanner, known)
    while mark := scanner.peek():
        records = scanner.items() if mark == "[" else [(scanner.place(), scanner.value())]
        for place, record in records:
            yield record_row(place, record)


def _first_object(scanner: "_Scanner", known: Collection[str]) -> Iterator[Row]:
    """Walk it a field at a time, since it is either the first row or the holder of them all."""
    start, holder = scanner.place(), None
    fields: dict[str, object] = {}
    for _ in scanner.members("{", "}"):
        if not isinstance(key := scanner.value(), str):
            raise scanner.invalid("a field's name must be in double quotes")
        scanner.take(":")
        if scanner.peek() != "[" or column_key(key) in known:
            fields[key] = scanner.value()
            continue
        items = scanner.items()
        first = next(items, None)
        record = first[1] if first else None
        has_columns = isinstance(record, dict) and any(column_key(n) in known for n in record)
        in_a_row = any(column_key(field) in known for field in fields) and scanner.place() == start
        if key.lower() not in HOLDERS and (in_a_row or not has_columns):
            fields[key] = []  # no column that anyone asked for
            for _ in items:
                pass
        elif holder is not None:
            raise BadInput(
                f"{scanner.place()}: both {holder[:30]!r} and {key[:30]!r} hold rows. "
                "Save each in its own file."
            )
        else:
            holder = key
            for place, record in chain([first] if first else [], items):
                yield record_row(place, record)
    if holder is None:
        yield record_row(start, fields)


class _Scanner:
    """A window on a JSON text that decodes one value at a time and knows its line."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._window, self._at, self._line = "", 0, 1

    def place(self) -> str:
        return f"{self._name}, line {self._line}"

    def invalid(self, cause: str) -> BadInput:
        return BadInput(f"{self.place()}: this is not valid JSON ({cause}).")

    def peek(self) -> str:
        """Skip white space, and return the next character or, at the end, nothing."""
        while True:
            if space := _SPACE.match(self._window, self._at):
                self._advance(space.end())
            if self._at < len(self._window) or not self._widen():
                return self._window[self._at : self._at + 1]

    def take(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise self.invalid(f"expecting {mark!r}" if found else "the file ends too soon")
        self._advance(self._at + 1)

    def value(self) -> object:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                # No token spans lines, so more text cannot mend a fault before a line's end.
                if self._window.find("\n", error.pos) >= 0 or not self._widen():
                    raise self.invalid(error.msg.removesuffix(" at").lower()) from None
            except (RecursionError, ArithmeticError):
                raise self.invalid("it is nested too deeply, or a number is too large") from None
            else:
                may_go_on = isinstance(value, Decimal) and end > len(self._window) - 3
                if not (may_go_on and self._widen()):
                    self._advance(end)
                    return value

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each member of an array or object, for the caller to read it."""
        self.take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self.take(",")
        self.take(closing)

    def items(self) -> Iterator[tuple[str, object]]:
        for number, _ in enumerate(self.members("[", "]"), 1):
            yield f"{self.place()} (row {number})", self.value()

    def _advance(self, to: int) -> None:
        self._line += self._window.count("\n", self._at, to)
        self._at = to

    def _widen(self) -> bool:
        held = len(self._window) - self._at
        if held > MAX_ROW_CHARS:
            raise TooLarge(f"{self.place()}: a row is over {MAX_ROW_CHARS:,} characters.")
        if more := self._file.read(max(CHUNK_CHARS, held)):
            self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)
