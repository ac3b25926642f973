"""Find the places where a growing trace may be probed."""

from idpr.answers.thoughts import ThoughtSplitter
from idpr.profiles import Schedule
from idpr.records import END_OF_THOUGHT, Pause, PauseKind


class PauseFinder:
    """Pauses just before a marker, and after an interval without one, until the thought ends."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._overlap = max(map(len, (*schedule.markers, END_OF_THOUGHT))) - 1
        self._splitter = ThoughtSplitter()
        self._tail = ""  # enough earlier text to see a marker that is split over pieces
        self._chars = 0
        self._tokens = 0
        self._last = Pause(0, 0, "interval")
        self._left = schedule.limit

    def feed(self, piece: str, tokens: int) -> Pause | None:
        """Take the next piece, which brings the trace to `tokens` tokens."""
        if not self._left:
            return None
        window, seen, tokens_before = self._tail + piece, len(self._tail), self._tokens
        self._chars += len(piece)
        self._tokens = tokens
        self._tail = window[-self._overlap :]
        self._splitter.feed(piece)
        closes_unopened = self._splitter.format is None and END_OF_THOUGHT in window
        if self._splitter.ended or closes_unopened:
            self._left = 0
            return None
        for marker in self._schedule.markers:
            at = window.find(marker, max(0, seen - len(marker) + 1))
            at_char = self._chars - len(window) + at
            if at >= 0 and at_char > self._last.at_char:
                return self._pause(tokens_before, at_char, "marker")
        interval = self._schedule.interval
        if interval is not None and tokens - self._last.at_token >= interval:
            return self._pause(tokens, self._chars, "interval")
        return None

    def _pause(self, at_token: int, at_char: int, kind: PauseKind) -> Pause:
        self._left -= 1
        self._last = Pause(at_token, at_char, kind)
        return self._last
