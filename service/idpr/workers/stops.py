"""Cut streamed text at a stop string."""

from collections.abc import Sequence


class StopFilter:
    """Holds back only the text that may yet turn out to start a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.stopped = False
        self.rest = ""  # what followed the stop string in the piece that ended it

    def feed(self, piece: str) -> str:
        """Return the text that is now known to come before any stop string."""
        if self.stopped or not self._stops:
            return "" if self.stopped else piece
        text = self._held + piece
        found = [(at, len(stop)) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            at, size = min(found)
            self.stopped, self._held, self.rest = True, "", text[at + size :]
            return text[:at]
        safe = min(_possible_start(text, stop) for stop in self._stops)
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        """Return what is held, once no more text will come."""
        held, self._held = self._held, ""
        return held


def _possible_start(text: str, stop: str) -> int:
    at = text.find(stop[0], max(0, len(text) - len(stop) + 1))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
