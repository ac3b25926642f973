"""Look words and numbers up in a text that may be long."""

import re
from collections.abc import Callable, Collection
from typing import Any

from idpr.tasks.math.arithmetic import numbers_in
from idpr.tasks.words import stems, words_in

MOST_SEARCHES = 96  # which together take about as long as reading the whole text
LONGEST_PIECE = 200  # characters between two spaces

_DIGITS = re.compile(r"\d\d{0,14}")  # a class of characters at its start is quick to seek

Reader = Callable[[str], Collection[Any]]  # it finds nothing that spans white space


class Mentions:
    """Searches a text in lower case from its end, and reads all of it only after many searches."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._searches = 0
        self._read_whole: dict[Reader, set[Any]] = {}

    def has_word(self, word: str) -> bool:
        found = self._search(word, word, words_in)
        return word in self._all(words_in) if found is None else found

    def has_stem(self, stem: str) -> bool:
        found = self._search(stem, stem, _stems_in)
        return stem in self._all(_stems_in) if found is None else found

    def has_figure(self, number: float) -> bool:
        """A number has many spellings, so a search can only show that it is there."""
        spelling = str(number).removesuffix(".0")
        return self._search(spelling, number, figures_in) or number in self._all(figures_in)

    def _search(self, spelling: str, wanted: object, read: Reader) -> bool | None:
        """Read the pieces that hold `spelling`; None if the whole text is quicker to ask."""
        text, end = self._text, len(self._text)
        while self._searches < MOST_SEARCHES and read not in self._read_whole:
            self._searches += 1
            at = text.rfind(spelling, 0, end)
            if at < 0:
                return False
            end = max(text.rfind(" ", 0, at), 0)
            space = text.find(" ", at)
            piece = text[end:] if space < 0 else text[end:space]
            if len(piece) > LONGEST_PIECE:
                break
            if wanted in read(piece):
                return True
        return None

    def _all(self, read: Reader) -> set[Any]:
        if read not in self._read_whole:
            self._read_whole[read] = set(read(self._text))
        return self._read_whole[read]


def figures_in(text: str) -> set[float]:
    """Give a text's numbers, and each run of digits too, as a date has several."""
    return {*numbers_in(text), *map(float, set(_DIGITS.findall(text)))}


def _stems_in(text: str) -> set[str]:
    return stems(set(words_in(text)))
