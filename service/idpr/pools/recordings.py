"""Live requests in SQLite, within limits of size and age."""

import asyncio
import logging
import sqlite3
import time
from asyncio import Future
from collections.abc import Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import msgspec

from idpr.conversation import Conversation
from idpr.errors import NotFound, StorageError
from idpr.pools.headers import TABLE, Header, header_id
from idpr.records import Outcome, Problem
from idpr.storage.database import PATIENCE, Database

log = logging.getLogger(__name__)

FORMAT = 2
RECORDINGS = "recordings.sqlite"

# `question` is a bare question as text, or any other conversation as a blob of JSON.
# A drawn row's audit `finished` at a time, and it `stands_for` its slow tokens over its chance.
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS recordings (
    request_id TEXT PRIMARY KEY, time REAL NOT NULL, size INTEGER NOT NULL, header INTEGER NOT NULL,
    problem_id TEXT NOT NULL, gold TEXT, question TEXT NOT NULL, outcome BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS recordings_by_time ON recordings (time);
{TABLE};
CREATE TABLE IF NOT EXISTS total (size INTEGER NOT NULL);
INSERT INTO total SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM total);
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON recordings
    BEGIN UPDATE total SET size = size + new.size; END;
CREATE TRIGGER IF NOT EXISTS changed AFTER UPDATE OF size ON recordings
    BEGIN UPDATE total SET size = size + new.size - old.size; END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON recordings
    BEGIN UPDATE total SET size = size - old.size; END;
