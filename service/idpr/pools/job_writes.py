"""The writes of many rows at once to a job, each one transaction."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from idpr.errors import TooLarge
from idpr.pools.headers import Header, header_id
from idpr.records import Outcome, Problem

MAX_PROBLEMS = 1_000_000
LOAD = 1 << 20  # bytes in a transaction, each of which rewrites much of the index


class FinishedProblem(NamedTuple):
    row: int
    outcome: Outcome | None
    skipped: bool = False  # its outcome is then what an earlier recording or an import left


def loads_of(problems: Iterable[Problem | msgspec.Raw]) -> Iterator[list[bytes]]:
    load, size = [], 0
    for problem in map(msgspec.json.encode, problems):
        load.append(problem)
        size += len(problem)
        if size > LOAD:
            yield load
            load, size = [], 0
    yield load


def add_problems(job: str, rows: list[bytes], db: sqlite3.Connection) -> None:
    values = (job, f"[{b','.join(rows).decode()}]")
    insert = (
        "INTO items (job, problem_id, problem) "
        "SELECT ?1, json_extract(value, '$.id'), value FROM json_each(?2)"
    )
    added = db.execute(f"INSERT OR IGNORE {insert}", values).rowcount
    if added < len(rows):
        db.execute(
            f"INSERT {insert} WHERE json_extract(value, '$.gold') IS NOT NULL "
            "ON CONFLICT (job, problem_id, copy) DO UPDATE SET problem = excluded.problem "
            "WHERE json_extract(problem, '$.gold') IS NULL",
            values,
        )
    (total,) = db.execute(
        "UPDATE jobs SET total = total + ?, duplicates = duplicates + ? WHERE id = ? "
        "RETURNING total",
        (added, len(rows) - added, job),
    ).fetchone()
    check_total(total)


def check_total(total: int) -> None:
    if total > MAX_PROBLEMS:
        raise TooLarge(f"A batch holds at most {MAX_PROBLEMS:,} problems.")


def store_groups(job: str, problems: Sequence[Problem], db: sqlite3.Connection) -> None:
    db.executemany(
        "UPDATE items SET problem = json_set(problem, '$.group', ?3) "
        "WHERE job = ?1 AND problem_id = ?2 AND json_extract(problem, '$.group') IS NOT ?3",
        [(job, problem.id, problem.group) for problem in problems],
    )


def adopt_outcomes(
    job: str, outcomes: Sequence[tuple[Header, Outcome]], db: sqlite3.Connection
) -> int:
    """Attach outcomes to their problems, and count those that have none."""
    return sum(not _adopt(db, job, header, outcome) for header, outcome in outcomes)


def _adopt(db: sqlite3.Connection, job: str, header: Header, outcome: Outcome) -> bool:
    row = (job, outcome.id, msgspec.json.encode(outcome).decode(), header_id(db, header))
    first = (
        "UPDATE items SET outcome = ?3, header = ?4 "
        "WHERE job = ?1 AND problem_id = ?2 AND outcome IS NULL"
    )
    repeated = (
        "INSERT INTO items (job, problem_id, outcome, header, copy, problem) "
        "SELECT ?1, ?2, ?3, ?4, copy + 1, problem FROM items "
        "WHERE job = ?1 AND problem_id = ?2 ORDER BY copy DESC LIMIT 1"
    )
    return bool(db.execute(first, row).rowcount or db.execute(repeated, row).rowcount)


def store_finished(
    db: sqlite3.Connection, job: str, header: Header, results: Sequence[FinishedProblem]
) -> None:
    # One statement for all, as each step of one takes the interpreter's lock from the event loop.
    stored = (
        "UPDATE items SET state = ?1, outcome = json_extract(value, '$[1]'), "
        "header = iif(json_extract(value, '$[1]') IS NULL, NULL, ?2) FROM json_each(?3) "
        "WHERE items.rowid = json_extract(value, '$[0]') AND +job = ?4 AND state = 'waiting'"
    )
    made_by = header_id(db, header)

    def store(state: str, part: Iterable[FinishedProblem]) -> int:
        rows = [
            (row, outcome and msgspec.json.encode(outcome).decode()) for row, outcome, _ in part
        ]
        return db.execute(
            stored, (state, made_by, msgspec.json.encode(rows).decode(), job)
        ).rowcount

    done = store("done", (each for each in results if not each.skipped))
    skipped = store("skipped", (each for each in results if each.skipped))
    db.execute(
        "UPDATE jobs SET done = done + ?, skipped = skipped + ? WHERE id = ?",
        (done + skipped, skipped, job),
    )
