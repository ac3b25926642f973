"""Find each place where a text states its answer."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Literal, NamedTuple

from idpr.answers.notation import MAX_ANSWER_CHARS
from idpr.answers.phrases import (
    SENTENCE_END,
    VERDICT,
    bare_value,
    plain_value,
    sentence_value,
    without_rounding,
    worded_value,
)

Form = Literal["final", "boxed", "hash", "line", "none"]

BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BRACES = re.compile(rf"({BOX.pattern})|\\[\\{{}}]|[{{}}]")
_UNBRACED_BOX = re.compile(r"\\boxed ([^\s${}]{1,40})")
_LISTED = re.compile(
    r"(?:[\s$]|\\[()\[\]]|\\quad)*(?:,|,? ?and|\\text\{ ?and ?\}|,? ?or(?= ?[$\\(]*[a-z] ?=))"
    r"(?:[\s$]|\\[(\[]|\\quad)*"
    r"(?:\\?[a-zA-Z]+(?:_\{?\w\}?)? ?= ?)?"
)
# What a reply puts in a box when it speaks of the format.
_PLACEHOLDER = re.compile(
    r"(?:\\text\{)?[<\[]?(?:(?:your|the|my|final)[ _\\]{1,2}){0,2}(?:answer|result|number|value)"
    r"(?: here)?[>\]]?\}?",
    re.IGNORECASE,
)
_OF_FORMAT = re.compile(r"\b(?:form|format|like|using)\W{0,4}$")
_FIELD = re.compile(
    r"""["'](?:final[_ ]?)?(?:answer|result)["'] ?: ?"""
    r"""(?:"((?:[^"\\]|\\.){1,200})"|(-?[\d.eE+-]+))""",
    re.IGNORECASE,
)
_EXCLAIMED = re.compile(r"-?[$\d,.]+!+")
LARGEST_FACTORIAL = 12  # after a colon, a larger number with "!" is an exclamation
# Starting with one class of characters makes the search several times faster.
_MARKER = re.compile(
    r"[FfAaRr#<答О](?i:(?P<final>(?<=f)inal(?<![\w-]final)"
    r"(?:(?: answer)?[*_ ]{0,3}[:：]| answer[*_ ]{0,3}(?=\r?\n))|(?<=<)answer>)"
    r"|(?P<hash>(?<=#)(?<!##)###(?!#))"
    r"|(?P<line>nswer(?<=\banswer)(?: is\b:?|[*_ ]{0,3}:)|(?<=答)(?:案[是为為][:：]?|案?[:：])"
    r"|(?:(?<=r)(?:espuesta|esposta|éponse)|(?<=a)ntwort|(?<=о)твет)"
    r"(?: (?:es|é|est|ist|lautet)\b:?|[*_ ]{0,3}:)))"
)
# The rest of the marker's line or, when that is empty, the next line or displayed formula.
_STATED = re.compile(r"[\s*_:]*(?:(?:\\\[|\$\$)\s*)?([^\n]*?)(\n|</answer>|\Z)")
_NUMBER_NEXT = re.compile(r"[ *_:$\\(]{0,8}-?\d")
LEAD_IN = 200  # characters


class _Marker(NamedTuple):
    start: int
    end: int
    form: str | None


class Statement(NamedTuple):
    start: int
    end: int
    form: Form
    value: str


def statements(text: str, complete: bool) -> list[Statement]:
    """List the stated answers in order; in an incomplete text, only those that visibly end."""
    boxes = _boxes(text) if "box" in text else []
    marked = _marked(text, complete, boxes[-1].start if boxes else -1)
    fields = _fields(text) if "{" in text else []
    return sorted([*boxes, *marked, *fields])


def _fields(text: str) -> Iterator[Statement]:
    """Read the answer field of a reply in JSON."""
    for field in _FIELD.finditer(text):
        stated = (field[1] or field[2]).replace("\\\\", "\\")
        value = bare_value(stated) or sentence_value(stated) or worded_value(stated)
        if value and "\\boxed" not in stated:
            yield Statement(field.start(), field.end(), "final", value)


def _markers(text: str) -> list[_Marker]:
    """Find the markers; "Final: so the answer is" is one."""
    markers: list[_Marker] = []
    for found in _MARKER.finditer(text):
        marker = _Marker(*found.span(), found.lastgroup)
        if markers and _leads_to(text, markers[-1], marker):
            marker = markers.pop()._replace(end=marker.end)
        markers.append(marker)
    return markers


