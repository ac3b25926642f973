"""Guess a reply's next tokens from its own text, since replies repeat their prompts a lot."""

from collections.abc import Iterable

LONGEST_MATCH = 3  # tokens


class Guesser:
    """Keeps a character for each token, so that a look-up is one string search."""

    def __init__(self, tokens: Iterable[int]) -> None:
        self._seen = "".join(map(chr, tokens))

    def add(self, token: int) -> None:
        self._seen += chr(token)

    def guess(self, count: int) -> list[int]:
        """Return up to `count` tokens that followed the latest ones when they last came."""
        seen = self._seen
        for size in range(LONGEST_MATCH, 0, -1) if count > 0 else ():
            if (at := seen.rfind(seen[-size:], 0, -1)) >= 0:
                return list(map(ord, seen[at + size : at + size + count]))
        return []
