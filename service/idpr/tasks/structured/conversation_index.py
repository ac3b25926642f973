"""What a conversation has said, and how much of a value it holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from idpr.answers.number_words import SCALES, WORDS
from idpr.conversation import Conversation
from idpr.tasks.math.arithmetic import NUMBER, numbers_in
from idpr.tasks.structured.mentions import Mentions
from idpr.tasks.structured.schemas import Field
from idpr.tasks.wording import said_in
from idpr.tasks.words import content_words, name_words, stems, words_in

Kind = Literal["text", "number", "date", "member", "flag", "empty"]

VALUE_CHARS, REQUEST_CHARS = 300, 2000  # that are looked at, of one value and of the request's end

_COUNTS = WORDS | {
    "single": 1, "once": 1, "first": 1, "annually": 1, "second": 2, "twice": 2, "both": 2,
    "couple": 2, "pair": 2, "third": 3, "fourth": 4, "quarterly": 4, "fifth": 5, "weekly": 7,
    "decade": 10, "dozen": 12, "monthly": 12, "noon": 12, "hundred": 100,
}  # fmt: skip
_WORDS_FOR: dict[float, list[str]] = {
    number: [word for word in _COUNTS if _COUNTS[word] == number] for number in _COUNTS.values()
}
# By which a number changes with its unit: 5% is 0.05, and 2 hours are 120 minutes.
FACTORS = (1, 100, 0.01, 60, 1000, 0.001, *(10**power for power in SCALES.values()))
DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d")
WEEKDAYS = frozenset(("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"))
_RELATIVE_TIME = WEEKDAYS | {"today", "tonight", "tomorrow", "yesterday", "next", "weekend"}
QUOTED = re.compile(r"(?<!\w)['\"“‘]([^'\"”’\n]{1,80})['\"”’]")
PROPER = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]+")


@dataclass(frozen=True, slots=True)
class ConversationIndex:
    """What a conversation holds, ready to be looked up."""

    mentions: Mentions  # of all its messages
    request: str  # the end of the last message of the user, as written
    request_words: set[str]

    @classmethod
    def of(cls, conversation: Conversation) -> "ConversationIndex":
        request = conversation.question[-REQUEST_CHARS:]
        return cls(Mentions(said_in(conversation)), request, content_words(request.lower()))

    @property
    def facts(self) -> int:
        """How many of names, numbers and quotations the request has, as arguments would need."""
        return sum(bool(kind.search(self.request)) for kind in (PROPER, QUOTED, NUMBER))

    def support(self, field: Field) -> float:
        """Give the share of a value that the conversation holds."""
        kind, text = kind_of(field), str(field.value)[:VALUE_CHARS]
        if kind == "flag":
            return float(any(map(self.mentions.has_stem, name_words(field.name))))
        if kind == "date":
            return self._support_of_date(text)
        if kind == "number":
            return float(all(map(self._holds_number, numbers_in(text))))
        # What follows a comma is most often added from knowledge, as in "Paris, France".
        head = text.partition(", ")[0].lower()
        held = [self.mentions.has_stem(stem) for stem in stems(words_in(head))]
        held += [self.has_number(number) for number in numbers_in(head)]
        return sum(held) / len(held) if held else 1.0

    def has_any_word(self, words: Iterable[str]) -> bool:
        return any(map(self.mentions.has_word, words))

    def has_number(self, number: float) -> bool:
        """Say whether it was said, in figures or as a word."""
        return self.has_any_word(_WORDS_FOR.get(number, ())) or self.mentions.has_figure(number)

    def _holds_number(self, number: float) -> bool:
        if number == 1 and self.has_any_word(("a", "an")):
            return True
        return any(self.has_number(round(number / factor, 9)) for factor in FACTORS)

    def _support_of_date(self, text: str) -> float:
        """A date is written in another way than it was said: look for its day or its hour."""
        parts = [int(each) for each in re.findall(r"\d{1,4}", text)]
        small = [each for each in parts if 0 < each < 100]
        if ":" in text and small:
            small.append(small[0] - 12)
        if any(map(self.has_number, small)):
            return 1.0
        return 0.5 if self.has_any_word(_RELATIVE_TIME) else 0.0


def kind_of(field: Field) -> Kind:
    value = field.value
    if value is None or value == "":
        return "empty"
    if isinstance(value, bool):
        return "flag"
    if not isinstance(value, str):
        return "number"
    if field.members:
        return "member"
    return "date" if DATE.match(value) else "text"
