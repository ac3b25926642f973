"""Evidence on where a reply's values come from, and on what of the request they leave unused."""

from collections import Counter

from idpr.tasks.math.arithmetic import numbers_in
from idpr.tasks.structured.conversation_index import (
    FACTORS,
    PROPER,
    QUOTED,
    VALUE_CHARS,
    ConversationIndex,
    kind_of,
)
from idpr.tasks.structured.mentions import figures_in
from idpr.tasks.structured.oddities import oddities
from idpr.tasks.structured.schemas import Field, Inspection
from idpr.tasks.words import content_words, name_words

MOST_VALUES = 64  # that are looked up


def grounding(said: ConversationIndex, found: Inspection) -> dict[str, float]:
    """Count the values that come from nowhere, by kind, and those in an unexpected form."""
    given = found.given[:MOST_VALUES]
    counts: Counter[str] = Counter()
    weakest = 1.0
    texts = []
    for field in given:
        kind = kind_of(field)
        if kind == "text":
            texts.append(field.value)
        counts["optional_values"] += not field.required
        if _is_default(field):
            counts["defaults_spelt_out"] += 1
            continue
        counts[f"{kind}_values"] += 1
        support = said.support(field)
        if field.required and kind != "flag":
            weakest = min(weakest, support)
        if support < 0.5:
            counts[f"{'required' if field.required else 'optional'}_{kind}_from_nowhere"] += 1
            counts["values_from_nowhere"] += 1
        elif support < 1:
            counts["values_partly_held"] += 1
        counts.update(oddities(said, field, support))
    return {
        **{name: min(count, 3) for name, count in counts.items()},
        "values": len(given),
        "value_repeats": len(set(texts)) < len(texts),
        "any_from_nowhere": counts["values_from_nowhere"] > 0,
        "share_from_nowhere": counts["values_from_nowhere"] / max(len(given), 1),
        "required_value_doubt": 1 - weakest,
    }


def unused(said: ConversationIndex, found: Inspection, known: set[str]) -> dict[str, float]:
    """Count what the request says and the values leave out; `known` words need no value."""
    given, left_out = found.given[:MOST_VALUES], found.left_out[:MOST_VALUES]
    text = " ".join(str(field.value)[:VALUE_CHARS] for field in given).lower()
    used = content_words(text) | known
    numbers = {round(each / factor, 9) for each in figures_in(text) for factor in FACTORS}
    numbers |= {each - 12 for each in numbers}  # an hour of the afternoon
    spare = said.request_words - used
    names = content_words(" ".join(PROPER.findall(said.request)).lower())
    quoted = [content_words(each.lower()) for each in QUOTED.findall(said.request)]
    return {
        "numbers_unused": min(len(set(numbers_in(said.request)) - numbers), 3),
        "names_unused": min(len(names & spare), 3),
        "quotations_unused": any(words and words <= spare for words in quoted),
        "words_unused": len(spare),
        "share_of_words_unused": len(spare) / max(len(said.request_words), 1),
        "optional_left_out": len(left_out),
        "left_out_but_named": any(name_words(each.name) & said.request_words for each in left_out),
        "left_out_but_member_said": any(_other_member_said(each, spare) for each in left_out),
        "other_member_said": any(_other_member_said(each, spare) for each in given),
    }


def _is_default(field: Field) -> bool:
    return "default" in field.schema and field.schema["default"] == field.value


def _other_member_said(field: Field, spare: set[str]) -> bool:
    members = (content_words(str(each).lower()) for each in field.members[:MOST_VALUES])
    return any(words and words <= spare for words in members)
