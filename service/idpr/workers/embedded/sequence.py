"""One generation in progress: its tokens, its pages of the cache and its text."""

import time
from collections.abc import Callable
from itertools import takewhile

import numpy as np
from tokenizers.decoders import DecodeStream

from idpr.records import FinishReason, Reply
from idpr.workers.digits import digit_places
from idpr.workers.embedded.guesses import Guesser
from idpr.workers.embedded.model import ChatModel
from idpr.workers.embedded.options import CallerOptions
from idpr.workers.embedded.sampling import Logits, Sampler, confidence
from idpr.workers.embedded.text import ReplyText
from idpr.workers.protocol import Delta, Request

Listener = Callable[[Delta | Reply | Exception], None]


class Sequence:
    """Only the scheduler's thread touches it, apart from `cancelled`."""

    def __init__(self, model: ChatModel, request: Request, tell: Listener) -> None:
        """Check and encode `request`, which is too slow for the event loop."""
        self.request = request
        self.options = options = CallerOptions.of(request, model.sampling)
        prompt = model.prompts.encode(request, options)
        self.tokens = prompt.tokens
        self.pages: list[int] = []
        self.computed = 0  # positions whose keys and values are in the pages
        self.cached_tokens = 0  # of the prompt, found in the cache
        self.cancelled = False
        self.finished = False
        self._model = model
        self._tell = tell
        self._prompt_tokens = len(prompt.tokens)
        self._limit = min(len(prompt.tokens) + options.max_tokens, model.engine.context)
        self._guesser = Guesser(prompt.tokens)
        self._sampler = Sampler(options)
        self._decoder = DecodeStream(skip_special_tokens=False)
        self._implied = prompt.implied
        self._text = ReplyText(
            prompt.turn,
            request.decoding.stop if request.decoding else (),
            options.stops,
            tools=bool(request.tools) and request.tool_choice != "none",
        )
        self._grammar = model.grammars.of(request, options, prompt.turn)
        self._pieces: list[str] = []
        self._confidences: list[tuple[float, float, str]] = []  # each with its token's text
        self._started = time.monotonic()

    @property
    def generated(self) -> int:
        return len(self.tokens) - self._prompt_tokens

    @property
    def reading(self) -> bool:
        """Whether more than its last token is still to be run."""
        return not self.pages or self.computed < len(self.tokens) - 1

    def guess(self, count: int) -> list[int]:
        """An end token is never run, so guesses stop short of one."""
        guesses = self._guesser.guess(min(count, self._limit - len(self.tokens) - 1))
        return list(takewhile(lambda token: token not in self._model.decoder.ends, guesses))

    def extend(self, logits: Logits) -> int:
        """Choose the next token, and tell the listener what it adds."""
        if not np.isfinite(logits.max()):
            raise FloatingPointError("The logits are not finite.")
        token = self._sampler.choose(self._grammar.allowed(logits) if self._grammar else logits)
        self.tokens.append(token)
        self._guesser.add(token)
        piece = self._piece(token)
        if self.request.logprobs:
            self._confidences.append((*confidence(logits, token), piece))
        if self._grammar:
            self._grammar.take(token, piece)
        text, self._implied = self._implied + self._text.feed(piece), ""
        enough_calls = bool(self._text.calls) and not self.options.parallel_tool_calls
        ended = token in self._model.decoder.ends or self._text.stopped or enough_calls
        self.finished = ended or len(self.tokens) >= self._limit
        if self.finished:
            text += self._text.flush(complete=ended)
        self._pieces.append(text)
        self._tell(Delta(text, self.generated, self._prompt_tokens, self.cached_tokens))
        if self.finished:
            self._tell(self._reply("stop" if ended else "length"))
        return token

    def fail(self, error: Exception) -> None:
        self.finished = True
        self._tell(error)

    def _piece(self, token: int) -> str:
        if token in self._model.hidden_tokens:
            return ""
        return self._decoder.step(self._model.decoder.tokenizer.backend_tokenizer, token) or ""

    def _reply(self, reason: FinishReason) -> Reply:
        logprobs = margins = digits = None
        if self.request.logprobs:
            logprobs, margins, pieces = zip(*self._confidences, strict=True)
            digits = digit_places(pieces)
        calls = self._text.calls
        return Reply(
            text="".join(self._pieces),
            finish_reason=reason,
            tokens=self.generated,
            prompt_tokens=self._prompt_tokens,
            cached_tokens=self.cached_tokens,
            logprobs=logprobs,
            margins=margins,
            latency=time.monotonic() - self._started,
            tool_calls=calls if self.options.parallel_tool_calls else calls[:1],
            digit_tokens=digits,
        )
