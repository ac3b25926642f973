"""Read the files of an import into rows with replies, whatever their shapes."""

from collections.abc import Iterator, Sequence
from functools import partial

from idpr.errors import BadInput
from idpr.pools.chats import conversation_of, split_reply, unwrapped
from idpr.pools.columns import GOLDS, MEDIA, REPLIES, SOURCES, ProblemColumns
from idpr.pools.golds import GoldReader
from idpr.pools.importing import logs
from idpr.pools.importing.pairs import STAGES, is_pair, paired_replies
from idpr.pools.importing.replies import ImportedRow
from idpr.pools.intake import Skipped
from idpr.pools.problems import is_structured, source_name
from idpr.pools.questions import asked_in
from idpr.records import Problem
from idpr.storage.rows import BadRow, Row
from idpr.storage.tables import source_rows

_GOLDS = tuple(name for name in GOLDS if name not in REPLIES)
_RATINGS = ("label", "result", "correct")  # in a log, these may be said of the reply


class _Source:
    """One file of an import."""

    def __init__(self, source: str, stages: Sequence[str] | None, columns: ProblemColumns) -> None:
        known = {*columns.known, *(stages or STAGES), *logs.RESPONSES, "custom_id"}
        self.name = source_name(source)
        self.rows = partial(source_rows, source, known)
        self._stages, self._columns = stages, columns
        self._golds = GoldReader(columns, self.rows, _GOLDS)
        self._request_ids = logs.RequestIds(self.name)

    def read(self, given: Row) -> ImportedRow:
        row = unwrapped(given)
        asked, request_id = asked_in(row, self._columns), ""
        messages = asked.messages
        media = row.filled(MEDIA)
        if media:
            raise row.fault(f"its question needs the media in {media!r}.")
        if is_pair(row, self._stages):
            replies = paired_replies(row, self._stages)
        else:
            last_turn = None
            if not row.filled(logs.RESPONSES):
                messages, said = split_reply(messages)
                last_turn = row.parsed(asked.column)[-1] if said else None
            replies = {"slow": logs.logged_reply(row, last_turn)}
            request_id = self._request_ids.of(row)
        conversation, gold = conversation_of(row, messages), None
        if not request_id or self._golds.column(row, asked.options) not in _RATINGS:
            gold = self._golds.read(row, asked.options, is_structured(conversation))
        problem = Problem.of(conversation, gold, row.text(row.filled(SOURCES)) or self.name)
        return ImportedRow(row.place, problem, replies, request_id)


def read_imports(
    sources: Sequence[str], stages: Sequence[str] | None, columns: ProblemColumns
) -> Iterator[ImportedRow | Skipped]:
    """Logs hold failures and requests of other kinds, so a row that cannot be used is skipped."""
    files = [_Source(each, stages, columns) for each in dict.fromkeys(sources)]
    for source, row in _joined_rows(files):
        try:
            yield row if isinstance(row, Skipped) else source.read(row)
        except BadRow as fault:
            yield Skipped(fault.place, fault.cause)


def _joined_rows(sources: Sequence[_Source]) -> Iterator[tuple[_Source, Row | Skipped]]:
    """Yield each row; a batch's input and output, which may be in any order, as one."""
    inputs: dict[str, tuple[_Source, Row]] = {}
    outputs: list[tuple[_Source, Row]] = []
    for source in sources:
        for row in source.rows():
            if logs.is_batch_input(row):
                _, first = inputs.setdefault(str(row.cells["custom_id"]), (source, row))
                if first.cells != row.cells:
                    raise BadInput(
                        f"{row.place}: its custom_id is also that of {first.place}. "
                        "Import each batch's input and output in a command of their own."
                    )
            elif logs.is_batch_output(row):
                outputs.append((source, row))
            else:
                yield source, row
    answered = set()
    for source, output in outputs:
        name = str(output.cells["custom_id"])
        if name in inputs:
            answered.add(name)
            yield inputs[name][0], logs.joined(inputs[name][1], output)
        else:
            yield source, Skipped(output.place, "no batch input has its custom_id")
    yield from (request for name, request in inputs.items() if name not in answered)
