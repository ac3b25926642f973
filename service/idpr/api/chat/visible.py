"""Apply the caller's `max_tokens` and `stop` to the content, and to nothing else."""

from idpr.api.chat.schema import ChatRequest
from idpr.events import Content
from idpr.workers.stops import StopFilter


class Visible:
    def __init__(self, chat: ChatRequest) -> None:
        self._left = chat.max_completion_tokens or chat.max_tokens
        self._stops = StopFilter([chat.stop] if isinstance(chat.stop, str) else chat.stop or ())
        self._cut = False

    def feed(self, content: Content) -> str:
        if self._cut or self._stops.stopped:
            return ""
        text = content.text
        if self._left is not None:
            if content.tokens > self._left:  # where a piece's tokens end is not known
                text, self._cut = text[: len(text) * self._left // content.tokens], True
            self._left -= content.tokens
        return self._stops.feed(text)

    def flush(self) -> str:
        return self._stops.flush()

    def finish_reason(self, complete: bool) -> str:
        return "stop" if self._stops.stopped or (complete and not self._cut) else "length"
