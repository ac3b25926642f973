"""The table that every report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Table:
    """Rows of text, for a terminal, a page or the docs."""

    title: str
    caption: str
    head: list[str]
    rows: list[list[str]]
    labels: int = 1  # columns before the numbers
    highlight: str | None = None  # rows with this in their last label column stand out

    def is_highlighted(self, row: Sequence[str]) -> bool:
        return row[self.labels - 1] == self.highlight


def printable(text: str, most: int = 40) -> str:
    """Shorten a name from a user's file, and keep its control characters off the terminal."""
    return "".join(each if each.isprintable() else "?" for each in text[:most])
