"""Decide whether two answers are the same, leaving only real algebra to math-verify."""

import re
import time
from fractions import Fraction
from itertools import accumulate

from idpr.answers.dates import date_key
from idpr.answers.keys import is_words, key_of
from idpr.answers.notation import MAX_ANSWER_CHARS, tidy
from idpr.answers.numerals import number_of
from idpr.answers.symbolic import symbolically_equal
from idpr.answers.units import units_clash

# The child limits each pair's CPU time. This backstop, in seconds, must outlast a cold start on a
# busy machine, or load would change grades.
PATIENCE = 30.0
MAX_PARTS = 32
MAX_DEPTH = 4
MAX_NESTING = 12  # of brackets: the LaTeX parser's time grows steeply with it

# What a value may be given as: x, f(x), (x, y), a length such as |PQ|, an angle, or their ratio.
_SYMBOL = r"\\?[a-zA-Z]+(?:_\{[\w\\ ]+\})?(?:\([a-z, ]+\))?"
_NAME = rf"(?:{_SYMBOL}|\| ?{_SYMBOL} ?\||\\(?:angle|overline) ?\{{?[A-Z]+\}}?)"
_NAMED = re.compile(rf"({_NAME}(?: ?: ?{_NAME})*|\([a-z, ]+\)) ?(?:=|\\in\b) ?([^=]+)")
# One of several choices, with its text: "(B) 42" or "B. 42", but not "(B) and (C)".
_OPTION = re.compile(
    r"(?:\((?=.\)))?([A-E])(?:\) ?|\. )(?!.*\b[A-E][.)]|(?:and|or)\b)([^,;+*/^=].*)"
)
_ROUNDED = re.compile(r"\.\d{6}")
_BASE = re.compile(r"([0-9A-F]+)(?:_\{(\d+)\})?")
_CLOCK = re.compile(r"0?(\d{1,2})(?::00|(:\d\d))? ?(?:([ap])\.?m)?", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[(\[{]|[)\]}]|,? ?\b(?:and|or)\b|[,;]")
_UNORDERED = ("", "{}")
_BRACKETED = re.compile(r"(\(|\[|\\?\{)(.*?)(\)|\]|\\?\})")


def same_answer(a: str | None, b: str | None) -> bool:
    """Compare two answers, from any thread; what cannot be shown equal in time is different."""
    if not a or not b or units_clash(a, b):
        return False
    return _same(tidy(a), tidy(b), time.monotonic() + PATIENCE, 0)


def _same(a: str, b: str, deadline: float, depth: int) -> bool:
    if not a or not b:
        return False
    x, y = number_of(a), number_of(b)
    if x is not None and y is not None:
        return _same_number(a, x, b, y)
    if key_of(a) == key_of(b):
        return True
    if max(len(a), len(b)) > MAX_ANSWER_CHARS or depth > MAX_DEPTH or date_key(a) or date_key(b):
        return False

    option_a, option_b = _OPTION.fullmatch(a), _OPTION.fullmatch(b)
    if option_a and option_b:
        alike = option_a[1] == option_b[1]
        return alike and _same(tidy(option_a[2]), tidy(option_b[2]), deadline, depth + 1)
    for option, other in ((option_a, b), (option_b, a)):
        if option:
            return option[1] == key_of(other) or _same(tidy(option[2]), other, deadline, depth + 1)
    if is_words(a) or is_words(b):
        return False

    named_a, named_b = _NAMED.fullmatch(a), _NAMED.fullmatch(b)
    if named_a and named_b and key_of(named_a[1]) == key_of(named_b[1]):
        return _same(named_a[2], named_b[2], deadline, depth + 1)
    if named_a and "=" not in b:
        return _same(named_a[2], b, deadline, depth + 1)
    if named_b and "=" not in a:
        return _same(a, named_b[2], deadline, depth + 1)

    for pattern in (_BASE, _CLOCK):  # the base, or "pm", may go without saying
        first, second = pattern.fullmatch(a.upper()), pattern.fullmatch(b.upper())
        if first and second and a[0].isdigit():
            *head, tail = first.groups()
            *other_head, other_tail = second.groups()
            return head == other_head and (tail == other_tail or None in (tail, other_tail))

    (kind_a, parts_a), (kind_b, parts_b) = _parts(a, x), _parts(b, y)
    if len(parts_a) > 1 and len(parts_b) > 1:
        if len(parts_a) != len(parts_b) or len(parts_a) > MAX_PARTS:
            return False
        if kind_a in _UNORDERED and kind_b in _UNORDERED:
            return _same_in_any_order(parts_a, parts_b, deadline, depth + 1)
        return (kind_a == kind_b or {kind_a, kind_b} == {"", "()"}) and all(
            _same(part, other, deadline, depth + 1)
            for part, other in zip(parts_a, parts_b, strict=True)
        )
    if (x is not None and len(parts_b) > 1) or (y is not None and len(parts_a) > 1):
        return False
    if max(_nesting(a), _nesting(b)) > MAX_NESTING:
        return False
    return symbolically_equal(_latex(a, x), _latex(b, y), deadline)


def _same_number(a: str, x: Fraction, b: str, y: Fraction) -> bool:
    pairs = [(x, y)]
    if a.endswith("%") != b.endswith("%"):  # 45% is 45 or 0.45
        pairs.append((x / 100, y) if a.endswith("%") else (x, y / 100))
    if _ROUNDED.search(a) or _ROUNDED.search(b):  # a float stands for its fraction
        return any(
            p == q or abs(p - q) * 10**6 < 100 * min(Fraction(1, 100), abs(p), abs(q))
            for p, q in pairs
        )
    return any(p == q for p, q in pairs)


def _same_in_any_order(parts: list[str], others: list[str], deadline: float, depth: int) -> bool:
    left = sorted(others, key=key_of)
    for part in sorted(parts, key=key_of):
        match = next((other for other in left if _same(part, other, deadline, depth)), None)
        if match is None:
            return False
        left.remove(match)
    return True


def _parts(text: str, number: Fraction | None) -> tuple[str, list[str]]:
    """Split a list, set, tuple or interval into its brackets and its members."""
    if number is not None:
        return "", [text]
    kind, parts = "", _split(text) or [text]
    inner = _BRACKETED.fullmatch(text) if len(parts) == 1 else None
    if inner:
        kind, parts = inner[1][-1] + inner[3][-1], _split(inner[2]) or [text]
    if kind in _UNORDERED:
        parts = [value for part in parts for value in _both_signs(part)]
    return kind, parts


def _both_signs(text: str) -> list[str]:
    if text.count("\\pm") != 1:
        return [text]
    return [text.replace("\\pm", sign).removeprefix("+").strip() for sign in "+-"]


def _split(text: str) -> list[str] | None:
    """Split at the commas outside brackets; None when a bracket closes that never opened."""
    parts, start, depth = [], 0, 0
    for mark in _PUNCTUATION.finditer(text):
        if mark[0] in "([{":
            depth += 1
        elif mark[0] in ")]}":
            depth -= 1
            if depth < 0:
                return None
        elif depth == 0:
            parts.append(text[start : mark.start()])
            start = mark.end()
    return [tidy(part) for part in (*parts, text[start:])]


def _nesting(text: str) -> int:
    return max(accumulate((char in "([{") - (char in ")]}") for char in text))


def _latex(text: str, number: Fraction | None) -> str:
    if number is None or _ROUNDED.search(text):
        return text.replace("%", "\\%")
    if number.denominator == 1:
        return str(number)
    return f"\\frac{{{number.numerator}}}{{{number.denominator}}}"
