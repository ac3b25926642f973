"""A canonical form that tells agreement without any algebra."""

import re

from idpr.answers.dates import date_key
from idpr.answers.notation import tidy
from idpr.answers.numerals import number_of

_CHOICE = re.compile(r"\(([A-Ea-e])\)")
_WORDS = re.compile(r"[^\W\d_]{3,}|no|[^\W\d_]{2,}(?:[ '-][^\W\d_]+)+", re.IGNORECASE)
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")  # "3 1/4" is not "31/4"


def answer_key(answer: str) -> str:
    """Equal keys mean the same answer, unless they are empty; different keys prove nothing."""
    return key_of(tidy(answer))


def key_of(text: str) -> str:
    """As `answer_key`, for text that is already tidy."""
    number = number_of(text)
    if number is not None:
        return str(number)
    date = date_key(text)
    if date:
        return date
    choice = _CHOICE.fullmatch(text)
    if choice:
        return choice[1]
    return text.casefold() if is_words(text) else _IDLE_SPACE.sub("", text)


def is_words(text: str) -> bool:
    """Tell a word or a name from a product of variables."""
    return len(text) < 200 and _WORDS.fullmatch(text) is not None
