"""Collect log-probabilities and margins, and withhold them unless they are whole and sound."""

from collections.abc import Collection
from itertools import zip_longest
from typing import Any

from idpr.workers.digits import digit_places
from idpr.workers.remote.wire import Logprobs

FLOOR = -100.0  # keeps one impossible token from swamping a mean
_MINUS_INFINITY = -9999.0  # as vLLM writes it; llama.cpp's is lower still
_ROUNDING = 1e-3
_CERTAIN_MARGIN = 5.0  # any log-probability that truly rounds to 0 has a wider one


Series = tuple[float, ...] | None


class Confidence:
    """The entries of one reply, in either of the two shapes.

    A draft has hundreds, so lists are checked whole, and mended only where that shows a need.
    """

    def __init__(self) -> None:
        self._logprobs: list[Any] = []  # a server may send null for any
        self._ranked: list[list[float]] = []  # each token's alternatives, the best last
        self._tokens: list[str] = []

    def add(self, logprobs: Logprobs) -> int:
        """Take a chunk's entries, and return how many there were."""
        before = len(self._logprobs)
        entries = logprobs.content or []
        self._tokens += [entry.token for entry in entries]
        self._logprobs += [entry.logprob for entry in entries]
        self._logprobs += logprobs.token_logprobs or ()
        rivals: list[Collection[Any]]
        rivals = [[other.logprob for other in entry.top_logprobs or ()] for entry in entries]
        if isinstance(logprobs.top_logprobs, list):
            rivals += [each.values() if each else () for each in logprobs.top_logprobs]
        try:
            self._ranked += list(map(sorted, rivals))
        except TypeError:  # a null, which might have been the best
            self._ranked += [[] if None in each else sorted(each) for each in rivals]
        return len(self._logprobs) - before

    def series(self, text: str, tokens: int | None) -> tuple[Series, Series]:
        """Return the log-probabilities and margins of a reply, given the server's token count."""
        logprobs = self._logprobs
        if not logprobs or None in logprobs or not self._covers(text, tokens):
            return None, None
        highest = max(logprobs)
        # A positive value is a logit, from a server that was started to return those.
        if highest >= _ROUNDING or (highest >= 0 and self._has_placeholders()):
            return None, None
        if highest > 0 or min(logprobs) < FLOOR:
            logprobs = [min(max(value, FLOOR), 0.0) for value in logprobs]
        return tuple(logprobs), self._margins()

    def digit_tokens(self) -> tuple[int, ...] | None:
        """Return the places of the tokens with a digit; only the chat shape gives their texts."""
        if len(self._tokens) != len(self._logprobs) or not any(self._tokens):
            return None
        return digit_places(self._tokens)

    def _margins(self) -> Series:
        # A runner-up at minus infinity was masked, by a grammar or the sampler, and says nothing.
        margins = [
            ranked[-1] - ranked[-2]
            for ranked in self._ranked
            if len(ranked) > 1 and ranked[-2] > _MINUS_INFINITY
        ]
        if len(margins) != len(self._logprobs):
            return None
        if max(margins) > -FLOOR:
            margins = [min(margin, -FLOOR) for margin in margins]
        return tuple(margins)

    def _has_placeholders(self) -> bool:
        """llama.cpp gives 0 to a speculated token; true certainty has a runner-up far behind."""
        return any(
            len(ranked) < 2 or ranked[-2] > -_CERTAIN_MARGIN
            for logprob, ranked in zip_longest(self._logprobs, self._ranked, fillvalue=())
            if logprob == 0
        )

    def _covers(self, text: str, tokens: int | None) -> bool:
        if tokens is not None and len(self._logprobs) >= tokens:
            return True
        # llama.cpp may leave out the tokens that ended the reply, which does no harm. It also
        # leaves out all but one token of a split character, which only the count gives away.
        written = "".join(self._tokens)
        return (tokens is None or text.isascii()) and written.startswith(text)
