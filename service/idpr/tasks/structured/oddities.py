"""Ways in which a value is unlike what its schema describes."""

import re

from idpr.tasks.structured.conversation_index import (
    DATE,
    QUOTED,
    VALUE_CHARS,
    WEEKDAYS,
    ConversationIndex,
    kind_of,
)
from idpr.tasks.structured.schemas import Field

# Those that are a fault more often than not.
ODDITIES = (
    "placeholders", "copied_examples", "unlike_examples", "lacks_part", "unpadded_dates",
    "abbreviations", "words_for_code", "long_values",
)  # fmt: skip

_ONE_DIGIT = re.compile(r"\b\d\b")
_ABBREVIATION = re.compile(r"[A-Z]{2,3}, ")
_WANTS_CODE = re.compile(r"\b(?:code|ISO|symbol|ticker|abbreviation)\b")
_PLACEHOLDER = re.compile(
    r"^<.*>$|^\[[a-z ]*\]$|^\?+$|^\.\.\.$|\b(?:yyyy|xxx+|unknown|placeholder|example|your|n/a|tbd"
    r"|doe|dontcare|name|title|city|location|address|id|123(?:45\d*)?)\b"
)


def oddities(said: ConversationIndex, field: Field, support: float) -> list[str]:
    """Name the ways in which a value is unlike what its schema describes."""
    value = field.value
    if type(value) is int and field.schema.get("type") in ("number", "float"):
        return ["whole_for_decimal"]
    if kind_of(field) not in ("text", "date"):
        return []
    value, description = value[:VALUE_CHARS], field.description
    examples = QUOTED.findall(description)
    placeholder = _PLACEHOLDER.search(value.lower().replace("_", " "))
    checks = {
        "placeholders": support < 1 and placeholder,
        "copied_examples": support < 0.5 and len(value) > 2 and value in description,
        "unlike_examples": examples and _form(value) not in map(_form, examples),
        "lacks_part": examples and ", " not in value and all(", " in each for each in examples),
        "unpadded_dates": DATE.match(value) and _ONE_DIGIT.search(value),
        "worked_out_dates": DATE.match(value) and said.has_any_word(WEEKDAYS),
        "abbreviations": len(value) > 3 and _ABBREVIATION.match(value),
        "words_for_code": _WANTS_CODE.search(description) and (value.istitle() or " " in value),
        "long_values": value.count(" ") > 4,
        "guessed_years": DATE.match(value)
        and not all(said.has_number(float(year)) for year in re.findall(r"\d{4}", value)),
    }
    return [name for name, holds in checks.items() if holds]


def _form(text: str) -> tuple[bool, ...]:
    """Describe how a text is written, as "USD" differs from "US dollars"."""
    if re.match(r"(?:YYYY|MM|DD|HH)\b", text, re.IGNORECASE) or DATE.match(text):
        return ("-" in text, "/" in text, ":" in text)
    return (text.isupper(), text.islower(), ", " in text, "_" in text)
