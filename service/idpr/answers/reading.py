"""Read a reply's final answer, and how well it was stated."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from idpr.answers.keys import answer_key
from idpr.answers.phrases import bare_value
from idpr.answers.statements import BOX, Form, Statement, statements
from idpr.answers.thoughts import without_thought
from idpr.answers.units import unit_after
from idpr.answers.unmarked import unmarked_value

REPEATING = 0.5  # the repetition from which a reply is penalised
TAIL_CHARS = 4000  # a loop shows at the end of a text, however long the text is
WORD_CHARS = 16  # a longer run counts as several words

_PRECEDENCE = {"final": 3, "boxed": 2, "hash": 1, "line": 0}
_WORD = re.compile(rf"\S{{1,{WORD_CHARS}}}")
_HEDGE = re.compile(r"-?[\d.]{1,20} or -?[\d.]{1,20}")
_SECOND_THOUGHT = re.compile(
    r"\b(?:wait|actually|however|mistake|wrong|incorrect|correction|re-?check|step \d)", re.I
)
_NEW_PROBLEM = re.compile(
    r"\n[-#*\[ \d.]{0,12}(?:"
    r"(?P<titled>(?:question|problem|exercise|human|user|q|问题|题目|pregunta|frage|вопрос)"
    r"(?: ?\d{1,4})?[*\] ]{0,3}[:：\n])"
    r"|(?:find|determine|what|how many|how much|solve|compute|evaluate|simplify)\b"
    r"|(?:given|if|let|suppose)\b[^\n]{0,400}?(?:\?|\bfind\b|\n1\. Find\b))",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Reading:
    """A reply's answer, with the evidence of its form."""

    value: str | None
    form: Form
    candidates: int  # distinct stated answers
    conflicting: bool
    repetition: float
    truncated: bool
    penalty: float  # 1 when the answer is missing, conflicting, repeating or truncated
    unit: str = ""  # of measure, which a number's value leaves out

    @property
    def with_unit(self) -> str | None:
        """The answer as it is graded, since 5 cm is not 5 m."""
        return f"{self.value} {self.unit}" if self.unit else self.value

    @classmethod
    def of(
        cls, value: str | None, text: str, complete: bool, form: Form = "line", candidates: int = 1
    ) -> "Reading":
        """Describe the answer that was found in a reply's text."""
        if value is None:
            form, candidates = "none", 0
        repeated = repetition(text)
        flawed = candidates != 1 or repeated >= REPEATING or not complete
        return cls(value, form, candidates, candidates > 1, repeated, not complete, float(flawed))


def read_answer(text: str, finish_reason: str = "stop", *, in_prose: bool = True) -> Reading:
    """Read the answer in time linear in the text; only the finish reason "stop" is complete.

    Without `in_prose`, an answer must be marked or be the whole reply.
    """
    complete = finish_reason == "stop"
    content = without_thought(text, complete)
    found = statements(content, complete)
    if not complete:  # "the answer is" comes up in passing all through a cut-off thought
        found = [statement for statement in found if statement.form != "line"]
    if found:
        own = _before_next_problem(content, found)
        start, end, form, stated = max(reversed(own), key=lambda each: _PRECEDENCE[each.form])
        reading = Reading.of(stated, text, complete, form, _distinct(found))
        return _with_unit(reading, content[start:end])
    if not complete or BOX.search(content):
        return Reading.of(None, text, complete)
    value = unmarked_value(content) if in_prose else bare_value(content.strip())
    return _with_unit(Reading.of(value, text, complete), content[-TAIL_CHARS:])


def repetition(text: str) -> float:
    """Return the share of four-word runs near the end of a text that repeat an earlier one."""
    words = text[-TAIL_CHARS:].split()
    if words and max(map(len, words)) > WORD_CHARS:
        words = _WORD.findall(text[-TAIL_CHARS:])
    runs = len(words) - 3
    if runs < 2:
        return 0.0
    return 1 - len(set(zip(words, words[1:], words[2:], words[3:], strict=False))) / runs


def _with_unit(reading: Reading, statement: str) -> Reading:
    unit = unit_after(reading.value, statement) if reading.value else ""
    return replace(reading, unit=unit) if unit else reading


def _before_next_problem(text: str, found: list[Statement]) -> list[Statement]:
    """Leave out the answers to problems that a model made up after it had answered ours."""
    for count, (before, after) in enumerate(pairwise(found), 1):
        between = text[before.end : after.start]
        problem = _NEW_PROBLEM.search(between)
        if not problem or (before.form == "line" and not problem["titled"]):
            continue
        if not problem["titled"] and before.form != after.form:  # a step on the way to the answer
            continue
        if not _SECOND_THOUGHT.search(between, 0, problem.start()):
            return found[:count]
    return found


def _distinct(found: list[Statement]) -> int:
    values = {statement.value for statement in found}
    if len(values) == 1:
        return 2 if _HEDGE.fullmatch(found[0].value) else 1
    return len({answer_key(value).rpartition("=")[2] for value in values})
