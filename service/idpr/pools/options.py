"""Find the options of a multiple-choice row, in the shapes that public sets give them."""

import ast
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

from idpr.pools.chats import CHATS
from idpr.pools.columns import OPTION_GOLDS, OPTIONS
from idpr.storage.rows import Row, is_empty, plain

# "A", "option_a", "opa", "answerA", "choice1", "sol1", "ending0"
_COLUMN = re.compile(r"(?P<stem>(?:option|opt|op|choice|answer|sol|ending)_?)?(?P<mark>[a-j]|\d)")
_WRONG = re.compile(r"(?:(?:best_)?incorrect_answer|wrong_answer|distractor)_?\d*")
_RIGHT = ("correct_answer", "best_answer", "answer")
_LABEL = re.compile(r"\(?([A-Za-z]) ?(?:[)\]]|[.:](?=\s))\s*")
_LABEL_IN_TEXT = re.compile(r"(?:^|\s*[,;\n]\s*|\s+)\(?([A-Za-z]) ?(?:\)|[.:](?=\s))\s*")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


@dataclass(frozen=True, slots=True)
class RowOptions:
    texts: list[str]
    labels: list[str]  # as the file's gold names them
    columns: tuple[str, ...]
    right: str | None = None  # its letter, where the options themselves say

    @property
    def lines(self) -> str:
        return "\n".join(f"{LETTERS[at]}. {text}" for at, text in enumerate(self.texts))


def options_in(row: Row) -> RowOptions | None:
    options = _marked(row) or _in_one_cell(row) or _in_columns(row)
    if options and not 2 <= len(options.texts) <= len(LETTERS):
        raise row.fault(f"{options.columns[0]!r} must list from 2 to {len(LETTERS)} options.")
    return options


def _marked(row: Row) -> RowOptions | None:
    """Read options that say which is right, as GPQA's, SciQ's and TruthfulQA's do."""
    wrong = [key for key in row.cells if _WRONG.fullmatch(key) and row.text(key)]
    right = row.filled(_RIGHT)
    if wrong and right:
        texts = [row.cells[key] for key in (right, *wrong)]
        return _shuffled(row, texts, [1] + [0] * len(wrong), (right, *wrong))
    column = row.filled(("mc1_targets", "target_scores"))
    if column is None:
        return None
    marks = row.parsed(column)
    if not isinstance(marks, dict):
        raise row.fault(f"{column!r} must be an object of options and their marks.")
    if isinstance(marks.get("choices"), list) and isinstance(marks.get("labels"), list):
        return _shuffled(row, marks["choices"], marks["labels"], (column,))
    return _shuffled(row, list(marks), list(marks.values()), (column,))


def _shuffled(
    row: Row, cells: list[object], marks: Sequence[object], columns: tuple[str, ...]
) -> RowOptions:
    """Such files put the right option first, so each row gets an order of its own."""
    texts = _texts(row, cells, columns[0])
    if marks.count(1) != 1 or len(marks) != len(texts):
        raise row.fault(f"{columns[0]!r} must mark exactly one option as right.")
    salt = "\n".join((row.text(row.filled(("question",))) or "", *sorted(texts)))
    order = sorted(texts, key=lambda text: hashlib.sha256(f"{salt}\n{text}".encode()).digest())
    right = LETTERS[order.index(texts[marks.index(1)]) % len(LETTERS)]
    return RowOptions(order, list(LETTERS[: len(order)]), columns, right)


