"""Find the lettered options that a question lists."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from idpr.conversation import Conversation
from idpr.tasks.protocol import IN_FLIGHT

ASK_CHARS = 160  # at the end of a stem, that say what is asked

_ON_OWN_LINE = re.compile(
    r"\n[-*• \t]{0,8}(?:[Oo]ption )?[(\[（]?(?P<letter>[A-Za-z])"
    r"(?P<mark>[)\]）、．]|[.:](?![A-Za-z]\.)(?=[\s*]|[^a-z])| - )\**"
)
_IN_LINE = re.compile(
    r"(?:\\text(?:bf|rm)? ?\{ ?\(|(?<![^\s,;:?$}])\(?)(?P<letter>[A-Ja-j])"
    r"(?P<mark>\)|[.:](?= ))(?: ?\})?"
)
_ASKS = re.compile(
    r"(?:find|calculate|compute|determine|evaluate|solve|simplify|prove|show|explain|describe|write"
    r"|state|give|list|sketch|draw|what|how|why|which)\b|.*\?$",
    re.IGNORECASE,
)
_ANNOUNCED = re.compile(
    r"\b(?:options|choices|multiple.choice|(?:choose|select|pick) (?:one|from|the (?:best|correct))"
    r"|which (?:of|one|option|answer|statement)|the letter)\b|(?:^|[.,?:\n] ?)which\b",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"^\\ |(?:\\q?quad|[,;]|,? or)$")


@dataclass(frozen=True, slots=True)
class Options:
    stem: str  # what comes before them
    texts: dict[str, str]  # by capital letter

    @property
    def ask(self) -> str:
        return self.stem[-ASK_CHARS:]


def options_of(conversation: Conversation) -> Options | None:
    """Find the options in the question, or else in the instructions."""
    options = listed_options(conversation.question)
    if options:
        return options
    options = listed_options(conversation.instructions)
    if options:
        return Options(conversation.question, options.texts)
    return None


@lru_cache(maxsize=IN_FLIGHT)  # finding the task, each reading and the evidence all ask
def listed_options(text: str) -> Options | None:
    """Find the last list from A on, unless it is a dialogue or the parts of an exercise."""
    text = "\n" + text
    return _listed(text, _ON_OWN_LINE) or _listed(text, _IN_LINE)


def _listed(text: str, label: re.Pattern[str]) -> Options | None:
    run = _last_run(text, label)
    if not run:
        return None
    bodies = [text[before.end() : after.start()] for before, after in pairwise(run)]
    last, _, after = text[run[-1].end() :].strip().partition("\n")
    texts = [_SEPARATOR.sub("", body.strip()).strip() for body in (*bodies, last)]
    stem = text[: run[0].start()].strip()
    if not all(texts):
        return None
    if not _ANNOUNCED.search(f"{stem[-ASK_CHARS:]} {after[:ASK_CHARS]}"):
        # Parts of an exercise, speakers, points and rules are lettered too.
        capitals, mark, on_lines = run[0]["letter"] == "A", run[0]["mark"], label is _ON_OWN_LINE
        usual = capitals and (mark != ":" if on_lines else mark == ")" and len(run) > 2)
        after_question = "?" in stem[-ASK_CHARS:] and (on_lines or len(run) > 2)
        before_question = "?" in after and "?" not in stem
        if not (usual or after_question) or before_question or all(map(_ASKS.match, texts)):
            return None
    letters = [found["letter"].upper() for found in run]
    return Options(stem, dict(zip(letters, texts, strict=True)))


def _last_run(text: str, label: re.Pattern[str]) -> list[re.Match[str]]:
    """Find the last labels that go A, B, C and so on in one style."""
    runs: dict[tuple[str, bool], list[re.Match[str]]] = {}
    last: list[re.Match[str]] = []
    for found in label.finditer(text):
        letter = found["letter"]
        style = (found["mark"], letter.isupper())
        run = runs.get(style)
        if letter in "Aa":
            runs[style] = [found]
        elif run and ord(letter) == ord(run[-1]["letter"]) + 1:
            run.append(found)
            last = run
    return last
