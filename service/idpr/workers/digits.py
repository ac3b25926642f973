"""Find the tokens of a reply that are part of a number."""

from collections.abc import Iterable

DIGITS = frozenset("0123456789")


def digit_places(tokens: Iterable[str]) -> tuple[int, ...]:
    return tuple(place for place, token in enumerate(tokens) if not DIGITS.isdisjoint(token))
