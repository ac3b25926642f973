from contextlib import nullcontext
from itertools import chain

import pytest

from idpr.conversation import problem_id
from idpr.errors import BadInput, TooLarge
from idpr.pools.jobs import Jobs
from idpr.pools.spool import spooled_batch
from idpr.records import Problem
from idpr.storage.database import scratch_database


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    monkeypatch.setattr("idpr.pools.job_writes.LOAD", 500)  # a few problems a transaction
    monkeypatch.setattr("idpr.pools.job_writes.MAX_PROBLEMS", 23)
    made = Jobs(tmp_path / "jobs.sqlite")
    yield made
    made.database.close()


def problems(count):
    for question in map("What is {} + 1?".format, range(count)):
        yield Problem(problem_id(question), question, None, "sums")


def test_problems_keep_their_order_across_transactions_and_repeats_count_once(jobs):
    jobs.add(job := jobs.create(), [*problems(23), *problems(4)])
    assert [item.problem for item in jobs.waiting(job, 0)] == list(problems(23))
    assert (jobs.get(job).total, jobs.get(job).duplicates) == (23, 4)


@pytest.mark.parametrize("count", [24, 10**9])
def test_too_many_problems_are_refused_without_reading_them_all(jobs, count):
    with pytest.raises(TooLarge, match="at most 23"):
        jobs.add(job := jobs.create(), problems(count))
    assert jobs.get(job).total <= 23


def test_a_bad_row_ends_the_loading_with_its_own_message(jobs):
    def faulty():
        yield from problems(12)
        raise BadInput("line 13")

    with pytest.raises(BadInput, match="line 13"):
        jobs.add(jobs.create(), faulty())


@pytest.mark.usefixtures("jobs")
@pytest.mark.parametrize(
    ("repeats", "count", "is_taken"),
    [(0, 23, True), (0, 24, False), (0, 10**9, False), (60, 23, True), (60, 24, False)],
)
def test_a_batch_is_counted_before_any_of_it_is_stored(repeats, count, is_taken):
    given = chain(list(problems(1)) * repeats, problems(count))
    with scratch_database() as db, nullcontext() if is_taken else pytest.raises(TooLarge):
        assert len(list(spooled_batch(db, given))) == repeats + count
