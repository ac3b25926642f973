"""No fit uses a problem that tuned its draft model."""

import shutil
from dataclasses import replace

import pytest

from idpr.conversation import Conversation
from idpr.errors import BadInput
from idpr.pools.splits import Split, split_of
from idpr.pools.store import read_pool, write_pool
from idpr.pools.tuned import TUNED, remember_tuned
from idpr.pools.twins import with_groups
from idpr.profiles import load_profile
from idpr.records import Problem
from idpr.tasks import MATH
from idpr.training.examples import grade_pool
from idpr.training.finetune.plan import TuningOptions, plan_tuning
from idpr.training.fitting import retest
from idpr.training.splitting import split_examples
from tests.synthetic import quick_fit, synthetic_pool


def save(folder, pool, **draft):
    first, slow = pool.header.fingerprints
    header = replace(pool.header, fingerprints=(replace(first, **draft), slow))
    write_pool(folder, header, with_groups(list(pool.problems.values()), MATH), pool.outcomes)
    return read_pool(folder)


def tune(folder):
    """Leave the record that `idpr tune` does, and give the ids of what it may teach."""
    plan = plan_tuning(folder, read_pool(folder), load_profile("tiny"), MATH, TuningOptions("any"))
    plan.problems.write(folder)
    return {each.example.problem.id for each in plan.lessons}


def used(pool, seed=0):
    splits = split_examples(pool, grade_pool(pool, MATH).examples, MATH, seed)
    return [
        {e.problem.id for e in each} for each in (splits.training, splits.calibration, splits.test)
    ]


def joined(*pools):
    problems = {name: problem for pool in pools for name, problem in pool.problems.items()}
    outcomes = [outcome for pool in pools for outcome in pool.outcomes]
    return replace(pools[0], problems=problems, outcomes=outcomes)


def twins_of(pool, ids):
    """The same stories with another number."""
    problems, outcomes = {}, []
    for outcome in (each for each in pool.outcomes if each.id in ids):
        old = pool.problems[outcome.id]
        twin = Problem.of(Conversation.of(old.question.replace("has ", "has 10")), old.gold)
        problems[twin.id] = twin
        outcomes.append(replace(outcome, id=twin.id))
    return replace(pool, problems=problems, outcomes=outcomes)


@pytest.fixture
def pool(tmp_path):
    return save(tmp_path, synthetic_pool(size=300, slow_accuracy=0.6), revision="untuned")


def test_half_of_the_training_split_tunes_and_the_held_out_splits_stay_whole(pool, tmp_path):
    training, *held_out = used(pool)
    taught = tune(tmp_path)
    assert {split_of(pool.problems[each].group, 0) for each in taught} == {Split.TRAINING}
    assert 0.3 < len(taught) / len(training) < 0.7
    assert used(save(tmp_path, pool, revision="tuned")) == [training - taught, *held_out]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_no_seed_uses_them_or_the_twins_that_come_later(pool, tmp_path, seed):
    taught = tune(tmp_path)
    twins, fresh = twins_of(pool, taught), synthetic_pool(size=100, seed=1)
    grown = save(tmp_path, joined(twins, fresh, pool), revision="tuned")
    everywhere = set.union(*used(grown, seed))
    assert not everywhere & (taught | twins.problems.keys())
    assert len(everywhere & fresh.problems.keys()) > 80


def test_wrong_slow_answers_are_set_aside_too_so_that_the_rest_is_a_fair_sample(pool, tmp_path):
    flawless = save(tmp_path / "flawless", synthetic_pool(size=300, slow_accuracy=1.0))
    tune(tmp_path / "flawless")
    tune(tmp_path)
    assert flawless.problems.keys() == pool.problems.keys()
    assert read_pool(tmp_path / "flawless").tuned == save(tmp_path, pool, revision="tuned").tuned


def test_a_later_round_keeps_the_earlier_problems_out_and_the_gates_in(pool, tmp_path):
    first = tune(tmp_path)
    gate, *_ = used(save(tmp_path, pool, revision="round 1"))
    grown = save(tmp_path, joined(pool, synthetic_pool(size=100, seed=1)), revision="round 1")
    second = tune(tmp_path)
    assert first < second
    assert not second & gate
    for revision in ("round 1", "round 2"):
        assert not second & set.union(*used(save(tmp_path, grown, revision=revision), seed=5))


@pytest.mark.parametrize(
    ("draft", "is_suspect"),
    [
        ({"revision": "untuned"}, False),
        ({"revision": "other"}, True),
        ({"revision": None}, True),  # a server that does not say, under the model's old name
        ({"revision": None, "model": "/on/another/machine"}, True),
    ],
)
def test_only_weights_from_before_the_tuning_may_use_them(pool, tmp_path, draft, is_suspect):
    taught = tune(tmp_path)
    assert taught.isdisjoint(set.union(*used(save(tmp_path, pool, **draft)))) == is_suspect


def test_another_pool_learns_of_them_from_the_models_folder_and_remembers(pool, tmp_path):
    taught, model, other = tune(tmp_path), tmp_path / "model", tmp_path / "other"
    model.mkdir()
    shutil.copy(tmp_path / TUNED, model)
    twins = twins_of(pool, taught)
    recorded = save(
        other, joined(twins, synthetic_pool(size=50, seed=1)), model=str(model), revision="r"
    )
    assert not twins.problems.keys() & set.union(*used(recorded))
    remember_tuned(other, recorded.header)
    shutil.rmtree(model)
    assert read_pool(other).tuned == recorded.tuned


def test_fit_counts_what_it_leaves_out_and_a_retest_leaves_it_out_too(pool, tmp_path):
    taught = tune(tmp_path)
    tuned = save(tmp_path, pool, revision="tuned")
    _, results = quick_fit(tuned)
    assert [n for why, n in results.left_out.items() if "tune" in why] == [len(taught)]
    assert len(retest(results, tuned, MATH).test) == len(results.test)


def test_a_damaged_record_stops_the_fit(pool, tmp_path):
    (tmp_path / TUNED).write_text("{")
    with pytest.raises(BadInput, match=r"tuned-problems\.json cannot be read"):
        read_pool(tmp_path)
