"""The recordings that were drawn to learn from, their verdicts, and what has been learnt."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from idpr.errors import NotFound
from idpr.pools.headers import Header
from idpr.pools.recordings import NOT_RECORDED, Recording, stored_conversation
from idpr.records import Outcome, Problem
from idpr.storage.database import Database

_ROWS = """
SELECT number, finished, request_id, problem_id, question, gold, outcome, headers.header
FROM drawn JOIN recordings USING (request_id) JOIN headers ON headers.id = recordings.header
"""
_OPEN = "verdict IS NULL AND gold IS NULL"


@dataclass(frozen=True, slots=True)
class DrawnRow:
    number: int  # rises in the order of recording, and is never used again
    finished: float | None  # when its audit ended
    recording: Recording


@dataclass(frozen=True, slots=True)
class GivenVerdict:
    right: str
    judge: str | None = None  # the model that gave it, if one did


def select_rows(db: sqlite3.Connection, condition: str, *values: object) -> list[DrawnRow]:
    """The condition is the SQL that follows WHERE."""
    headers: dict[bytes, Header] = {}
    rows = []
    for number, finished, *columns, header in db.execute(f"{_ROWS} WHERE {condition}", values):
        if header not in headers:
            headers[header] = msgspec.json.decode(header, type=Header)
        rows.append(DrawnRow(number, finished, _recording(columns, headers[header])))
    return rows


class DrawnRows:
    """Shares the recordings' file, so that rows and what was learnt of them stay together."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def finished_after(self, workload: str, time: float) -> int:
        query = "SELECT count(*) FROM drawn WHERE workload = ? AND finished > ?"
        return int((await self._database.rows(query, workload, time))[0][0])

    async def unfinished(self, workload: str, before: float, limit: int) -> list[DrawnRow]:
        """Give the latest rows whose audits began before a time, and have not ended."""
        condition = "workload = ? AND finished IS NULL AND time < ? ORDER BY number DESC LIMIT ?"
        return await self._database.submit(
            lambda db: select_rows(db, condition, workload, before, limit)
        )

    async def unjudged(self, request_ids: Sequence[str]) -> list[str]:
        """Keep those, in their order, that are still stored and have no verdict or gold."""
        query = (
            "SELECT request_id FROM json_each(?) JOIN drawn ON request_id = value "
            f"JOIN recordings USING (request_id) WHERE {_OPEN} ORDER BY key"
        )
        return [row[0] for row in await self._database.rows(query, json.dumps(request_ids))]

    async def recording(self, request_id: str) -> Recording:
        """Find any recording, drawn or not."""
        if not self._database.path.exists():
            raise NotFound(NOT_RECORDED)
        return await self._database.submit(lambda db: _find(db, request_id))

    async def judge(self, request_id: str, verdict: GivenVerdict, graded: Outcome) -> None:
        """Store a verdict and the grades that follow from it; a model's replaces no other."""

        def work(db: sqlite3.Connection) -> None:
            earlier = "SELECT 1 FROM drawn WHERE request_id = ? AND verdict IS NOT NULL"
            if verdict.judge and db.execute(earlier, (request_id,)).fetchone():
                return
            outcome = msgspec.json.encode(graded)
            db.execute(
                "UPDATE recordings SET outcome = ? WHERE request_id = ?", (outcome, request_id)
            )
            db.execute(
                "UPDATE drawn SET verdict = ?, judge = ? WHERE request_id = ?",
                (verdict.right, verdict.judge, request_id),
            )

        await self._database.submit(work)

    async def charge_judge(self, request_id: str, tokens: int) -> None:
        query = "UPDATE drawn SET judge_tokens = judge_tokens + ? WHERE request_id = ?"
        await self._database.rows(query, tokens, request_id)

    async def judge_spending(self, workload: str) -> tuple[float, float]:
        """Give the judge's tokens, and always-slow's on the requests that the rows stand for."""
        query = "SELECT total(judge_tokens), total(stands_for) FROM drawn WHERE workload = ?"
        [(spent, always_slow)] = await self._database.rows(query, workload)
        return spent, always_slow

    async def serving_plan(self, workload: str) -> bytes | None:
        rows = await self._database.rows(
            "SELECT serving_plan FROM learned WHERE workload = ?", workload
        )
        return rows[0][0] if rows else None

    async def keep(self, workload: str, state: bytes, serving_plan: bytes) -> None:
        query = "INSERT OR REPLACE INTO learned VALUES (?, ?, ?)"
        await self._database.rows(query, workload, state, serving_plan)

    async def forget(self, workload: str) -> None:
        """Drop what was learnt, and learn no more from these rows; the recordings stay."""

        def work(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM learned WHERE workload = ?", (workload,))
            db.execute("DELETE FROM drawn WHERE workload = ?", (workload,))

        await self._database.submit(work)


def _find(db: sqlite3.Connection, request_id: str) -> Recording:
    row = db.execute(
        "SELECT request_id, problem_id, question, gold, outcome, headers.header FROM recordings "
        "JOIN headers ON headers.id = recordings.header WHERE request_id = ?",
        (request_id,),
    ).fetchone()
    if row is None:
        raise NotFound(NOT_RECORDED)
    return _recording(row[:-1], msgspec.json.decode(row[-1], type=Header))


def _recording(columns: Sequence[Any], header: Header) -> Recording:
    request_id, problem_id, question, gold, outcome = columns
    problem = replace(Problem.of(stored_conversation(question), gold, "live"), id=problem_id)
    return Recording(request_id, problem, header, msgspec.json.decode(outcome, type=Outcome))
