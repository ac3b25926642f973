"""Read problems from the files that people have."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import msgspec

from idpr.conversation import Conversation, Message, problem_id
from idpr.errors import BadInput
from idpr.pools.chats import conversation_of, split_reply, unwrapped
from idpr.pools.columns import MEDIA, NONE, REPLIES, SOURCES, ProblemColumns
from idpr.pools.gold_cells import gold_of_reply
from idpr.pools.golds import GoldReader
from idpr.pools.intake import Skipped
from idpr.pools.questions import asked_in
from idpr.pools.spare_columns import SpareColumns
from idpr.records import Problem
from idpr.storage.rows import Row, column_key, plain
from idpr.storage.tables import file_rows, is_dataset, source_rows, stem

MAX_QUESTION_CHARS = 32_000
TOTAL = "it is a spreadsheet's total"

_TOTALS = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|average):?", re.IGNORECASE)
_USUAL = ProblemColumns()
_STORED_COLUMNS = {each.name for each in fields(Problem)}


@dataclass(frozen=True, slots=True)
class ProblemRow:
    place: str
    problem: Problem


class ProblemFile:
    """Streams the problems of one file, which `rows` reads from its start each time."""

    def __init__(
        self, rows: Callable[[], Iterable[Row]], name: str, columns: ProblemColumns
    ) -> None:
        self.name = name  # the source of rows that name none
        self.holds_replies = False  # whether it is a log, whose replies an import would keep
        self.spare = SpareColumns(columns)
        self._rows = rows
        self._columns = columns
        self._names_columns = columns != _USUAL
        self._golds = GoldReader(columns, rows)

    @classmethod
    def named(cls, source: str, columns: ProblemColumns = _USUAL) -> "ProblemFile":
        """Open a path, or the data set OWNER/NAME[:CONFIG][:SPLIT]."""
        return cls(partial(source_rows, source, columns.known), source_name(source), columns)

    @classmethod
    def at(cls, path: Path, columns: ProblemColumns, name: str) -> "ProblemFile":
        """Open a local file, which its owner knows as `name`."""
        return cls(partial(file_rows, path, name, columns.known), stem(name), columns)

    def rows(self) -> Iterator[ProblemRow | Skipped]:
        for number, row in enumerate(self._rows()):
            if number == 0:
                self._check_names(row)
            yield self._read_bare(row) or self._read_stored(row) or self._read(row)

    def problems(self) -> Iterator[Problem]:
        """For a caller that shows no skipped rows, any but a total is a fault."""
        for row in self.rows():
            if isinstance(row, ProblemRow):
                yield row.problem
            elif row.reason != TOTAL:
                raise BadInput(f"{row.place}: {row.reason}. Remove the row.")

    def _check_names(self, row: Row) -> None:
        named = [("source", self._columns.source)]
        named += [("context", name) for name in self._columns.context if name != NONE]
        for role, name in named:
            if name and column_key(name) not in row.cells:
                raise row.missing(role, name)

    def _read_bare(self, row: Row) -> ProblemRow | None:
        """Take a question and its gold at three times the speed, as large batches are of these."""
        cells = row.cells
        if self._names_columns or row.separator:
            return None
        gold_column = "gold" if "gold" in cells else "answer"
        if not cells.keys() <= {"question", gold_column, "source"}:
            return None
        asked, gold = cells.get("question"), cells.get(gold_column)
        if not isinstance(asked, str) or isinstance(gold, list | dict):
            return None
        question = row.text("question")
        if not question or question.startswith("[") or len(question) > MAX_QUESTION_CHARS:
            return None
        source = row.as_text(cells.get("source"), "source") or self.name
        problem = Problem(problem_id(question), question, row.as_text(gold, gold_column), source)
        return ProblemRow(row.place, problem)

    def _read_stored(self, row: Row) -> ProblemRow | None:
        """Take an unchanged row of a pool's own file as it is, so that its id and group stay."""
        if self._names_columns or not row.cells.keys() >= _STORED_COLUMNS:
            return None
        try:
            stored = msgspec.convert(plain(row.cells), Problem)
            again = Problem.of(stored.conversation, stored.gold, stored.source)
            msgspec.json.encode(stored)  # which refuses text that is not UTF-8
        except (msgspec.ValidationError, UnicodeError, RecursionError):
            return None
        if replace(again, group=stored.group) != stored:
            return None
        return ProblemRow(row.place, replace(stored, source=stored.source or self.name))

    def _read(self, given: Row) -> ProblemRow | Skipped:
        row = unwrapped(given)
        asked = asked_in(row, self._columns)
        messages, reply = split_reply(asked.messages)
        conversation = _checked(row, conversation_of(row, messages))
        if row.separator and _TOTALS.fullmatch(conversation.question):
            return Skipped(row.place, TOTAL)
        media = row.filled(MEDIA)
        if media:
            return Skipped(row.place, f"its question needs the media in {media!r}")
        is_logged = _has_completion(row)
        self.holds_replies |= is_logged
        gold, column = None, self._golds.column(row, asked.options)
        if self._columns.gold != NONE and not (is_logged and column in REPLIES):
            gold = self._golds.read(row, asked.options, is_structured(conversation))
            if gold is None and reply:
                gold = gold_of_reply(reply)
        source = row.column(self._columns.source, SOURCES)
        problem = Problem.of(conversation, gold, row.text(source) or self.name)
        if row is given and not is_logged:  # a request's other fields are its settings
            self.spare.check(row, problem, column, asked.used | {source or ""})
        return ProblemRow(row.place, problem)


def read_problems(source: str, columns: ProblemColumns = _USUAL) -> Iterator[Problem]:
    return ProblemFile.named(source, columns).problems()


def source_name(source: str) -> str:
    return source.partition(":")[0].partition("/")[2] if is_dataset(source) else stem(source)


def is_structured(conversation: Conversation) -> bool:
    if conversation.tools or conversation.response_format:
        return True
    return any("json" in message.text.lower() for message in conversation.messages)


def _checked(row: Row, conversation: Conversation) -> Conversation:
    if not conversation.is_bare:
        return conversation
    question = row.as_text(conversation.question, "question") or ""
    if len(question) > MAX_QUESTION_CHARS:
        raise row.fault(
            f"the question has {len(question):,} characters; the limit is {MAX_QUESTION_CHARS:,}."
        )
    return Conversation((Message("user", question),))


def _has_completion(row: Row) -> bool:
    """Tell a logged request: what a model replied to it is no gold."""
    response = plain(row.cells.get(row.filled(REPLIES) or ""))
    return isinstance(response, dict) and not response.keys().isdisjoint(
        ("choices", "body", "error")
    )
