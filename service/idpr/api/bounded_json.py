"""Refuse JSON that would take long to read, before any of it is read."""

import re

import numpy as np

from idpr.errors import BadInput, TooLarge

MAX_VALUES = 200_000  # in all lists and objects together
MAX_DEPTH = 200

_ESCAPED_MARK = re.compile(rb'\\[\\"]')
_NOT_MARKS = bytes(set(range(256)) - set(b'[]{},"'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes, 1 and -1


def check_shape(body: bytes) -> None:
    """Count a body's values and nesting; what is not JSON is left for the parser to refuse."""
    if len(body) <= MAX_DEPTH:
        return
    marks = _ESCAPED_MARK.sub(b"", body).translate(None, _NOT_MARKS)
    most_quotes = 4 * MAX_VALUES  # a key and a string for each value
    pieces = marks.split(b'"', most_quotes + 1)
    structure = b"".join(pieces[::2])
    brackets = structure.translate(_STEPS, b",")
    # A list or an object has one value more than it has commas.
    values = structure.count(b",") + len(brackets) // 2
    if len(pieces) > most_quotes + 1 or values > MAX_VALUES:
        raise TooLarge(f"The body has more JSON values than the limit of {MAX_VALUES:,}.")
    if len(brackets) > MAX_DEPTH and np.frombuffer(brackets, np.int8).cumsum().max() > MAX_DEPTH:
        raise BadInput(f"The body is nested deeper than the limit of {MAX_DEPTH} levels.")
