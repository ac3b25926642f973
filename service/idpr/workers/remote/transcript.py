"""Put a reply together from the server's chunks, as the text that the model wrote."""

from time import monotonic

from idpr.conversation import Json
from idpr.records import FinishReason, Reply
from idpr.workers.protocol import Delta, Request
from idpr.workers.remote.confidence import Confidence
from idpr.workers.remote.counts import Tally
from idpr.workers.remote.faults import Fault
from idpr.workers.remote.thoughts import ThoughtTags
from idpr.workers.remote.tool_calls import CallCollector
from idpr.workers.remote.wire import Choice, Chunk, Logprobs

_FINISHES: dict[str, FinishReason] = {
    **dict.fromkeys(
        ("stop", "function_call", "eos", "eos_token", "stop_sequence", "end_turn"), "stop"
    ),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
}


class Transcript:
    """One generation so far; `echo` is the prefill, if the server repeats that first."""

    def __init__(self, request: Request, tags: ThoughtTags, echo: str) -> None:
        self._tags = tags
        self._echo = echo
        self._held = ""  # what has come of the echo
        self._pieces: list[str] = []
        self._calls = CallCollector()
        self._confidence = Confidence()
        self._wants_confidence = request.logprobs
        self._finish: str | None = None
        self._tally = Tally()
        self._started = monotonic()

    def feed(self, chunk: Chunk, entries: tuple[Json, ...] = ()) -> Delta | None:
        """Take a chunk, and return what it adds, if anything; `entries` are for the caller."""
        tally, before = self._tally, self._tally.tokens
        text, written, scored = "", "", 0
        if chunk.choices:
            choice = chunk.choices[0]
            self._finish = choice.finish_reason or self._finish
            text, written = self._read(choice)
            if isinstance(choice.logprobs, Logprobs):
                scored = self._confidence.add(choice.logprobs)
        tally.add(chunk, written, scored)
        if not (text or entries) and tally.tokens == before:
            return None
        self._pieces.append(text)
        return Delta(
            text, tally.tokens, tally.prompt_tokens, tally.cached_tokens, entries, tally.estimated
        )

    def reply(self) -> Reply:
        _check_finish(self._finish)
        text, tally, calls = "".join(self._pieces), self._tally, self._calls.calls()
        finish = _FINISHES.get(self._finish or "", "abort")
        if calls and self._finish == "tool_calls":
            finish = "stop"
        logprobs = margins = None
        if self._wants_confidence:
            tokens = tally.tokens if tally.reported else None
            logprobs, margins = self._confidence.series(self._tags.written(text), tokens)
        return Reply(
            text=text,
            finish_reason=finish,
            tokens=tally.tokens,
            prompt_tokens=tally.prompt_tokens,
            cached_tokens=tally.cached_tokens,
            logprobs=logprobs,
            margins=margins,
            latency=monotonic() - self._started,
            tool_calls=calls,
            digit_tokens=self._confidence.digit_tokens() if logprobs else None,
        )

    def _read(self, choice: Choice) -> tuple[str, str]:
        """Return the text to show, and all that the model wrote for it."""
        turn = choice.delta or choice.message
        thought, content, called = "", choice.text or "", ""
        if turn:
            thought, content = turn.thought, turn.content or turn.refusal or ""
            for fragment in turn.tool_calls or ():
                called += self._calls.add(fragment, whole=choice.delta is None)
        if self._echo and content:
            content = self._after_echo(content)
        elif self._finish and self._held:
            content, self._held = self._held, ""
        return self._tags.join(thought, content, bool(called)), thought + content + called

    def _after_echo(self, text: str) -> str:
        text, self._held = self._held + text, ""
        if len(text) < len(self._echo) and self._echo.startswith(text) and not self._finish:
            self._held = text
            return ""
        echo, self._echo = self._echo, ""
        return text.removeprefix(echo)


def _check_finish(reason: str | None) -> None:
    """Refuse a reply that the server did not finish; [DONE] also follows a failure."""
    if reason is None:
        raise Fault("ended its reply without finishing it", "lost")
    if reason == "error":
        raise Fault("failed while generating: see its log", "failed")
