"""Tell a growing reply as reasoning and content, as far as its caller reads it."""

import math
from typing import Literal

from msgspec import Struct

from idpr.answers.thoughts import ReplyParts, ThoughtSplitter, asked_for
from idpr.conversation import Conversation
from idpr.events import Content, Reasoning
from idpr.stages.stage import Stage
from idpr.workers.stops import StopFilter


class Narrator:
    """With `hold`, content waits for `finish`, and a reply with no thought flows as reasoning."""

    def __init__(self, conversation: Conversation, hold: bool) -> None:
        self.content: list[Content] = []  # so far, whether held or not
        self.thought_tokens = 0
        self._hold = hold
        self._splitter = ThoughtSplitter(asked_for(conversation))
        self._tokens = 0
        self._untold: list[tuple[int, int]] = []  # characters and tokens of each piece held back

    @property
    def thought_ended(self) -> bool:
        return self._splitter.ended

    def feed(self, text: str, tokens: int) -> list[Reasoning | Content]:
        """Take the piece that brings the reply to `tokens` tokens."""
        self._untold.append((len(text), tokens - self._tokens))
        self._tokens = tokens
        return self._tell(self._splitter.feed(text))

    def flush(self, complete: bool) -> list[Reasoning | Content]:
        """Return what was held back in case it was a tag, once the reply has ended."""
        return self._tell(self._splitter.finish(complete))

    def finish(self, content: str, tokens: int) -> list[Content]:
        """Return what is still to be said of the final content; `tokens` is its last reply's."""
        said = "".join(piece.text for piece in self.content)
        if not content.startswith(said):
            return [Content(content, tokens)] if self._hold else []
        rest = [Content(content[len(said) :], tokens)] if len(content) > len(said) else []
        return self.content + rest if self._hold else rest

    def _tell(self, parts: ReplyParts) -> list[Reasoning | Content]:
        events: list[Reasoning | Content] = [Reasoning(parts.thought)] if parts.thought else []
        has_thought = self._splitter.format is not None
        if not (parts.content or parts.thought):
            return events
        pieces = self._as_they_came(parts.content)
        if has_thought and not self.content:
            self.thought_tokens = self._tokens - sum(piece.tokens for piece in pieces)
        self.content += pieces
        if not self._hold:
            events += pieces
        elif not has_thought:
            events.append(Reasoning(parts.content))
        return events

    def _as_they_came(self, content: str) -> list[Content]:
        """Cut new content where the worker's pieces ended, so that a limit in tokens is exact."""
        untold, self._untold = self._untold, []
        pieces: list[Content] = []
        end = len(content)
        for characters, tokens in reversed(untold):
            if end == 0:
                break
            start = max(end - characters, 0)
            if characters:  # the rest of a piece that is not all content was thought
                tokens = math.ceil(tokens * (end - start) / characters)
            pieces.append(Content(content[start:end], tokens))
            end = start
        if end:  # held back in case it began a tag
            pieces.append(Content(content[:end], 0))
        return [piece for piece in reversed(pieces) if piece.text]


class Wanted(Struct, frozen=True):
    """How a caller wants its reply."""

    stream: bool = False
    answer_only: bool = False  # a stopped trace needs no write-up
    stop: tuple[str, ...] = ()  # the caller reads no content past one of these
    max_tokens: int | None = None  # nor past so many tokens of it
    whole_trace: bool = False  # a pool or a replay needs what the caller does not read


class ReadingEnd:
    """Follows a narrator's content to the caller's `stop` or `max_tokens`."""

    def __init__(
        self, narrator: Narrator, wanted: Wanted, stage: Stage, conversation: Conversation
    ) -> None:
        self._narrator = narrator
        self._stops = StopFilter(wanted.stop)
        self._max_tokens = wanted.max_tokens
        self._may_call = bool(conversation.tools)
        self._untagged_is_content = wanted.stream or stage.knows_template
        self._pieces = self._tokens = 0

    @property
    def is_final(self) -> bool:
        """Whether, past a limit, no later token could change what the caller gets.

        Calls follow the content. And text with no opening tag may yet prove to be a thought, unless
        it has been streamed, or the worker would have seen its template open one.
        """
        return not self._may_call and (self._narrator.thought_ended or self._untagged_is_content)

    def reached(self) -> Literal["stop", "length"] | None:
        """Read the content that has come since the last call, and say which limit it has met."""
        for piece in self._narrator.content[self._pieces :]:
            self._stops.feed(piece.text)
            self._tokens += piece.tokens
        self._pieces = len(self._narrator.content)
        if self._stops.stopped:
            return "stop"
        return "length" if self._max_tokens and self._tokens > self._max_tokens else None
