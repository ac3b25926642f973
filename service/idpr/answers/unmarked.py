"""Read the answer of a reply that marks none, without taking a stray number for it."""

import re

from idpr.answers.dates import DATE
from idpr.answers.phrases import SENTENCE_END, VERDICT, bare_value, ending, sentence_value

TAIL_CHARS, TAIL_LINES = 4000, 8  # an answer without a marker is near the end
SHORT_REPLY = 4  # sentences; in a longer reply with no working, only a conclusion is an answer

_CODE = re.compile(r"```(?!output|text|math|latex)\w+\n.*?(?:```|\Z)", re.DOTALL)
_WORKING = re.compile(
    r"[=≈] ?[-$\\(*]*\d|[\d)] ?[+*×÷] ?[$(]?\d|\d [-/x] \$?\d|\\(?:d?frac|times|cdot|sqrt)"
    r"|\d (?:plus|minus|times|divided by|multiplied by) \d"
)
_CONCLUSION = re.compile(
    r"\b(?:so|thus|therefore|hence|total|altogether|in all|left|remain\w*|results?|answer)\b", re.I
)
_LIST_NUMBER = re.compile(r"^[\s#*]*\d{1,2}[.)]\**\s+(?=\D)")
# A field of a record, a date, an address on the web or a telephone number.
_NO_QUANTITY = re.compile(rf'"[\w -]+" ?:|{DATE}|https?://|\b\d{{3}}-\d{{3,4}}-\d{{4}}\b')
_DENIAL = re.compile(
    r"\b(?:not|cannot|never|unable|sorry|depends?|might|please|(?<!\w )(?:see|call|try))\b"
    r"|n['’]t\b",
    re.IGNORECASE,
)


def unmarked_value(text: str) -> str | None:
    """Read the last quantity that a reply asserts.

    A reply that shows no working must assert it outright: in a short reply or a conclusion, with
    no doubt before it, and not as a mere circumstance.
    """
    if VERDICT.match(text.lstrip()):
        return None
    tail = ending(text, TAIL_CHARS)
    worked = _WORKING.search(tail) is not None
    prose = _CODE.sub(lambda code: "\n..." * code[0].count("\n"), tail)  # code keeps its lines
    lines = [_LIST_NUMBER.sub("", line) for line in prose.splitlines() if line.strip()]
    sentences = [each for line in lines[-TAIL_LINES:] for each in SENTENCE_END.split(ending(line))]
    for sentence in reversed(sentences):
        figure = re.search(r"\d", sentence)
        if not figure or sentence.rstrip().endswith(("?", ":", "？", "：")):
            continue
        value = _asserted(sentence, figure.start(), worked, len(sentences) <= SHORT_REPLY)
        if value:
            return value
    return None


def _asserted(sentence: str, figure: int, worked: bool, short: bool) -> str | None:
    value = bare_value(sentence)
    if value:
        return None if re.search(r'"\w+" ?:', sentence) else value
    if _NO_QUANTITY.search(sentence):
        return None
    outright = (short or _CONCLUSION.search(sentence)) and not _DENIAL.search(sentence, 0, figure)
    if not worked and not outright:
        return None
    return sentence_value(sentence, strict=not worked)
