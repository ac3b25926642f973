"""Short answers that a reply either marks ("Answer: ...") or gives with nothing around them."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from idpr.answers import Form, Reading
from idpr.answers.statements import closed_boxes
from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.records import Reply
from idpr.tasks.protocol import Task

LONGEST_STATEMENT = 400  # characters
MOST_STATEMENTS = 32  # the last ones are read, which bounds the work

_MARKER = re.compile(
    r"(?<![\w-])(?P<final>final(?: answer| choice)?[*_\" ]{0,3}(?:[:：]|\bis\b)"
    r"|final answer[*_ ]{0,3}(?=\r?\n))|(?P<tag><answer>|最终答案[是为：:]{1,2})"
    r"|(?<![\w-])(?<!wrong )(?<!incorrect )(?<!tempting )"
    r"(?:answer|(?:correct|best|right|appropriate|accurate|likely|closest) (?:option|choice))"
    r"(?: to (?:the|this|your) question| here)?[*_\" ]{0,3}"
    r"(?:[:：=]|[-–—] |(?:is|would be|should be|must be)\b)|答案[是为：:]{1,2}",
    re.IGNORECASE,
)
_STATED = re.compile(rf"[\s*_:]*(?:(?:\\\[|\$\$)\s*)?([^\n]{{0,{LONGEST_STATEMENT}}})")
_TEXT_COMMAND = re.compile(r"\\(?:text|math)[a-z]{0,4} ?\{([^{}]*)\}")
_ORNAMENT = re.compile(r"\*+|`|\\[()\[\]]|</?(?:b|strong)>|[\u2700-\u27bf\ufe0f]")
_SPACE = re.compile(r"\\[ ,;]|\s+")


class StatedTask(Task):
    """Takes the last marked answer, a "final" or boxed one first, and else an unmarked one."""

    def marked_answer(self, statement: str, conversation: Conversation) -> str | None:
        """Read the words after a marker, or in a box."""
        raise NotImplementedError

    def unmarked_answer(self, text: str, conversation: Conversation) -> str | None:
        """Read a whole reply that marks no answer."""
        raise NotImplementedError

    def find_answer(self, text: str, conversation: Conversation) -> str | None:
        return self.read(Reply(text, "stop", tokens=0), conversation).value

    def read(self, reply: Reply, conversation: Conversation) -> Reading:
        complete = reply.finish_reason == "stop"
        content = without_thought(reply.text, complete)
        found: list[tuple[Form, str]] = []
        for _, form, statement in sorted(_statements(content, complete))[-MOST_STATEMENTS:]:
            value = self.marked_answer(undecorated(statement), conversation)
            if value:
                found.append((form, value))
        if not found:
            value = self.unmarked_answer(content.strip(), conversation) if complete else None
            return Reading.of(value, reply.text, complete)
        form, value = ([each for each in found if each[0] != "line"] or found)[-1]
        return Reading.of(value, reply.text, complete, form, len({each for _, each in found}))


def undecorated(text: str) -> str:
    """Drop the Markdown and LaTeX that only set off a short text."""
    text = _ORNAMENT.sub("", _TEXT_COMMAND.sub(r"\1", text))
    return _SPACE.sub(" ", text).lstrip(" _#>").rstrip(" _>")


def _statements(text: str, complete: bool) -> Iterator[tuple[int, Form, str]]:
    """Yield the place, form and words of each; of a cut-off text, those that visibly end."""
    for start, _, inside in closed_boxes(text):
        yield start, "boxed", inside[:LONGEST_STATEMENT]
    markers = list(_MARKER.finditer(text))[-MOST_STATEMENTS:]
    for marker, following in zip_longest(markers, markers[1:]):
        stated = _STATED.match(text, marker.end(), following.start() if following else len(text))
        if stated is None or "\\boxed" in stated[1]:
            continue
        words, closing_tag, _ = stated[1].partition("</answer>")
        form: Form = "final" if marker.lastgroup else "line"
        ended = bool(closing_tag) or stated.end() < len(text)
        if complete or (ended and form == "final"):
            yield marker.start(), form, words