def _in_one_cell(row: Row) -> RowOptions | None:
    column = row.filled(OPTIONS)
    if column is None:
        return None
    cell, labels = plain(row.cells[column]), None
    if isinstance(cell, str):
        cell = _split(row, cell, column)
    if isinstance(cell, dict) and isinstance(cell.get("text"), list):
        labels, cell = cell.get("label"), cell["text"]
    elif isinstance(cell, dict) and all(len(label) <= 2 for label in cell):
        labels = sorted(cell, key=lambda each: (len(each), each))
        cell = [cell[label] for label in labels]
    elif isinstance(cell, list) and all(isinstance(each, dict) for each in cell):
        labels = [each.get("label", each.get("key")) for each in cell]
        cell = [each.get("text", each.get("value", each.get("content"))) for each in cell]
    if isinstance(cell, dict) and row.filled(CHATS):  # Ollama's `options` are a request's settings
        return None
    if not isinstance(cell, list):
        raise row.fault(f"{column!r} must be a list of options, or an object of them by letter.")
    texts = _without_labels(_texts(row, cell, column))
    named = [row.as_text(label, column) or "" for label in labels] if labels else []
    return RowOptions(texts, named if any(named) else list(LETTERS[: len(texts)]), (column,))


def _split(row: Row, text: str, column: str) -> list[str]:
    """Read a list that Python or NumPy printed, lettered text, or one option a line."""
    text = text.strip()
    if text.startswith("[") and not _QUOTED.sub("", text).strip("[], \n"):
        try:
            return [ast.literal_eval(quoted) for quoted in _QUOTED.findall(text)]
        except (SyntaxError, ValueError):
            raise row.fault(f"{column!r} is not a list. Write it as a JSON list.") from None
    starts: list[re.Match[str]] = []
    for label in _LABEL_IN_TEXT.finditer(text):
        if label[1].upper() == LETTERS[len(starts) % len(LETTERS)]:
            starts.append(label)
    texts = text.splitlines()
    if len(starts) > 1 and starts[0].start() == 0:
        ends = [*(label.start() for label in starts[1:]), len(text)]
        texts = [text[label.end() : end] for label, end in zip(starts, ends, strict=True)]
    if len(texts) < 2:
        raise row.fault(
            f"the options in {column!r} cannot be told apart. "
            "Write them as a JSON list, one to a line, or each after its letter."
        )
    return texts


def _in_columns(row: Row) -> RowOptions | None:
    families: dict[str, dict[str, str]] = {}
    for key in row.cells:
        found = _COLUMN.fullmatch(key) if len(key) <= 8 else None
        if found:
            families.setdefault(found["stem"] or "", {})[found["mark"]] = key
    for stem, family in families.items():
        marks = "".join(sorted(family))
        is_lettered = "abcdefghij".startswith(marks)
        is_numbered = bool(stem) and marks in "0123456789"[: len(marks) + 1]  # from 0 or from 1
        if len(marks) < 2 or not (is_lettered or is_numbered):
            continue
        columns = tuple(family[mark] for mark in marks)
        texts = _without_labels(_texts(row, [row.cells[key] for key in columns], columns[0]))
        if texts and (stem or _are_options(row, len(texts))):
            return RowOptions(texts, list(LETTERS[: len(texts)]), columns)
    return None


def _are_options(row: Row, count: int) -> bool:
    """Columns that are just called a, b and c may be the numbers of a sum."""
    gold = row.text(row.filled(OPTION_GOLDS)) or ""
    return count > 3 or (count > 2 and not gold) or gold.upper() in tuple(LETTERS[:count])


def _texts(row: Row, cells: list[object], column: str) -> list[str]:
    while cells and is_empty(cells[-1]):  # rows with fewer options than the table has columns
        cells = cells[:-1]
    texts = [row.as_text(cell, column) or "" for cell in cells]
    if not all(texts):
        raise row.fault(f"option {texts.index('') + 1} is empty. Fill it in or remove the row.")
    return texts


def _without_labels(texts: list[str]) -> list[str]:
    """Drop the letters of "A) 4" and "(B)7", but only where all the options have theirs."""
    bare = []
    for letter, text in zip(LETTERS, texts, strict=False):
        label = _LABEL.match(text)
        if not label or label[1].upper() != letter or label.end() == len(text):
            return texts
        bare.append(text[label.end() :])
    return bare
