"""Split a growing reply into reasoning and content."""

from idpr.events import Content, Reasoning
from idpr.records import END_OF_THOUGHT, START_OF_THOUGHT
from idpr.workers.stops import StopFilter


def split(text: str) -> tuple[str, str]:
    """Return a whole reply's reasoning and content; an unclosed thought has no content."""
    thought, closed, content = text.partition(END_OF_THOUGHT)
    if not closed and not text.lstrip().startswith(START_OF_THOUGHT):
        return "", text
    return thought.strip().removeprefix(START_OF_THOUGHT).strip(), content.lstrip()


class Narrator:
    """With `hold`, content waits for `finish`, and a reply with no thought flows as reasoning.

    `may_cut` says that a stop rule may cut the reply short, which holds one with no thought too.
    """

    def __init__(self, hold: bool, may_cut: bool = False) -> None:
        self._hold = hold
        self._may_cut = may_cut
        self._opening: str | None = ""  # the text so far, until it shows whether it is a thought
        self._thought: StopFilter | None = None
        self._content: list[Content] = []
        self._tokens = 0

    def feed(self, text: str, tokens: int) -> list[Reasoning | Content]:
        """Take the piece that brings the reply to `tokens` tokens."""
        added, self._tokens = tokens - self._tokens, tokens
        if self._opening is not None:
            text, added = self._opening + text, tokens
            if (start := text.lstrip()) != START_OF_THOUGHT and START_OF_THOUGHT.startswith(start):
                self._opening = text
                return []
            self._opening = None
            if start.startswith(START_OF_THOUGHT):
                self._thought = StopFilter([END_OF_THOUGHT])
                text = start.removeprefix(START_OF_THOUGHT)
            else:
                self._hold |= self._may_cut
        if self._thought is None:
            events = self._say(text, added)
            return [Reasoning(text)] if self._hold and text else events
        if self._thought.stopped:
            return self._say(text, added)
        thought = self._thought.feed(text)
        return [*[Reasoning(thought)] * bool(thought), *self._say(self._thought.rest, added)]

    def flush(self) -> list[Reasoning | Content]:
        """Return what was held back in case it began a tag, once the reply has ended."""
        if self._thought is None:
            return self._say(self._opening or "", self._tokens)
        return [Reasoning(rest)] if (rest := self._thought.flush()) else []

    def finish(self, content: str, tokens: int) -> list[Content]:
        """Return what is still to be said of the final content; `tokens` is its last reply's."""
        said = "".join(piece.text for piece in self._content)
        if not content.startswith(said):
            return [Content(content, tokens)] if self._hold else []
        rest = [Content(content[len(said) :], tokens)] if len(content) > len(said) else []
        return self._content + rest if self._hold else rest

    def _say(self, text: str, tokens: int) -> list[Reasoning | Content]:
        if not (text := text.lstrip() if self._thought and not self._content else text):
            return []
        self._content.append(piece := Content(text, tokens))
        return [] if self._hold else [piece]
