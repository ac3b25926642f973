"""Tell a reply's thought from its content, in a whole text or in a stream of pieces."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from idpr.conversation import Conversation
from idpr.records import END_OF_THOUGHT, START_OF_THOUGHT


@dataclass(frozen=True, slots=True)
class ThoughtFormat:
    start: str
    end: str
    header: str = ""  # what the model writes between the end and its content

    @property
    def closing(self) -> str:
        """The text that takes a model from its thought to its content."""
        return self.end + self.header


_TURN, _FINAL_CHANNEL = "<|start|>assistant", "<|channel|>final<|message|>"
THINK = ThoughtFormat(START_OF_THOUGHT, END_OF_THOUGHT)
THINKING = ThoughtFormat("<thinking>", "</thinking>")
FORMATS = (
    THINK,
    THINKING,
    ThoughtFormat("[THINK]", "[/THINK]"),
    ThoughtFormat("<|channel|>analysis<|message|>", "<|end|>", _TURN + _FINAL_CHANNEL),
)
_FORMAT_OF = {each.start: each for each in FORMATS}
_OPENINGS = (*_FORMAT_OF, _TURN, _FINAL_CHANNEL)
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _OPENINGS))})")
_END_OF_TURN = "<|return|>"
# What is left of gpt-oss's channels when a server drops special tokens.
_BARE_CHANNELS = re.compile(r"\s*analysis(.*?)assistantfinal(.*)", re.DOTALL)
_OPEN_QUOTE = re.compile(r"(?:^|[\s(\[{=:])(?:`{1,2}|[\"'“‘])\Z")
_SENTENCE_ENDS = tuple(f"{sign} " for sign in ".!?}$0123456789")
_LINE_CHARS = 400  # of a line, that say whether a tag in it is quoted

# Where an end tag stands: right after a quotation mark; inside code, a quotation or a pair of
# tags; as a word of a sentence; or where a model puts the end of its thought.
_Place = Literal["quoted", "enclosed", "in_sentence", "apart"]


class ReplyParts(NamedTuple):
    thought: str
    content: str


def asked_for(conversation: Conversation) -> ThoughtFormat | None:
    """Give the tags that a prompt asks for, which are then content that its app may parse.

    Prompts name the other formats only to switch on a model's own thought.
    """
    prompts = (each.text for each in conversation.messages if each.role != "assistant")
    return THINKING if any(THINKING.start in text for text in prompts) else None


def split_thought(
    text: str, complete: bool = True, kept: ThoughtFormat | None = None
) -> ReplyParts:
    """Split a whole reply, whose opening tag may have been in the prompt.

    A thought that never ends has no content. `complete` says that the model ended the reply.
    Tags of the `kept` format stay in the content.
    """
    if _OPENING.match(text):
        splitter = ThoughtSplitter(kept)
        first, last = splitter.feed(text), splitter.finish(complete)
        return ReplyParts((first.thought + last.thought).strip(), first.content + last.content)
    channels = _BARE_CHANNELS.match(text)
    if channels:
        return ReplyParts(channels[1].strip(), channels[2].lstrip())
    for form in FORMATS:
        end = None if form is kept else _end_of_unopened(text, form)
        if end is not None:
            rest = split_thought(form.start + text[end:], complete, kept)
            return ReplyParts((text[:end] + rest.thought).strip(), rest.content)
    return ReplyParts("", text)


def without_thought(text: str, complete: bool = True) -> str:
    return split_thought(text, complete).content


def open_thought(text: str) -> ThoughtFormat | None:
    """Give the format of the thought in which the start of a reply ends, if it ends in one."""
    splitter = ThoughtSplitter()
    splitter.feed(text)
    return splitter.format if splitter.thinking else None


class ThoughtSplitter:
    """Splits a growing reply, alike wherever its pieces are cut; tags are in neither part.

    Only a reply that opens with a tag has a thought. An end tag that may be a mention ends the
    thought only if the reply is complete without another, so what follows it is held till then.
    """

    def __init__(self, kept: ThoughtFormat | None = None) -> None:
        self._kept = kept
        self.format: ThoughtFormat | None = None  # of the latest thought
        self.thinking = False
        self._in_content = False
        self._tagged = False
        self._unread = ""  # may be the start of a tag
        self._context = _Context(THINK)
        self._doubtful: list[str] | None = None  # the text since an end tag that may be a mention

    @property
    def ended(self) -> bool:
        """Whether there was a thought, and it is over."""
        return self.format is not None and not self.thinking

    def feed(self, piece: str) -> ReplyParts:
        """Take the next piece, and give the new text of each part."""
        text, self._unread = self._unread + piece, ""
        thought: list[str] = []
        at = 0
        while at < len(text) and not self._in_content:
            at = self._think(text, at, thought) if self.thinking else self._open(text, at)
        content = text[at:]
        if self.format is not None and self.format.header and self._in_content:
            content = content.replace(_END_OF_TURN, "")
            content = content[: self._hold_back(content, 0, _END_OF_TURN)]
        return ReplyParts("".join(thought), content)

    def finish(self, complete: bool = True) -> ReplyParts:
        """Give what was held back; `complete` says that the model ended the reply itself."""
        rest, self._unread = self._unread, ""
        if not self.thinking:
            after_tag = self._tagged and not self._in_content
            return ReplyParts("", rest.lstrip() if after_tag else rest)
        if self._doubtful is None:
            return ReplyParts(rest, "")
        rest, self._doubtful = "".join(self._doubtful) + rest, None
        if not complete:
            return ReplyParts(self._context.format.end + rest, "")
        self.thinking = False
        first, last = self.feed(rest), self.finish(complete=False)
        return ReplyParts(first.thought + last.thought, first.content + last.content)

    def _open(self, text: str, at: int) -> int:
        """Read where a thought may start: at the start of the reply, or after another thought."""
        opening = _OPENING.match(text, at)
        if opening and not (self._kept and opening[1] == self._kept.start):
            self._tagged = True
            form = _FORMAT_OF.get(opening[1])
            if form:
                self.format, self.thinking, self._context = form, True, _Context(form)
            return opening.end()
        start = text[at:].lstrip()
        if self._tagged:
            at = max(text.rfind("\n", at, len(text) - len(start)), at)
        if any(tag.startswith(start) for tag in _OPENINGS):
            self._unread = text[at:]
            return len(text)
        self._in_content = True
        return len(text) - len(_after_gap(text[at:])) if self._tagged else at

    def _think(self, text: str, at: int, thought: list[str]) -> int:
        """Read a thought up to its next end tag."""
        tag = self._context.format.end
        found = text.find(tag, at)
        passage = text[at : found if found >= 0 else self._hold_back(text, at, tag)]
        self._context.add(passage)
        (thought if self._doubtful is None else self._doubtful).append(passage)
        if found < 0:
            return len(text)
        place = self._context.place_of_tag()
        if place == "quoted":
            (thought if self._doubtful is None else self._doubtful).append(tag)
            return found + len(tag)
        if self._doubtful is not None:  # the tag before this one was a mention
            thought += [tag, *self._doubtful]
        self.thinking = place != "apart"
        self._doubtful = [] if self.thinking else None
        return found + len(tag)

    def _hold_back(self, text: str, at: int, tag: str) -> int:
        """Keep an ending that may grow into the tag, and say where the text before it ends."""
        start = text.rfind(tag[0], max(at, len(text) - len(tag) + 1))
        if start < 0 or not tag.startswith(text[start:]):
            return len(text)
        self._unread = text[start:]
        return start


class _Context:
    """What the text of a thought says about an end tag that comes next."""

    def __init__(self, form: ThoughtFormat) -> None:
        self.format = form
        self._passages: list[str] = []
        self._line = ""
        self._fences = 0

    def add(self, passage: str) -> None:
        self._passages.append(passage)

    def place_of_tag(self) -> _Place:
        text, self._passages = "".join(self._passages), []
        self._fences += text.count("```")
        line = (self._line + text)[-_LINE_CHARS:].rpartition("\n")[2]
        self._line = line + self.format.end
        if _OPEN_QUOTE.search(line[-3:]) and not line.endswith("```"):
            return "quoted"
        in_quotes = line.replace("```", "").count("`") % 2 or line.count('"') % 2
        # A model may repeat the opening tag that its prompt ended with.
        paired = self.format.start in text.lstrip()[1:]
        if self._fences % 2 or in_quotes or paired:
            return "enclosed"
        return "in_sentence" if line.strip() and line.endswith((" ", "(")) else "apart"


def _after_gap(text: str) -> str:
    """Drop the white space after a tag, but for an indentation; one space is a token's own."""
    return text[1:] if text.startswith(("\n  ", "\n\t")) else text.lstrip()


def _end_of_unopened(text: str, form: ThoughtFormat) -> int | None:
    """Find the end of a thought that the prompt opened, which an ordinary reply may only quote."""
    if form.end[0] not in text or form.closing not in text:  # the first is far quicker
        return None
    context, at, after_sentence = _Context(form), 0, None
    while (found := text.find(form.end, at)) >= 0:
        context.add(text[at:found])
        place, at = context.place_of_tag(), found + len(form.end)
        if place == "apart":
            return found
        if place == "in_sentence" and text.endswith(_SENTENCE_ENDS, 0, found):
            after_sentence = found
    return after_sentence
