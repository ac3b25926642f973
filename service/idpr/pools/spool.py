"""The rows of problem files, kept on disk between being read and being taken into a job."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from idpr.pools import job_writes
from idpr.pools.intake import Skipped
from idpr.pools.problems import ProblemRow
from idpr.records import Problem

_PROBLEM = msgspec.json.Decoder(Problem)


class RowSpool:
    """Lets a file be read only once, as a pipe must be, and looked through several times."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("CREATE TABLE rows (place BLOB, reason TEXT, id TEXT, problem BLOB)")

    def __iter__(self) -> Iterator[ProblemRow | Skipped]:
        query = "SELECT place, reason, problem FROM rows ORDER BY rowid"
        for encoded, reason, problem in self._db.execute(query):
            place = os.fsdecode(encoded)
            yield Skipped(place, reason) if reason else ProblemRow(place, _PROBLEM.decode(problem))

    def add(self, rows: Iterable[ProblemRow | Skipped]) -> None:
        self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", map(_columns, rows))

    def problems(self) -> Iterator[Problem]:
        return (row.problem for row in self if isinstance(row, ProblemRow))

    def others(self, problems: Iterable[Problem]) -> Iterator[Problem]:
        """Give those of these problems that no row holds."""
        for number, problem in enumerate(problems):
            if number == 0:  # a new pool has none, and is spared the index
                self._db.execute("CREATE INDEX IF NOT EXISTS rows_by_id ON rows (id)")
            if not self._db.execute("SELECT 1 FROM rows WHERE id = ?", (problem.id,)).fetchone():
                yield problem


def spooled_batch(db: sqlite3.Connection, problems: Iterable[Problem]) -> Iterator[msgspec.Raw]:
    """Read all of a batch now, so that a bad or too large one is refused before it is stored."""
    db.execute("CREATE TABLE batch (id TEXT, problem BLOB)")
    rest = ((problem.id, msgspec.json.encode(problem)) for problem in problems)
    rows, step = 0, job_writes.MAX_PROBLEMS + 1
    while added := db.executemany("INSERT INTO batch VALUES (?, ?)", islice(rest, step)).rowcount:
        rows += added
        if rows > job_writes.MAX_PROBLEMS:  # repeats count once
            query = "SELECT count(*) FROM (SELECT 1 FROM batch GROUP BY id)"
            job_writes.check_total(db.execute(query).fetchone()[0])
        step = rows
    stored = db.execute("SELECT problem FROM batch ORDER BY rowid")
    return (msgspec.Raw(problem) for (problem,) in stored)


def _columns(row: ProblemRow | Skipped) -> tuple[object, ...]:
    place = os.fsencode(row.place)  # it holds a path, which need not be UTF-8
    if isinstance(row, Skipped):
        return place, row.reason, None, None
    return place, None, row.problem.id, msgspec.json.encode(row.problem)
