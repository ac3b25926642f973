from dataclasses import replace

import numpy as np
import pytest

from idpr.calibration import mean_upper_bound
from idpr.pools.splits import Split, split_of
from idpr.pools.thinning import thinned
from idpr.pools.twins import with_groups
from idpr.records import Attempt, Problem
from idpr.tasks import MATH, Task
from idpr.training.evaluation import evaluate
from idpr.training.examples import grade_pool
from idpr.training.looks import confidence_of_look
from idpr.training.operating import operate
from idpr.training.segments import LEAST_ROWS, segments
from idpr.training.splitting import split_examples
from scripts.benchmarks.promise import LIMIT, Scenario, true_losses
from tests.synthetic import answer, quick_fit, synthetic_pool


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario(3000, twins=5),
        Scenario(1000, live=True),
        Scenario(1500, stops=True, traced=0.5),
    ],
)
def test_promise_holds_through_fits_own_selection(scenario):
    losses = true_losses(scenario.run, 30)
    assert len(losses) >= 10
    assert (losses > LIMIT).sum() <= 3  # at 5% a run, more would come once in sixteen tries


def test_large_families_prove_no_more_than_their_number():
    assert len(true_losses(Scenario(2000, twins=20).run, 10)) == 0


def test_question_counts_as_often_as_live_traffic_asks_it():
    pool = synthetic_pool(size=850, slow_accuracy=1)
    confident = Attempt(answer(-1, 0.99))
    popular = replace(pool.outcomes[0], stages=pool.outcomes[0].stages | {"fast": confident})
    outcomes = [
        replace(outcome, origin="sampled", request_id=f"req_{n}")
        for n, outcome in enumerate([*pool.outcomes[1:], *[popular] * 150])
    ]
    problems = {name: replace(each, gold=None) for name, each in pool.problems.items()}
    controller, results = quick_fit(replace(pool, problems=problems, outcomes=outcomes))
    assert controller.certificate.units == len(results.calibration) > 400
    assert results.test.losses(results.test.play(results.point).right).mean() < 0.05


def test_thinned_pool_gives_the_figures_of_the_whole_one():
    whole = synthetic_pool(size=1200, probes=True, slow_accuracy=0.85)
    outcomes = [thinned(whole.problems[each.id], each, MATH) for each in whole.outcomes]
    thin = replace(whole, outcomes=outcomes)
    controller, results = quick_fit(thin)
    assert controller.certified
    assert sum("slow" not in each.stages for each in outcomes) > 200
    played = [
        evaluate(results.parts, grade_pool(each, MATH).examples, whole.header).play(point)
        for point in (results.point, replace(results.point, thresholds=()))
        for each in (whole, thin)
    ]
    for exact, estimate in (played[:2], played[2:]):
        assert estimate.right.mean() == pytest.approx(exact.right.mean(), abs=0.02)
        assert estimate.generated.mean() == pytest.approx(exact.generated.mean(), rel=0.05)


@pytest.mark.parametrize(("thinned_split", "highest"), [("tuning", 1), ("calibration", 2)])
def test_bound_allows_for_the_weights_of_the_calibration_rows_alone(thinned_split, highest):
    _, results = quick_fit(synthetic_pool(size=1200, probes=True, slow_accuracy=0.85))
    held_out = getattr(results, thinned_split)
    halved = replace(held_out, slow_probability=held_out.slow_probability / 2)
    controller, results = operate(replace(results, **{thinned_split: halved}))
    losses = results.calibration.unit_losses(results.calibration.play(results.point).right)
    bound = mean_upper_bound(losses, confidence_of_look(1), high=highest)
    assert controller.policy.stop
    assert controller.certificate.bound == pytest.approx(bound)


@pytest.mark.parametrize("marked_by", ["source", "length"])
def test_no_part_of_a_pool_is_sacrificed_for_the_mean(marked_by):
    pool = synthetic_pool(size=2500, slow_accuracy=0.9)
    problems, outcomes = dict(pool.problems), []
    for n, outcome in enumerate(pool.outcomes):
        if n % 25 == 0:  # here a third of the surest drafts are wrong, and nothing shows it
            problem, grade = problems[outcome.id], n % 3 > 0
            longer = problem.question.replace(".", " that is" + " so" * 12 + " rare.", 1)
            change = {"source": "rare"} if marked_by == "source" else {"question": longer}
            problems[outcome.id] = replace(problem, **change)
            fast = Attempt(answer(problem.gold, 0.85), correct=grade)
            slow = replace(outcome.stages["slow"], correct=True)
            outcome = replace(outcome, stages={"fast": fast, "slow": slow})
        outcomes.append(outcome)
    controller, results = quick_fit(replace(pool, problems=problems, outcomes=outcomes))
    name = "source rare" if marked_by == "source" else "questions of 30 to 59 words"
    assert controller.certified
    assert f"A cheaper point would lose over 5 points on {name}." in controller.notes
    rows = segments(results.calibration, results.sources, 1)[name]
    played = results.calibration.play(results.point)
    assert results.calibration.losses(played.right)[rows].mean() < 0.1


@pytest.mark.parametrize(("rows", "is_judged"), [(LEAST_ROWS - 1, False), (LEAST_ROWS, True)])
def test_segment_is_judged_from_a_size_on(rows, is_judged):
    results = quick_fit(synthetic_pool(size=300))[1].calibration
    results = replace(results, source=1 * (np.arange(len(results)) < rows))
    assert ("source b" in segments(results, "ab", LEAST_ROWS)) == is_judged


def test_no_problem_changes_its_split_as_the_pool_grows():
    def splits(size):
        pool = synthetic_pool(size=size)
        found = split_examples(pool, grade_pool(pool, MATH).examples, MATH, 0)
        parts = (found.training, found.calibration, found.test)
        return {each.problem.id: at for at, part in enumerate(parts) for each in part}

    assert splits(400).items() <= splits(420).items()


def test_later_twin_that_joins_two_splits_takes_the_held_out_side_out():
    class Words(Task):
        def twin_keys(self, conversation):
            return conversation.question.split()

    pool = synthetic_pool(size=60)
    problems = [replace(p, question=p.id) for p in pool.problems.values()]
    *stored, bridge = with_groups(problems, Words())
    trains, tests = (
        next(each for each in stored if split_of(each.group, 0) == split)
        for split in (Split.TRAINING, Split.TEST)
    )
    grown = with_groups([*stored, Problem(bridge.id, f"{trains.id} {tests.id}")], Words())
    assert grown[:-1] == stored
    examples = grade_pool(pool, MATH).examples
    found = split_examples(replace(pool, problems={p.id: p for p in grown}), examples, Words(), 0)
    assert found.contaminated >= 1
    assert tests.id not in {each.problem.id for each in found.test + found.training}
