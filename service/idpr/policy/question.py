"""A question taken apart once, for the novelty check and for the evidence."""

import re
import zlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from idpr.policy.arithmetic import numbers_in, plain_value

WORD, ENGLISH_WORD = re.compile(r"[^\W\d_]+"), re.compile(r"[a-z][a-z]*")
FULL_STOP = re.compile(r"\. (?<!\b(?:mr|dr|ms|sq|ft|oz|lb|st)\. )(?<!\bmrs\. )(?<!\.m\. )")
COUNTS = "two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS = {word: float(value) for value, word in enumerate(COUNTS.split(), 2)} | {
    "fifteen": 15.0, "twenty": 20.0, "thirty": 30.0, "forty": 40.0, "fifty": 50.0, "sixty": 60.0,
    "hundred": 100.0, "dozen": 12.0, "twice": 2.0, "double": 2.0, "half": 2.0, "thrice": 3.0,
    "triple": 3.0,
}  # fmt: skip


def words_in(lower: str) -> list[str]:
    return (ENGLISH_WORD if lower.isascii() else WORD).findall(lower)


def hashed(words: Collection[str]) -> NDArray[np.int64]:
    """Give each word a number, so that no word has to be stored."""
    return np.fromiter(map(zlib.crc32, map(str.encode, words)), np.int64, len(words))


@dataclass(frozen=True, slots=True)
class Question:
    text: str  # all parts are in lower case
    sentences: list[str]
    words: dict[str, None]  # distinct, in order
    hashes: NDArray[np.int64]  # of those words
    length: int  # in words
    figures: list[float]  # the numbers that are written in digits
    numbers: list[float]  # those, and the ones that are spelt out
    plain: float | None  # its result, when it is nothing but a sum

    @classmethod
    def of(cls, text: str) -> "Question":
        lower = text.strip().lower()
        words = words_in(lower)
        distinct = dict.fromkeys(words)
        figures = numbers_in(lower)
        lines = FULL_STOP.sub(".\n", lower).replace("? ", "?\n").replace("! ", "!\n")
        return cls(
            text=lower,
            sentences=[each for line in lines.splitlines() if (each := line.strip())] or [""],
            words=distinct,
            hashes=hashed(distinct),
            length=len(words),
            figures=figures,
            numbers=figures + [NUMBER_WORDS[word] for word in words if word in NUMBER_WORDS],
            plain=plain_value(lower) if len(words) <= 10 else None,
        )
