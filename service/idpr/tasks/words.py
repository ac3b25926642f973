"""A text's words, and numbers that stand for them."""

import re
import zlib
from collections.abc import Collection, Iterable
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.int64]

WORD = re.compile(r"[^\W\d_]+")
ONLY_LETTERS = bytes(code if chr(code) in ascii_lowercase else ord(" ") for code in range(256))
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
STEM = 5  # letters
NEGATIONS = frozenset(("not", "except", "never", "least", "false", "incorrect", "untrue", "cannot"))
FUNCTION_WORDS = frozenset(
    "a about after all also am an and any are as at be been but by can could d did do does for "  # noqa: SIM905
    "from had has have he her him his how i if in into is it its ll m me my need of on or our "
    "please re s she should so some t than that the their them then there these they this those "
    "to us ve want was we were what when where which who will with would you your".split()
)


def words_in(lower: str) -> list[str]:
    if lower.isascii():
        return lower.encode().translate(ONLY_LETTERS).decode().split()
    return WORD.findall(lower)


def hashed(words: Collection[str]) -> Hashes:
    """Give each word a number, so that no word has to be stored."""
    return np.fromiter(map(zlib.crc32, map(str.encode, words)), np.int64, len(words))


def hashed_words(text: str) -> Hashes:
    """Hash the distinct words of a text, in their order."""
    return hashed(dict.fromkeys(words_in(text.lower())))


def stems(words: Iterable[str]) -> set[str]:
    return {word.removesuffix("s")[:STEM] for word in words}


def content_words(lower: str) -> set[str]:
    """Give the stems of the words that say what a text is about."""
    return stems(set(words_in(lower)) - FUNCTION_WORDS)


def name_words(name: str) -> set[str]:
    """Give the content words of a name such as "getWeather" or "get_weather"."""
    return content_words(HUMP.sub(" ", name).lower())