CREATE TABLE IF NOT EXISTS drawn (
    number INTEGER PRIMARY KEY AUTOINCREMENT, request_id TEXT UNIQUE NOT NULL,
    workload TEXT NOT NULL, finished REAL, stands_for REAL NOT NULL DEFAULT 0,
    verdict TEXT, judge TEXT, judge_tokens INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS drawn_by_workload ON drawn (workload, number);
CREATE INDEX IF NOT EXISTS drawn_by_end ON drawn (workload, finished);
CREATE TRIGGER IF NOT EXISTS undrawn AFTER DELETE ON recordings
    BEGIN DELETE FROM drawn WHERE request_id = old.request_id; END;
CREATE TABLE IF NOT EXISTS learned (
    workload TEXT PRIMARY KEY, state BLOB NOT NULL, serving_plan BLOB NOT NULL)
"""
NOT_RECORDED = "No recording has this request id: it was not recorded, or has expired."
ROW_OVERHEAD = 160  # bytes of keys and indexes
SCRUB_EVERY = 0.25  # seconds
# Statements are few and large, as after each the thread waits for a busy gateway to let it run.
ROWS_AT_ONCE = 250
_DROP_OLDEST = """
DELETE FROM recordings WHERE rowid IN (
    SELECT id FROM (
        SELECT id, sum(size) OVER (ORDER BY id) - size AS freed_before
        FROM (SELECT rowid AS id, size FROM recordings ORDER BY rowid LIMIT ?))
    WHERE freed_before < ?)
"""


@dataclass(frozen=True, slots=True)
class Recording:
    request_id: str
    problem: Problem  # its gold comes later, as feedback
    header: Header
    outcome: Outcome
    amends: bool = False  # completes an earlier one, and is dropped if that has been deleted


class Recordings:
    def __init__(self, folder: Path, max_bytes: float, max_age: float) -> None:
        self.folder = folder
        self.database = Database(folder / RECORDINGS, SCHEMA, FORMAT)
        self._max_bytes = max_bytes
        self._max_age = max_age
        self._scrubbing: asyncio.Task[None] | None = None

    def add(self, recordings: Sequence[Recording]) -> Future[None]:
        """Store these, and drop the oldest that are past a limit."""

        def work(db: sqlite3.Connection) -> None:
            new = [each for each in recordings if not each.amends]
            for start in range(0, len(new), ROWS_AT_ONCE):
                _insert(db, new[start : start + ROWS_AT_ONCE])
            for recording in recordings:
                if recording.amends:
                    _amend(db, recording)
            db.execute("DELETE FROM recordings WHERE time < ?", (time.time() - self._max_age,))
            while (held := db.execute("SELECT size FROM total").fetchone()[0]) > self._max_bytes:
                db.execute(_DROP_OLDEST, (ROWS_AT_ONCE, held - self._max_bytes))

        return self.database.submit(work)

    async def expire(self) -> None:
        if self.database.path.exists():
            await self.add([])
            await self._scrub()

    async def grade(self, request_id: str, gold: str) -> None:
        await self._change("UPDATE recordings SET gold = ?", gold, request_id)

    async def delete(self, request_id: str) -> None:
        await self._change("DELETE FROM recordings", request_id)
        await self._scrub()

    def close(self) -> None:
        if self._scrubbing:
            self._scrubbing.cancel()
        self.database.close()

    async def _change(self, statement: str, *values: str) -> None:
        query = f"{statement} WHERE request_id = ? RETURNING 1"
        if not self.database.path.exists() or not await self.database.rows(query, *values):
            raise NotFound(NOT_RECORDED)

    async def _scrub(self) -> None:
        """Wipe deleted rows from the write-ahead log: now, or once no reader is in the way."""
        if self._scrubbing:
            self._scrubbing.cancel()
        scrubbing = self._scrubbing = asyncio.create_task(self._keep_scrubbing())
        await asyncio.wait([scrubbing], timeout=PATIENCE)
        if not scrubbing.done():
            log.warning("Deleted recordings stay in the write-ahead log until it can be emptied.")

    async def _keep_scrubbing(self) -> None:
        while True:
            with suppress(StorageError):
                if await asyncio.to_thread(self.database.scrub):
                    return
            await asyncio.sleep(SCRUB_EVERY)


def stored_conversation(question: str | bytes) -> Conversation:
    if isinstance(question, str):
        return Conversation.of(question)
    return msgspec.json.decode(question, type=Conversation)


def _insert(db: sqlite3.Connection, recordings: Sequence[Recording]) -> None:
    """One that comes again, as from a replica, stays as it first came."""
    headers: list[Header] = []
    ids: list[int] = []
    rows, drawn = [], []
    for recording in recordings:
        if recording.header not in headers:
            headers.append(recording.header)
            ids.append(header_id(db, recording.header))
        header = ids[headers.index(recording.header)]
        outcome, question = msgspec.json.encode(recording.outcome), _question(recording.problem)
        size = _size(question, outcome)
        rows.append(
            (
                recording.request_id,
                time.time(),
                size,
                header,
                recording.outcome.id,
                question,
                outcome,
            )
        )
        if recording.outcome.draw_probability:
            drawn.append((recording.request_id, recording.header.workload))
    if drawn:
        db.execute(
            "INSERT OR IGNORE INTO drawn (request_id, workload) "
            f"SELECT * FROM (VALUES {_places('(?, ?)', drawn)}) "
            "WHERE NOT EXISTS (SELECT 1 FROM recordings WHERE request_id = column1)",
            list(chain.from_iterable(drawn)),
        )
    db.execute(
        f"INSERT OR IGNORE INTO recordings VALUES {_places('(?, ?, ?, ?, ?, NULL, ?, ?)', rows)}",
        list(chain.from_iterable(rows)),
    )


def _places(row: str, rows: Sized) -> str:
    return ", ".join([row] * len(rows))


def _question(problem: Problem) -> str | bytes:
    return msgspec.json.encode(problem.conversation) if problem.messages else problem.question


def _size(question: str | bytes, outcome: bytes) -> int:
    asked = question.encode() if isinstance(question, str) else question
    return len(asked) + len(outcome) + ROW_OVERHEAD


def _amend(db: sqlite3.Connection, recording: Recording) -> None:
    """An audit that ends twice, here and on a replica, counts as it first did."""
    request_id, outcome = recording.request_id, recording.outcome
    slow = outcome.stages.get(recording.header.stages[-1])
    if slow and outcome.draw_probability:
        query = (
            "UPDATE drawn SET finished = ?, stands_for = ? "
            "WHERE request_id = ? AND finished IS NULL"
        )
        stands_for = slow.reply.tokens / outcome.draw_probability
        if not db.execute(query, (time.time(), stands_for, request_id)).rowcount:
            return
    query = "SELECT outcome FROM recordings WHERE request_id = ?"
    for (stored,) in db.execute(query, (request_id,)).fetchall():
        encoded = msgspec.json.encode(
            _with_grades(outcome, msgspec.json.decode(stored, type=Outcome))
        )
        query = "UPDATE recordings SET outcome = ?, size = ? WHERE request_id = ?"
        db.execute(query, (encoded, _size(_question(recording.problem), encoded), request_id))


def _with_grades(outcome: Outcome, earlier: Outcome) -> Outcome:
    """Keep a verdict that came while the audit ran."""
    stages = {
        name: replace(attempt, correct=earlier.stages.get(name, attempt).correct)
        for name, attempt in outcome.stages.items()
    }
    return replace(outcome, stages=stages)
