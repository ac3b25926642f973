"""Questions whose answer is yes or no."""

import re

from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.records import Reply
from idpr.tasks.stated import LONGEST_STATEMENT, StatedTask, undecorated
from idpr.tasks.wording import manner, said_in, support
from idpr.tasks.words import NEGATIONS, words_in

_VALUES = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_GOLDS = {"1": "yes", "1.0": "yes", "y": "yes", "0": "no", "0.0": "no", "n": "no"}
# "No one knows", "True north" and "Yes and no" are no answers.
_VERDICT = re.compile(
    r"[\"'“(]?(?:(?:so|thus|therefore|hence|well|in short|overall|clearly|definitely|probably"
    r"|i(?: would|'d) say),? )?"
    r"(yes|no|true|false)[\"'”)]?(?! ?(?:,|/|,? and|,? or) ?(?:yes|no|true|false)(?:[.?!,;:]|$))"
    r"(?: ?[.,;:!—–(}]| - |$| (?:because|since|as|but|it|i|he|she|they|we|you|the|this|that)\b)"
)
_JUDGEMENT = re.compile(
    r"(?:^|, )(?:it|this|that|(?:the|this|that) (?:statement|claim|assertion))(?: is|'s) "
    r"(?:therefore |indeed )?(not )?(true|false)(?:[.,;:!]|$| because)"
)
# A verdict that ends a sentence, after its reasons: "Rule 4 applies, so yes".
_CONCLUSION = re.compile(
    r"(?:[,;:—–]| -|\.\.\.) ?(?:and )?(?:so|thus|therefore|hence|but|actually|wait|i mean),? "
    r"(?:(?:actually|overall|it's|it is),? )?[\"'“]?(yes|no|true|false)[\"'”]?[.!]*$"
)
_LAST_SENTENCE = re.compile(r".*[.!?] ")
# "No. 4" is a verdict in "No. 4 is not prime", and a number in "No. 4 applies".
_NO_AND_NUMBER = re.compile(r"[\"'“(]?no\.( ?)#?(\d{1,9})\b")
_OF_AN_ITEM = re.compile(
    r"(?:\(\w\))?(?: (?:also|clearly|only|explicitly|still))?"
    r" (?:appl(?:y|ies)|says|states|reads|covers|allows|permits|forbids|prohibits|requires"
    r"|governs|mentions|matches|fits|holds|(?:in|on|of) the (?:list|rules|policy|terms))\b"
    r"|,? (?:and|or) no\. ?\d|.*\byes\b"
)


class BooleanTask(StatedTask):
    name = "boolean"
    version = 2

    def marked_answer(self, statement: str, conversation: Conversation) -> str | None:
        return _only(_verdicts(statement, conversation))

    def unmarked_answer(self, text: str, conversation: Conversation) -> str | None:
        first = undecorated(text[:LONGEST_STATEMENT].partition("\n")[0])
        last = undecorated(text[-LONGEST_STATEMENT:].rpartition("\n")[2])
        last = _LAST_SENTENCE.sub("", last, count=1)
        return _only(_verdicts(first, conversation) | _verdicts(last, conversation))

    def read_gold(self, gold: str, conversation: Conversation) -> str | None:
        return _GOLDS.get(gold.strip().lower()) or self.find_answer(gold, conversation)

    def evidence(
        self, conversation: Conversation, reply: Reply, answer: str | None
    ) -> dict[str, float]:
        content = without_thought(reply.text)
        ask = words_in(conversation.question[-LONGEST_STATEMENT:].lower())
        return {
            **manner(content),
            "answer_is_yes": answer == "yes",
            "negated_question": not NEGATIONS.isdisjoint(ask),
            "reply_supported": support(content, conversation),
        }


def _only(verdicts: set[str]) -> str | None:
    return verdicts.pop() if len(verdicts) == 1 else None


def _verdicts(sentence: str, conversation: Conversation) -> set[str]:
    """Read the verdicts that open and that close a sentence, or else one inside it."""
    lower = sentence.lower()
    if lower.startswith("if "):
        return set()
    opening = None if _opens_with_an_item(lower, conversation) else _VERDICT.match(lower)
    verdicts = {_VALUES[found[1]] for found in (opening, _CONCLUSION.search(lower)) if found}
    judgement = _JUDGEMENT.search(lower)
    if verdicts or judgement is None:
        return verdicts
    holds = (judgement[2] == "true") != bool(judgement[1])
    return {"yes" if holds else "no"}


def _opens_with_an_item(lower: str, conversation: Conversation) -> bool:
    """Say whether an opening "No." stands for "number"."""
    found = _NO_AND_NUMBER.match(lower)
    if found is None:
        return False
    space, number = found.groups()
    if not space or _OF_AN_ITEM.match(lower, found.end()):
        return True
    numbered = rf"(?:\bno\. ?|#){number}\b|^ *{number}[.)] "
    return re.search(numbered, said_in(conversation), re.MULTILINE) is not None
