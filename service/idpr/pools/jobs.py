"""Jobs and their problems in SQLite, so that a crash loses no finished problem."""

import secrets
import time
from asyncio import Future
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from idpr.errors import NotFound, StorageError
from idpr.pools.headers import TABLE, Header, header_id
from idpr.pools.job_writes import (
    FinishedProblem,
    add_problems,
    adopt_outcomes,
    loads_of,
    store_finished,
    store_groups,
)
from idpr.pools.recorder import RecordingOptions
from idpr.records import Outcome, Problem
from idpr.storage.database import Database

FORMAT = 2
PAGE = 256  # rows

T = TypeVar("T")

Status = Literal["loading", "queued", "running", "completed", "cancelled", "failed"]

SCHEMA = f"""
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, status TEXT NOT NULL, created REAL NOT NULL, samples INTEGER NOT NULL,
    total INTEGER NOT NULL DEFAULT 0, done INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0, duplicates INTEGER NOT NULL DEFAULT 0,
    header BLOB, remote TEXT);
{TABLE};
CREATE TABLE IF NOT EXISTS plans (job TEXT PRIMARY KEY, task TEXT NOT NULL, all_traces INTEGER);
CREATE TABLE IF NOT EXISTS items (
    job TEXT NOT NULL, problem_id TEXT NOT NULL, copy INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL DEFAULT 'waiting', header INTEGER, problem TEXT NOT NULL, outcome TEXT,
    UNIQUE (job, problem_id, copy));
CREATE INDEX IF NOT EXISTS items_by_job ON items (job)
"""


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    status: Status
    created: float
    task: str
    options: RecordingOptions
    total: int
    done: int  # skipped problems included
    skipped: int  # refused by a worker, as a rule for their length, or not of the task
    duplicates: int  # repeats of a question that the job already holds
    header: Header | None  # the stages that it records; set when it first runs
    remote: str | None  # the batch that a service runs for it


@dataclass(frozen=True, slots=True)
class WaitingProblem:
    """A job's problem, with what an earlier recording knew of it."""

    row: int
    problem: Problem
    outcome: Outcome | None
    header: Header | None