def _leads_to(text: str, first: _Marker, second: _Marker) -> bool:
    if first.form != "final" or second.form == "hash" or second.start - first.end > LEAD_IN:
        return False
    between = text[first.end : second.start].lstrip()
    opening, *rest = SENTENCE_END.split(between, maxsplit=1)
    if "\n" in between or "</" in between or (rest and bare_value(opening)):
        return False
    if rest or any(map(str.isdigit, between)):  # which may be the answer, unless another follows
        return second.form == "line" and _NUMBER_NEXT.match(text, second.end) is not None
    return True


def _marked(text: str, complete: bool, last_box: int) -> Iterator[Statement]:
    markers = _markers(text)
    for marker, following in zip_longest(markers, markers[1:]):
        stated = _STATED.match(text, marker.end, following.start if following else len(text))
        line = stated[1].strip() if stated else ""
        if stated is None or not line or "\\boxed" in line:
            continue
        ended = complete or bool(stated[2]) or following is not None
        if marker.form == "hash":  # "#### 2. Add them" is a heading
            value = bare_value(line) if ended else None
            if value:
                yield Statement(marker.start, stated.end(1), "hash", value)
            continue
        if line.endswith(("\\]", "$$")) and not line.startswith(("\\[", "$$")):
            line = line[:-2]
        first, *rest = SENTENCE_END.split(line[: MAX_ANSWER_CHARS + 1], maxsplit=1)
        first = _unexclaimed(first, in_sentence=text[marker.end - 1].isalpha())
        value = bare_value(first) if ended or rest else None
        leads_to_box = last_box > marker.start
        below = "\n" in text[marker.end : stated.start(1)]
        if below and (leads_to_box or _heads_a_step(text, marker, stated, bare=bool(value))):
            continue
        if value is None and ended and not leads_to_box:
            verdict = VERDICT.match(first)
            if verdict:
                value = verdict[1]
            elif marker.form == "final":
                value = sentence_value(line) or worded_value(first)
            elif following is None and not text[stated.end() :].strip():
                value = sentence_value(first) or worded_value(first)
        if value:
            form: Form = "final" if marker.form == "final" else "line"
            yield Statement(marker.start, stated.end(1), form, value)


def _unexclaimed(stated: str, in_sentence: bool) -> str:
    """Drop an exclamation mark that is no factorial."""
    plain = stated.replace("*", "")
    if not _EXCLAIMED.fullmatch(plain):
        return stated
    number = plain.rstrip("!")
    factorial = number.isdecimal() and len(number) < 3 and int(number) <= LARGEST_FACTORIAL
    return stated if factorial and not in_sentence else number


def _heads_a_step(text: str, marker: _Marker, stated: re.Match[str], bare: bool) -> bool:
    """Tell "Work out the final answer", where the working is still to come, from a statement."""
    after = text[stated.end() : stated.end() + LEAD_IN].lstrip()
    if stated[1].startswith("1. ") and after.startswith("2. "):
        return True
    named = text[max(marker.start - 4, 0) : marker.start].lower() == "the "
    return named and not bare and any(map(str.isdigit, after))


def _boxes(text: str) -> list[Statement]:
    """Read the boxes; those in a list ("a, b and c") are the parts of one answer."""
    groups: list[list[Statement]] = []
    for start, end, inside in sorted(closed_boxes(text)):
        value = plain_value(without_rounding(inside))
        sample = inside in ("X", "N") and _OF_FORMAT.search(text, max(start - 16, 0), start)
        if value and not sample and not _PLACEHOLDER.fullmatch(inside.strip()):
            gap = text[groups[-1][-1].end : start] if groups else ""
            if len(gap) > 30 or not _LISTED.fullmatch(gap):
                groups.append([])
            groups[-1].append(Statement(start, end, "boxed", value))
    return [
        Statement(
            group[0].start,
            group[-1].end,
            "boxed",
            ", ".join(dict.fromkeys(box.value for box in group)),
        )
        for group in groups
    ]


def closed_boxes(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the innermost boxes, which cannot overlap, in one pass over the braces."""
    for box in _UNBRACED_BOX.finditer(text):
        yield box.start(), box.end(), box[1]
    position = 0
    while opening := BOX.search(text, position):
        depth, position = 0, len(text)
        for brace in _BRACES.finditer(text, opening.end()):
            if brace[1]:
                opening, depth = brace, 0
            elif brace[0] == "{":
                depth += 1
            elif brace[0] == "}" and depth:
                depth -= 1
            elif brace[0] == "}":
                position = brace.end()
                yield opening.start(), position, text[opening.end() : brace.start()]
                break
