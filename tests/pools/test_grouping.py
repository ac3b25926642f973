"""Twins are grouped, and problems loaded, without holding them in memory."""

import json
import tracemalloc

from idpr.cli.collecting import _load, _read
from idpr.conversation import Conversation
from idpr.pools.columns import ProblemColumns
from idpr.pools.spool import RowSpool
from idpr.pools.twins import grouped, twin_families, with_groups
from idpr.pools.workspace import Workspace
from idpr.records import Problem
from idpr.storage.database import scratch_database
from idpr.tasks import Task


class Words(Task):
    name = "words"

    def twin_keys(self, conversation):
        return conversation.question.split()


def problems(*questions):
    return [Problem.of(Conversation.of(question)) for question in questions]


def peak_of_loading_and_grouping(folder, count):
    rows = (json.dumps({"question": f"{n} {n // 2}x {'y' * 500}"}) for n in range(count))
    folder.mkdir()
    (file := folder / "mine.jsonl").write_text("\n".join(rows))
    tracemalloc.start()
    try:
        with Workspace(folder / "pool") as workspace, scratch_database() as db:
            spool = RowSpool(db)
            spool.add(_read([str(file)], ProblemColumns(), None))
            task = _load(workspace, spool, None, Words(), is_service=False)
            assert workspace.job.total == count
            heads = sum(each.id == each.group for each in grouped(spool.problems, task))
            assert heads == count // 2
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_ten_times_the_problems_take_only_a_few_bytes_more_each(tmp_path, monkeypatch):
    monkeypatch.setattr("idpr.pools.job_writes.LOAD", 10_000)
    few = peak_of_loading_and_grouping(tmp_path / "few", 200)
    many = peak_of_loading_and_grouping(tmp_path / "many", 2000)
    assert many - few < 1800 * 40


def test_twins_of_twins_take_the_first_stored_group_or_else_the_first_id():
    first, second, bridge, stored, alone, twin = problems("a", "b", "a b c", "c", "d", "d e")
    stored = Problem(stored.id, stored.question, group="old")
    given = [first, second, bridge, stored, alone, twin]
    assert [each.group for each in with_groups(given, Words())] == [*["old"] * 4, *[alone.id] * 2]


def test_a_key_that_over_24_problems_share_is_a_template():
    for count, families in ((24, 1), (25, 25)):
        given = problems(*(f"solve {n}" for n in range(count)))
        assert len(set(twin_families(given, Words()))) == families
