"""After an early stop, let the model write its usual reply around the probe's answer."""

import math
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace

from msgspec import structs

from idpr.answers.thoughts import FORMATS, open_thought, without_thought
from idpr.delivery import token_share
from idpr.errors import BadInput, WorkerError
from idpr.events import Answered, Content, Event
from idpr.policy.choice import is_confirmed
from idpr.policy.evidence import key_of, weigh
from idpr.profiles import Decoding
from idpr.records import Reply
from idpr.stages.context import RequestContext
from idpr.stages.generation import Generation
from idpr.stages.prompts import closing
from idpr.stages.stage import WRITE_UP_TOKENS, Stage
from idpr.workers import Delta

_SENTENCE_END = re.compile(r"\n|(?<=[^\d\s][.!?]) (?=[A-Z])|(?<=[。！？])")
_ANNOUNCES = re.compile(r"\b(?:answer|final(?!ly)|result)|答案", re.IGNORECASE)
_TAGS = [tag for form in FORMATS for tag in (form.start, form.end)]


def needs_write_up(stage: Stage, answered: Answered, context: RequestContext) -> bool:
    """Tell a reply that would else be a cue and an answer, with all its working in the thought."""
    history = answered.history
    if answered.source != "probe" or answered.answer is None:
        return False
    if history.task.answer_is_reply or history.task.allows_prose:
        return False
    in_thought = history.slow is not None and open_thought(history.slow.text) is not None
    return in_thought and stage.uses_prompt(history.conversation, context)


async def write_up(
    stage: Stage, answered: Answered, context: RequestContext, max_tokens: int | None
) -> AsyncGenerator[Event, None]:
    """Yield the content and then `answered` with it as its text; the caller holds the slot."""
    if _confirms_draft(answered):
        draft = answered.history.drafts[-1]
        text = without_thought(draft.text)
        yield Content(text, token_share(draft, text), whole=True)
        yield structs.replace(answered, text=text)
        return
    async with aclosing(_written(stage, answered, context, max_tokens)) as events:
        async for event in events:
            yield event


def _confirms_draft(answered: Answered) -> bool:
    history = answered.history
    if answered.stop != "answered" or not history.drafts:
        return False
    draft = weigh(history.task, history.conversation, history.drafts)
    return is_confirmed(draft, key_of(history.task, answered.answer))


async def _written(
    stage: Stage, answered: Answered, context: RequestContext, max_tokens: int | None
) -> AsyncGenerator[Event, None]:
    """Have the model write, until the content is past `max_tokens` and no more of it is read."""
    history, guard, finished = answered.history, AnswerGuard(answered), False
    assert history.slow is not None
    form, stated = open_thought(history.slow.text), answered.text.strip()
    assert form is not None
    if not _ANNOUNCES.search(stated):  # the cue asked for the answer alone
        stated = f"The final answer is {stated}"
    thought = f"{history.slow.text.rstrip()}\n\n{stated}{closing(form)}"
    decoding = stage.spec.decoding or Decoding(max_tokens=WRITE_UP_TOKENS)
    decoding = decoding.model_copy(update={"max_tokens": min(stage.max_tokens, WRITE_UP_TOKENS)})
    request = stage.continuation(history.conversation, thought, decoding, context)
    request = replace(request, logprobs=False)
    told = 0
    with suppress(BadInput, WorkerError):  # the bill notes it, and the probe's words remain
        async with aclosing(Generation(stage, request, "", context, "write_up")) as generation:
            while not guard.strayed and told <= (max_tokens or math.inf):
                step = await generation.next()
                if not isinstance(step, Delta):
                    finished = step.finish_reason == "stop"
                    break
                if text := guard.feed(step.text):
                    yield Content(text, step.tokens - told)
                    told = step.tokens
    if text := guard.finish(finished):
        yield Content(text, step.tokens - told if finished else history.probes[-1].reply.tokens)
    yield structs.replace(answered, text=guard.said)


class AnswerGuard:
    """Lets a write-up through sentence by sentence, and sees that it ends on the probe's answer.

    A sentence that announces another answer ends it. One that could be read as another answer, or
    that leads up to one, waits for the next value, so that it is never the last that is read.
    """

    def __init__(self, answered: Answered) -> None:
        assert answered.answer is not None
        self.said = ""
        self.strayed = False
        self._task = answered.history.task
        self._conversation = answered.history.conversation
        self._key = self._task.key(answered.answer)
        self._probe_words = answered.text
        self._unread = ""  # the sentence that is being written
        self._doubtful = ""
        self._lead_in = ""

    def feed(self, piece: str) -> str:
        """Take the next piece, and return the text that is safe to show."""
        before = len(self.said)
        self._unread += piece
        while not self.strayed and (end := _SENTENCE_END.search(self._unread)):
            sentence, self._unread = self._unread[: end.end()], self._unread[end.end() :]
            self._take(sentence)
        return self.said[before:]

    def finish(self, complete: bool) -> str:
        """Return the rest; `complete` says that the model ended the write-up itself."""
        before = len(self.said)
        if complete and not self.strayed:
            self._take(self._unread)
            whole = self.said + self._doubtful + self._lead_in
            if not self.strayed and self._agrees(self._read(whole)[0]):
                self.said = whole
                return self.said[before:]
        if not self._agrees(self._read(self.said)[0]) or not complete or self.strayed:
            gap = "\n" * max(0, 2 - (len(self.said) - len(self.said.rstrip("\n"))))
            self.said += gap + self._probe_words if self.said else self._probe_words
        return self.said[before:]

    def _take(self, sentence: str) -> None:
        if not (self.said or self._doubtful or self._lead_in):
            sentence = sentence.lstrip()
        passage = self._lead_in + sentence
        value, marked = self._read(passage)
        differs = value is not None and not self._agrees(value)
        announced = marked or _ANNOUNCES.search(passage) is not None
        if (differs and announced) or any(tag in passage for tag in _TAGS):
            self.strayed = True
        elif value is None and _leads_on(sentence, passage):
            self._lead_in = passage
        elif value is None and self._doubtful:
            self._doubtful, self._lead_in = self._doubtful + passage, ""
        elif differs:
            self.said += self._doubtful
            self._doubtful, self._lead_in = passage, ""
        else:
            self.said += self._doubtful + passage
            self._doubtful = self._lead_in = ""

    def _read(self, text: str) -> tuple[str | None, bool]:
        """Give a text's answer, and whether it is marked as one."""
        reading = self._task.read(Reply(text, "stop", 0), self._conversation)
        return reading.value, reading.form not in ("line", "none")

    def _agrees(self, value: str | None) -> bool:
        return value is not None and self._task.key(value) == self._key


def _leads_on(sentence: str, passage: str) -> bool:
    """Tell a heading, an opening bracket or the like, which says nothing without what follows."""
    words = sentence.strip(" \n*#")
    if passage.count("{") > passage.count("}"):
        return True
    if not any(map(str.isalnum, words)) or words.endswith(":"):
        return True
    return bool(_ANNOUNCES.search(words)) and not words.endswith((".", "!", "?"))
