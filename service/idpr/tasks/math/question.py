"""A question without its courtesies, taken apart for its traits and for the evidence."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from idpr.answers.mentions import KINDS_OF_TEXT
from idpr.tasks.courtesies import without_courtesies
from idpr.tasks.math.arithmetic import numbers_in
from idpr.tasks.math.plain_sums import sum_value
from idpr.tasks.protocol import IN_FLIGHT
from idpr.tasks.words import Hashes, hashed, words_in

FULL_STOP = re.compile(r"\. (?<!\b(?:mr|dr|ms|sq|ft|oz|lb|st)\. )(?<!\bmrs\. )(?<!\.m\. )")
COUNTS = "two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS = {word: float(value) for value, word in enumerate(COUNTS.split(), 2)} | {
    "fifteen": 15.0, "twenty": 20.0, "thirty": 30.0, "forty": 40.0, "fifty": 50.0, "sixty": 60.0,
    "hundred": 100.0, "dozen": 12.0, "twice": 2.0, "double": 2.0, "half": 2.0, "thrice": 3.0,
    "triple": 3.0,
}  # fmt: skip
QUANTITY = re.compile(r"\bhow (?!(?:do|to|can|should|is|are)\b)|\b(?:number|value) of\b")
OPEN_ASK = re.compile(r"\b(?:what|find|calculate|compute|determine|evaluate|solve|work out)\b")
FOR_A_TEXT = re.compile(
    rf"\b(?:write|compose|draft|tell|give|make up)(?: me| us)? (?:[\w-]+ ){{1,4}}{KINDS_OF_TEXT}\b"
)
YES_OR_NO = re.compile(
    r"(?:^|[.!?,:\n] ?)(?:is|are|was|were|does|do|did|can|could|will|would|should|has|have) "
    r"[^.!?\n]{1,300}\?"
)


@lru_cache(maxsize=IN_FLIGHT)  # each reading of a reply asks
def asks_for_quantity(text: str) -> bool:
    """Say whether a number in a reply's prose may be what a question is after."""
    lower = text.lower()
    if not lower or QUANTITY.search(lower):
        return True
    has_numbers = re.search(r"\d", lower) or not NUMBER_WORDS.keys().isdisjoint(words_in(lower))
    if not has_numbers and lower.isascii():
        return False
    return bool(OPEN_ASK.search(lower)) or not (YES_OR_NO.search(lower) or FOR_A_TEXT.search(lower))


@dataclass(frozen=True, slots=True)
class Question:
    text: str  # all parts are in lower case
    sentences: list[str]
    words: dict[str, None]  # distinct, in order
    hashes: Hashes  # of those words
    length: int  # in words
    figures: list[float]  # the numbers that are written in digits
    numbers: list[float]  # those, and the ones that are spelt out
    plain: Fraction | None  # its result, when it is nothing but a sum

    @classmethod
    @lru_cache(maxsize=IN_FLIGHT)  # familiarity and each draft of a request ask again
    def of(cls, text: str) -> "Question":
        lower = without_courtesies(text).lower()
        words = words_in(lower)
        distinct = dict.fromkeys(words)
        figures = numbers_in(lower)
        lines = FULL_STOP.sub(".\n", lower).replace("? ", "?\n").replace("! ", "!\n")
        return cls(
            text=lower,
            sentences=[line.strip() for line in lines.splitlines() if line.strip()] or [""],
            words=distinct,
            hashes=hashed(distinct),
            length=len(words),
            figures=figures,
            numbers=figures + [NUMBER_WORDS[word] for word in words if word in NUMBER_WORDS],
            plain=sum_value(lower) if len(words) <= 10 else None,
        )