class Jobs:
    """All methods but `finish` block: the event loop calls them through a thread."""

    def __init__(self, path: Path) -> None:
        self.database = Database(path, SCHEMA, FORMAT, exclusive=True)

    def create(self) -> str:
        job = f"batch_{secrets.token_hex(8)}"
        insert = "INSERT INTO jobs (id, status, created, samples) VALUES (?, 'loading', ?, 0)"
        self._run(insert, job, time.time())
        return job

    def plan(self, job: str, task: str, options: RecordingOptions) -> None:
        self._run("INSERT OR REPLACE INTO plans VALUES (?, ?, ?)", job, task, options.all_traces)
        self.update(job, samples=options.samples)

    def add(self, job: str, problems: Iterable[Problem | msgspec.Raw]) -> None:
        """Add problems; one that is there already keeps its place, and may gain a gold answer."""
        self.database.feed(partial(add_problems, job, load) for load in loads_of(problems))

    def adopt(self, job: str, outcomes: Iterable[tuple[Header, Outcome]]) -> int:
        """Attach earlier outcomes for `record` to build on; count those that fit no problem."""
        return sum(
            self.database.call(partial(adopt_outcomes, job, page)) for page in pages(outcomes)
        )

    def regroup(self, job: str, problems: Iterable[Problem]) -> None:
        """Give the job's problems the groups that these have."""
        with_group = (problem for problem in problems if problem.group)
        self.database.feed(partial(store_groups, job, page) for page in pages(with_group))

    def placed(self, job: str, outcomes: Sequence[Outcome]) -> list[FinishedProblem]:
        """Pair outcomes that were recorded elsewhere with their rows, whose origins they take."""
        by_id = {outcome.id: outcome for outcome in outcomes}
        rows = self._run(
            "SELECT rowid, problem_id, json_extract(outcome, '$.origin'), "
            "json_extract(outcome, '$.request_id') FROM items "
            "WHERE job = ? AND problem_id IN (SELECT value FROM json_each(?))",
            job,
            msgspec.json.encode(list(by_id)).decode(),
        )
        return [
            FinishedProblem(
                row, replace(by_id[name], origin=was or "collected", request_id=request or "")
            )
            for row, name, was, request in rows
        ]

    def reopen(self, job: str, header: Header) -> None:
        """Queue the job for these stages, and have every problem looked at again."""
        self._run("UPDATE items SET state = 'waiting' WHERE job = ? AND state != 'waiting'", job)
        self.update(job, header=msgspec.json.encode(header), status="queued")
        self._recount(job)

    def update(self, job: str, **columns: object) -> None:
        changes = ", ".join(f"{name} = ?" for name in columns)
        self._run(f"UPDATE jobs SET {changes} WHERE id = ?", *columns.values(), job)

    def get(self, job: str) -> Job:
        found = self._jobs("WHERE id = ?", job) if self.database.path.exists() else []
        if not found:
            raise NotFound("There is no batch with this id.")
        return found[0]

    def all(self) -> list[Job]:
        return self._jobs("ORDER BY created") if self.database.path.exists() else []

    def erase(self, job: str) -> None:
        """Overwrite a job's rows; the job stays listed for as long as any is left on the disk."""
        try:
            self.database.scrub()
            self._delete_items(job)
            self.database.scrub()
            self._run("DELETE FROM plans WHERE job = ?", job)
            self._run("DELETE FROM jobs WHERE id = ?", job)
        except StorageError as error:
            with suppress(StorageError):
                self._recount(job)
            raise StorageError(
                f"{job} is not erased yet: {error} Make room on the disk, and erase it again."
            ) from error

    def waiting(self, job: str, after: int) -> list[WaitingProblem]:
        """The next page of waiting problems."""
        rows = self._run(
            "SELECT items.rowid, problem, outcome, headers.header FROM items "
            "LEFT JOIN headers ON headers.id = items.header "
            "WHERE job = ? AND items.rowid > ? AND state = 'waiting' ORDER BY items.rowid LIMIT ?",
            job,
            after,
            PAGE,
        )
        return [
            WaitingProblem(
                row, _decode(problem, Problem), _decode(outcome, Outcome), _decode(header, Header)
            )
            for row, problem, outcome, header in rows
        ]

    def finish(self, job: str, header: Header, results: Sequence[FinishedProblem]) -> Future[None]:
        """Store outcomes in one transaction; a row that is finished already stays as it is."""
        return self.database.submit(lambda db: store_finished(db, job, header, results))

    def holds_other_stages(self, job: str, header: Header) -> bool:
        """Whether some outcome is still that of other stages than the job's."""
        current = self.database.call(lambda db: header_id(db, header))
        return bool(
            self._run("SELECT 1 FROM items WHERE job = ? AND header != ? LIMIT 1", job, current)
        )

    def lacking(self, job: str, stage: str) -> int:
        query = "SELECT count(*) FROM items WHERE job = ? AND state = 'done' AND "
        query += "json_extract(outcome, ?) IS NULL"
        return int(self._run(query, job, f"$.stages.{stage}")[0][0])

    def problems(self, job: str) -> Iterator[msgspec.Raw]:
        return map(msgspec.Raw, self._column(job, "problem", "copy = 0"))

    def outcomes(self, job: str) -> Iterator[msgspec.Raw]:
        return map(msgspec.Raw, self._column(job, "outcome", "outcome IS NOT NULL"))

    def _delete_items(self, job: str) -> None:
        """Deleting takes room in the write-ahead log, so on a full disk it goes in small steps."""
        delete = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE job = ? LIMIT ?)"
        step = PAGE * PAGE
        while True:
            try:
                if not self._run(f"{delete} RETURNING 1", job, step):
                    return
            except StorageError:
                if step == 1:
                    raise
                step //= 16
            self._run("PRAGMA wal_checkpoint(RESTART)")

    def _column(self, job: str, column: str, condition: str) -> Iterator[str]:
        query = f"SELECT rowid, {column} FROM items WHERE job = ? AND rowid > ? AND {condition}"
        after = 0
        while page := self._run(f"{query} ORDER BY rowid LIMIT ?", job, after, PAGE):
            yield from (value for _, value in page)
            after = page[-1][0]

    def _recount(self, job: str) -> None:
        self._run(
            "UPDATE jobs SET (total, done, skipped) = (SELECT count(*), total(state != 'waiting'), "
            "total(state = 'skipped') FROM items WHERE job = jobs.id) WHERE id = ?",
            job,
        )

    def _jobs(self, clause: str, *values: object) -> list[Job]:
        # A job of format 1 has no plan: it is one of maths, with every trace.
        rows = self._run(
            "SELECT id, status, created, coalesce(task, 'math'), samples, coalesce(all_traces, 1), "
            "total, done, skipped, duplicates, header, remote "
            f"FROM jobs LEFT JOIN plans ON job = id {clause}",
            *values,
        )
        return list(map(_job, rows))

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self.database.call(lambda db: db.execute(statement, values).fetchall())


def pages(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while page := list(islice(rest, PAGE)):
        yield page


def _job(row: Sequence[Any]) -> Job:
    name, status, created, task, samples, all_traces, *counts, header, remote = row
    total, done, skipped, duplicates = counts
    options, stages = RecordingOptions(samples, bool(all_traces)), _decode(header, Header)
    return Job(
        name, status, created, task, options, total, done, skipped, duplicates, stages, remote
    )


def _decode(data: bytes | str | None, kind: type[Any]) -> Any:
    return None if data is None else msgspec.json.decode(data, type=kind)
