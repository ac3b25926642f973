"""Refuse what a later release has stored."""

from dataclasses import dataclass

import msgspec

from idpr.errors import BadInput


@dataclass(frozen=True, slots=True)
class Versioned:
    format: int


def check_format(place: object, kind: str, found: int, newest: int) -> None:
    if found > newest:
        raise BadInput(f"{place} has {kind} format {found}; upgrade idpr to read it.")


def format_of(text: bytes) -> int:
    """Read the version of a JSON object, whatever else it holds."""
    return msgspec.json.decode(text, type=Versioned).format
