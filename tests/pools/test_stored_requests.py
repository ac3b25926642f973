import sqlite3
from contextlib import aclosing, closing
from dataclasses import replace

import pytest

from idpr.conversation import Conversation, Message
from idpr.errors import BadInput, StorageError
from idpr.gateway.owner import Owner
from idpr.pools.headers import Header
from idpr.pools.recorder import RecordingOptions
from idpr.pools.recordings import RECORDINGS, ROWS_AT_ONCE, Recording, Recordings
from idpr.pools.snapshots import snapshot
from idpr.records import Outcome, Problem
from tests.api.test_batches import submit
from tests.harness import gateway, until
from tests.synthetic import fingerprints

pytestmark = pytest.mark.anyio

SECRET = "What is Zebedee's salary?"


def on_disk(folder):
    return any(b"Zebedee" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def recording(request_id, conversation, task="math"):
    problem = Problem.of(conversation)
    header = Header(fingerprints=fingerprints("fast", "slow"), objective={}, task=task)
    return Recording(request_id, problem, header, Outcome(problem.id))


@pytest.fixture
async def recordings(tmp_path):
    made = Recordings(tmp_path, 1e9, 1e9)
    questions = [*(f"What is {n} + 1?" for n in range(600)), SECRET]
    await made.add([recording(str(n), Conversation.of(each)) for n, each in enumerate(questions)])
    yield made
    made.close()


async def test_recording_deleted_during_a_download_leaves_the_disk_at_once(recordings, tmp_path):
    with snapshot(tmp_path) as (_, problems, outcomes):
        first = next(problems)
        await recordings.delete("600")
        assert not on_disk(tmp_path)
        assert [each.id for each in (first, *problems)] == [each.id for each in outcomes]


async def test_recording_that_another_reader_holds_is_wiped_when_it_lets_go(recordings, tmp_path):
    with closing(sqlite3.connect(tmp_path / RECORDINGS)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM recordings").fetchall()
        await recordings.delete("600")
        assert on_disk(tmp_path)
    await until(lambda: not on_disk(tmp_path), seconds=10)


@pytest.mark.parametrize("dropped", [0, 1, ROWS_AT_ONCE, ROWS_AT_ONCE + 1])
async def test_only_as_many_old_recordings_go_as_the_size_limit_needs(
    recordings, tmp_path, dropped
):
    sizes = await recordings.database.rows("SELECT size FROM recordings ORDER BY rowid")
    limited = Recordings(tmp_path, sum(size for (size,) in sizes[dropped:]), 1e9)
    await limited.add([])
    kept = await limited.database.rows("SELECT request_id FROM recordings ORDER BY rowid")
    limited.close()
    assert kept == [(str(n),) for n in range(dropped, len(sizes))]


async def test_drawn_recordings_are_numbered_in_order_and_once(recordings):
    def drawn(request_id):
        made = recording(request_id, Conversation.of("What is 1 + 1?"))
        outcome, header = (
            replace(made.outcome, draw_probability=1),
            replace(made.header, workload="w"),
        )
        return replace(made, outcome=outcome, header=header)

    await recordings.add([drawn("z"), drawn("0"), drawn("a")])  # "0" has come before
    await recordings.add([drawn("a"), drawn("m")])
    rows = await recordings.database.rows("SELECT number, request_id FROM drawn ORDER BY number")
    assert rows == [(1, "z"), (2, "a"), (3, "m")]


async def test_replica_hands_over_more_than_one_body_holds(tmp_path, monkeypatch):
    monkeypatch.setattr("idpr.gateway.owner.BODY_BYTES", 1500)
    sent = [recording(str(n), Conversation.of(f"What is {n} + 1?")) for n in range(7)]
    async with gateway(tmp_path, record=True) as site:
        async with aclosing(Owner(site.url, None)) as owner:
            await owner.store(sent)
        assert await site.metric("http_requests_total", path="/recordings") > 1
        rows = await site.service.recordings.database.rows("SELECT request_id FROM recordings")
    assert sorted(rows) == [(each.request_id,) for each in sent]


async def test_recordings_keep_conversations_of_every_task(recordings, tmp_path):
    messages = (Message("system", "Use tools."), Message("user", "Add 1 and 2."))
    conversation = Conversation(messages, ({"type": "function", "function": {"name": "add"}},))
    await recordings.add([recording("call", conversation, "tool_call")])
    with snapshot(tmp_path) as (header, problems, outcomes):
        *others, last = problems
        assert (header.task, len(others), last.conversation) == ("math", 601, conversation)
        assert list(outcomes)[-1].request_id == "call"


def refuse_deletes(database, refused=True):
    """Fail as a full disk does, where a small update still fits and a deletion does not."""
    statement = "DROP TRIGGER full"
    if refused:
        statement = (
            "CREATE TEMP TRIGGER full BEFORE DELETE ON items WHEN old.rowid > 300 "
            "BEGIN SELECT raise(ABORT, 'database or disk is full'); END"
        )
    return database.submit(lambda db: db.execute(statement))


async def test_batch_stays_listed_until_its_questions_have_left_the_disk(site):
    site.fast.fault = 503
    batch = await submit(site, [{"question": f"{n}. {SECRET}"} for n in range(400)])
    await refuse_deletes(database := site.service.batches._jobs.database)
    response = await site.client.delete(f"/batches/{batch}", params={"erase": True})
    assert (response.status_code, "not erased" in response.text) == (507, True)
    [listed] = (await site.client.get("/batches")).json()
    assert (listed["status"], listed["total"]) == ("cancelled", 100)

    await refuse_deletes(database, refused=False)
    assert (await site.client.delete(f"/batches/{batch}", params={"erase": True})).is_success
    assert (await site.client.get("/batches")).json() == []
    assert not on_disk(site.service.batches.folder)


async def test_upload_with_a_bad_last_row_leaves_nothing_to_erase(site):
    def problems():
        yield from (Problem(str(n), f"{SECRET} {'x' * 1000}") for n in range(3000))
        raise BadInput("line 3001")

    await refuse_deletes(site.service.batches._jobs.database)
    with pytest.raises(BadInput, match="line 3001"):
        await site.service.batches.submit(problems(), RecordingOptions())
    assert (await site.client.get("/batches")).json() == []
    assert not on_disk(site.service.batches.folder)


async def test_half_stored_upload_that_cannot_be_erased_is_listed(site):
    database = site.service.batches._jobs.database
    await refuse_deletes(database)
    await database.rows(
        "CREATE TRIGGER no_room BEFORE INSERT ON items WHEN new.problem_id = '2999' "
        "BEGIN SELECT raise(ABORT, 'disk full'); END"
    )
    problems = (Problem(str(n), f"{SECRET} {'x' * 1000}") for n in range(3000))
    with pytest.raises(StorageError, match="disk full"):
        await site.service.batches.submit(problems, RecordingOptions())
    [listed] = (await site.client.get("/batches")).json()
    assert (listed["status"], "not erased" in listed["error"]) == ("failed", True)


@pytest.mark.parametrize(("gold", "status"), [("cork", 200), ("B", 200), ("7", 400)])
async def test_feedback_is_read_by_the_task_of_its_request(tmp_path, gold, status):
    async with gateway(tmp_path, record=True) as site:
        reply = await site.reply("Which floats?\nA. iron\nB. cork\nC. lead")
        body = {"request_id": reply["request_id"], "gold": gold}
        assert (await site.client.post("/feedback", json=body)).status_code == status
