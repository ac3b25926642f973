"""Stream the rows of JSON Lines, of a JSON array, or of an object that holds such an array."""

import json
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import chain, count, islice
from typing import Any, TextIO

import ijson

from idpr.errors import BadInput, TooLarge
from idpr.storage.rows import MAX_ROW_CHARS, Row, column_key, record_row

CHUNK_CHARS = 1 << 14
FIRST_LINE_CHARS = 1 << 18  # a longer one may be the whole file, and is streamed
ROW_HOLDERS = ("problems", "questions", "rows", "records")
HOLDERS = (*ROW_HOLDERS, "data", "examples", "items")  # the last may be a field of one row too

_DECODER = json.JSONDecoder(parse_float=Decimal)
_BLANK = "\ufeff \t\r\n"  # joined files carry a byte-order mark each

Event = tuple[str, Any]


def json_rows(file: TextIO, name: str, known: Collection[str]) -> Iterator[Row]:
    """Decode line by line, which is fast, up to a line that is not one whole row."""
    is_first = True
    for number in count(1):
        line = file.readline(FIRST_LINE_CHARS if is_first else MAX_ROW_CHARS)
        if not line:
            return
        if not line.strip(_BLANK):
            continue
        try:
            record = _DECODER.decode(line.strip(_BLANK))
        except (ValueError, RecursionError, ArithmeticError):
            record = None
        if not isinstance(record, dict) or (is_first and _is_holder(record, known)):
            yield from _Document(line, file, name, number).rows(known if is_first else None)
            return
        yield record_row(f"{name}, line {number}", record)
        is_first = False


def _is_holder(record: dict[str, Any], known: Collection[str]) -> bool:
    lists = {key: value for key, value in record.items() if isinstance(value, list)}
    is_row = any(column_key(key) in known for key in record if key.lower() not in HOLDERS)
    return any(_holds_rows(key, value[:1], is_row, known) for key, value in lists.items())


def _holds_rows(key: str, first: list[Any], in_a_row: bool, known: Collection[str]) -> bool:
    """Tell an array of rows from a cell, by its name and its first item, if it has one."""
    has_columns = any(
        column_key(column) in known for item in first if isinstance(item, dict) for column in item
    )
    if key.lower() in ROW_HOLDERS and (has_columns or not in_a_row):
        return True
    if in_a_row or column_key(key) in known:
        return False
    return has_columns or key.lower() in HOLDERS


class _Document:
    """The rest of a file as a stream of JSON events, read a row at a time."""

    def __init__(self, start: str, file: TextIO, name: str, line: int) -> None:
        self._name = name
        self._line = self._row_line = line
        self._row_chars = 0
        pieces = (start[at : at + CHUNK_CHARS] for at in range(0, len(start), CHUNK_CHARS))
        self._events = self._parse(chain(pieces, iter(lambda: file.readline(CHUNK_CHARS), "")))

    def rows(self, known: Collection[str] | None) -> Iterator[Row]:
        """Only the file's first value, for which `known` is given, may be an object of rows."""
        try:
            for event in self._events:
                place = self._begin_row()
                if event[0] == "start_array":
                    yield from (record_row(*item) for item in self._items())
                elif event[0] == "start_map" and known is not None:
                    yield from self._first_object(place, known)
                else:
                    yield record_row(place, self._value(event))
                known, self._row_line = None, 0
        except (RecursionError, ArithmeticError):
            raise self._invalid("it is nested too deeply, or a number is too large") from None

    def _first_object(self, place: str, known: Collection[str]) -> Iterator[Row]:
        """Walk it a field at a time, since it is either the first row or the holder of them all."""
        first_line, holder = self._line, None
        fields: dict[str, object] = {}
        for _, key in self._until("end_map"):
            event = next(self._events)
            if event[0] != "start_array":
                fields[key] = self._value(event)
                continue
            in_a_row = self._line == first_line and any(column_key(n) in known for n in fields)
            items = self._items()
            first = list(islice(items, 1))
            if not _holds_rows(key, [value for _, value in first], in_a_row, known):
                fields[key] = [value for _, value in chain(first, items)]
                continue
            if holder is not None:
                raise BadInput(
                    f"{self._name}, line {self._line}: both {holder[:30]!r} and {key[:30]!r} "
                    "hold rows. Save each in its own file."
                )
            holder = key
            yield from (record_row(*item) for item in chain(first, items))
        if holder is None:
            yield record_row(place, fields)

    def _items(self) -> Iterator[tuple[str, object]]:
        for number, event in enumerate(self._until("end_array"), 1):
            yield f"{self._begin_row()} (row {number})", self._value(event)
            self._row_line = 0

    def _value(self, event: Event) -> object:
        if event[0] == "start_map":
            return {key: self._value(next(self._events)) for _, key in self._until("end_map")}
        if event[0] == "start_array":
            return [self._value(item) for item in self._until("end_array")]
        return event[1]

    def _until(self, end: str) -> Iterator[Event]:
        return iter(self._events.__next__, (end, None))

    def _begin_row(self) -> str:
        self._row_line, self._row_chars = self._line, 0
        return f"{self._name}, line {self._line}"

    def _parse(self, pieces: Iterator[str]) -> Iterator[Event]:
        """Feed the parser at most a line at a time, so that each event has its line."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        starts_line = True
        try:
            for piece in pieces:
                self._row_chars += len(piece)
                if self._row_chars > MAX_ROW_CHARS:
                    raise TooLarge(f"{self._place}: a row is over {MAX_ROW_CHARS:,} characters.")
                if starts_line and piece.startswith("\ufeff"):
                    piece = " " + piece[1:]
                parser.send(piece.encode(errors="surrogateescape"))
                yield from events
                events.clear()
                starts_line = piece.endswith("\n")
                self._line += starts_line
            parser.close()
            yield from events
        except (ijson.JSONError, ValueError) as error:
            yield from events
            raise self._invalid(_cause(error)) from None

    @property
    def _place(self) -> str:
        return f"{self._name}, line {self._row_line or self._line}"

    def _invalid(self, cause: str) -> BadInput:
        return BadInput(f"{self._place}: this is not valid JSON ({cause}).")


def _cause(error: Exception) -> str:
    """Give the parser's reason without the text that it quotes, which may be private."""
    reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
    cause = str(reason).partition("\n")[0].partition(" error: ")[2].rstrip(".")
    plainer = {
        "premature EOF": "the file ends too soon",
        "invalid char in json text": "a value is not quoted text, a number, true, false or null",
        "invalid bytes in UTF8 string": "it is not UTF-8 text",
    }
    return plainer.get(cause, cause or "it holds text that is not UTF-8, or too large a number")
