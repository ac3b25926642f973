"""Read the reference answer of a problem."""

import re

from idpr.answers.keys import is_words
from idpr.answers.notation import tidy
from idpr.answers.phrases import VERDICT, bare_value, plain_value, without_rounding
from idpr.answers.reading import read_answer
from idpr.answers.statements import BOX, statements
from idpr.answers.thoughts import without_thought
from idpr.answers.units import unit_after

_ABSENT = re.compile(r"nan|null|n/?a|tbd|todo|unknown|[\d.,]+-|#[a-z/0]+[!?]?", re.IGNORECASE)
_SENTENCE = re.compile(r"(?<![\\{a-zA-Z])[a-zA-Z]{2,} [a-zA-Z]{2,}\b")
_LATEX_TEXT = re.compile(r"\\(?:text|mbox)\w{0,6}\{[^{}]{0,80}\}")


def read_gold(text: str) -> str | None:
    """Read a bare answer, or the one that a solution marks; None makes the problem ungradable."""
    text = without_rounding(without_thought(text).strip())
    value = _value(text)
    unit = unit_after(value, text) if value and "\n" not in text else ""
    return f"{value} {unit}" if unit else value


def _value(text: str) -> str | None:
    if _ABSENT.fullmatch(text):
        return None
    found = statements(text, complete=True)
    if found:
        marked = [statement for statement in found if statement.form != "line"]
        return (marked or found)[-1].value
    if BOX.search(text):
        return None
    if "####" in text:
        return read_gold(text.rpartition("####")[2].lstrip("#"))
    verdict = VERDICT.match(text)
    if verdict:
        return verdict[1]
    if "\n" in text and not text.startswith(("\\", "$")):
        return None  # the last number of an unmarked solution is a guess
    value = bare_value(text)
    if value:
        return text if text[0].isalpha() and "=" in text else value  # "x=5" may be a line
    words = tidy(text)
    if is_words(words):
        return text if words.count(" ") < 4 else None
    if not _SENTENCE.search(_LATEX_TEXT.sub("", text)):
        return plain_value(text)
    return read_answer(text).value if len(re.findall(r"\d[\d,.]*", text)) == 1 else None
