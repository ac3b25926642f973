"""Give the learner a workload's stored rows, and make a serving plan of what it returns."""

import json
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace

from idpr.errors import BadInput
from idpr.gateway.serving_plan import ServingPlan
from idpr.gateway.step_process import StepOrder, StepResult
from idpr.policy.controller import Controller, Judge
from idpr.pools.drawn import DrawnRow, select_rows
from idpr.pools.headers import Header
from idpr.profiles import same_stages
from idpr.tasks import load_task
from idpr.training.online.progress import LATEST_ROWS, DrawnRequest, LearningProgress
from idpr.training.online.step import step


def take_step(order: StepOrder) -> StepResult:
    header = order.header
    with closing(sqlite3.connect(order.database)) as db:
        query = "SELECT state, serving_plan FROM learned WHERE workload = ?"
        state, packed = db.execute(query, (header.workload,)).fetchone() or (None, b"")
        last = ServingPlan(header.fingerprints, header.task, LearningProgress())
        with suppress(BadInput):  # the state alone decides what is served
            last = ServingPlan.unpacked(packed)
        query = "SELECT max(finished) FROM drawn WHERE workload = ?"
        latest = db.execute(query, (header.workload,)).fetchone()[0] or last.latest
        rows = _wanted_rows(db, header, last.progress)
        query = "SELECT group_concat(DISTINCT judge) FROM drawn WHERE workload = ?"
        judge = db.execute(query, (header.workload,)).fetchone()[0] or last.judge
    requests = [_request(row) for row in rows]
    learned = step(state, requests, header, load_task(header.task), order.limits)
    controller = learned.controller
    if controller and judge:
        controller = _naming(judge, controller)
    is_behind = sum(row.number > last.progress.counted for row in rows) >= LATEST_ROWS
    if is_behind and learned.progress.counted > last.progress.counted:
        latest = last.latest  # so the next step is due at once
    serving_plan = ServingPlan(
        header.fingerprints, header.task, learned.progress, controller, judge, latest
    )
    return StepResult(learned.state, serving_plan.packed())


def _wanted_rows(
    db: sqlite3.Connection, header: Header, progress: LearningProgress
) -> list[DrawnRow]:
    """Take the new rows a part at a time, so that a long absence costs no more memory."""
    query = (
        "SELECT DISTINCT recordings.header FROM drawn JOIN recordings USING (request_id) "
        "WHERE workload = ?"
    )
    alike = []
    for (stored,) in db.execute(query, (header.workload,)).fetchall():
        for row in select_rows(db, "recordings.header = ? LIMIT 1", stored):
            found = row.recording.header
            if found.task == header.task and same_stages(found.fingerprints, header.fingerprints):
                alike.append(stored)
    own = "workload = ? AND recordings.header IN (SELECT value FROM json_each(?))"
    parts = (
        ("number IN (SELECT value FROM json_each(?))", json.dumps(progress.awaited)),
        (f"number <= ? ORDER BY number DESC LIMIT {LATEST_ROWS}", progress.counted),
        (f"number > ? ORDER BY number LIMIT {LATEST_ROWS}", progress.counted),
    )
    rows: dict[int, DrawnRow] = {}
    for condition, value in parts:
        selected = select_rows(db, f"{own} AND {condition}", header.workload, str(alike), value)
        rows |= {row.number: row for row in selected}
    return list(rows.values())


def _request(row: DrawnRow) -> DrawnRequest:
    """A row whose audit has not ended shows no reply, lest its missing parts pass for failures."""
    outcome = row.recording.outcome
    if not row.finished:
        outcome = replace(outcome, stages={})
    return DrawnRequest(row.number, row.recording.problem, outcome)


def _naming(judge: str, controller: Controller) -> Controller:
    assert controller.certificate
    return replace(
        controller,
        summary=f"{controller.summary} It rests on verdicts of the model {judge}.",
        certificate=replace(controller.certificate, judge=Judge(judge, decoys=0, accepted=0)),
    )
