"""Find JSON in a reply, and write it in one way."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

MAX_DEPTH = 64
LONGEST_LITERAL = 2000  # characters
MOST_TRIES = 16  # at reading a value from the middle of a text

_FENCE = re.compile(r"```json\s*|```\s*(?=[\[{])", re.IGNORECASE)
_ODD_ESCAPE = re.compile(r"\\[^\\'\"nrt]")  # of which Python would warn
_OPENING = re.compile(r"^[ \t]*\[|\{", re.MULTILINE)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _number(digits: str) -> float | int:
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


_DECODER = json.JSONDecoder(parse_constant=_refuse, strict=False)
_WHOLE_NUMBERS = json.JSONDecoder(parse_float=_number)
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def parse(text: str) -> Any:
    """Read JSON; anything else, or what is nested too deeply, is a ValueError."""
    text = text.strip()
    value, end = _value_at(text, 0)
    if end < len(text):
        raise ValueError("text after the value")
    return value


def find_json(text: str) -> Any:
    """Read a reply that is JSON, or the last value that is fenced or among its prose."""
    with suppress(ValueError):
        return parse(text)
    for fence in reversed(list(_FENCE.finditer(text))[-MOST_TRIES:]):
        with suppress(ValueError):
            value, end = _value_at(text, fence.end())
            if text[end:].lstrip()[:3] in ("```", ""):
                return value
    found, at = [], 0
    for _ in range(MOST_TRIES):
        if not (opening := _OPENING.search(text, at)):
            break
        start = opening.end() - 1
        try:
            value, at = _value_at(text, start)
            found.append(value)
        except ValueError:
            if text[start + 1 :].lstrip().startswith(('"', "{", "[")):
                raise  # broken JSON, of which no part is the answer
            at = start + 1
    if not found:
        raise ValueError("no JSON")
    return found[-1]


def literal(text: str) -> Any:
    """Read the value that a text spells in JSON or in Python, or else give the text."""
    with suppress(ValueError):
        return parse(text)
    if len(text) <= LONGEST_LITERAL and not _ODD_ESCAPE.search(text):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(json.dumps(ast.literal_eval(text.strip())))
    return text


def canonical(value: Any) -> str:
    """Write a value with sorted keys and no spaces, and with 2.0 as 2."""
    text = _CANONICAL.encode(_WHOLE_NUMBERS.decode(json.dumps(value)))
    return text.encode(errors="backslashreplace").decode()  # JSON can hold half a surrogate pair


def _value_at(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if end - start <= 2 * MAX_DEPTH:  # too short for more levels
        return value, end
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return value, end
        level = [
            member
            for each in containers
            for member in (each.values() if isinstance(each, dict) else each)
        ]
    raise ValueError("nested too deeply")
