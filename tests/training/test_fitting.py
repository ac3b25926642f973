from dataclasses import replace

import numpy as np
import pytest

from idpr.conversation import Conversation
from idpr.errors import BadInput, IdprError, Mismatch
from idpr.policy.steps import History, Release
from idpr.profiles import Objective
from idpr.records import Attempt, Price, Reply
from idpr.storage.controllers import load_controller, save_controller
from idpr.tasks import MATH, load_task
from idpr.training import evaluation
from idpr.training.evaluation import evaluate
from idpr.training.examples import grade_pool
from idpr.training.fit_results import load_fit_results
from idpr.training.fitting import fit_controller, retest
from idpr.training.frontier import PointGrid
from idpr.training.held_out import CONFIRMED, Point
from idpr.training.learning import FitOptions
from idpr.training.operating import operate
from idpr.training.replay import replay
from idpr.training.usage import GENERATED, prices_of
from tests.synthetic import answer, fingerprints, fitted_controller, quick_fit, synthetic_pool


@pytest.fixture(scope="module")
def pool():
    return synthetic_pool(size=900)


@pytest.fixture(scope="module")
def results(pool):
    return quick_fit(pool)[1]


def changed(pool, change):
    return replace(pool, outcomes=[change(n, each) for n, each in enumerate(pool.outcomes)])


def with_gold(pool, gold):
    problems = enumerate(pool.problems.values())
    return replace(pool, problems={p.id: replace(p, gold=gold(n, p)) for n, p in problems})


def with_stages(pool, **attempts):
    return changed(pool, lambda _, each: replace(each, stages=each.stages | attempts))


def test_default_objective_is_certified_and_saves(results):
    controller, _ = operate(results)
    assert controller.certificate.max_loss == 0.02
    assert 0.45 < controller.slow_rate < 0.75
    assert [at.slow_rate for at in controller.curve if at.operating] == [controller.slow_rate]
    assert controller.notes == ()


def test_twins_never_cross_splits(results):
    splits = [set(each.unit) for each in (results.tuning, results.calibration, results.test)]
    assert sum(map(len, splits)) == len(set.union(*splits)) < 900


@pytest.mark.parametrize(
    ("objective", "figure", "low", "high"),
    [
        (Objective(max_slow_rate=0.082), "slow", 0.06, 0.082),
        (Objective(max_slow_rate=1), "slow", 0.45, 0.7),  # more calls would only harm
        (Objective(target_slow_rate=0.9), "slow", 0.895, 0.905),
        (Objective(max_slow_tokens=200), "slow_tokens", 180, 200),
    ],
)
def test_stored_results_move_to_another_objective(results, tmp_path, objective, figure, low, high):
    save_controller(tmp_path, *operate(results))
    controller, moved = operate(load_fit_results(tmp_path), objective)
    assert low <= getattr(results.calibration.play(moved.point), figure).mean() <= high
    assert not controller.certified
    assert controller.summary.startswith("Uncertified")
    assert controller.policy.gates[0].if_unlikely == "budget"


def test_hopeless_drafts_are_released_only_when_giving_up_is_asked_for():
    def slow_fails_where_the_draft_doubts(_, outcome):
        if outcome.stages["fast"].reply.logprobs[0] > -0.9:
            return outcome
        slow = Attempt(replace(outcome.stages["slow"].reply, text="Final: 0", finish_reason="stop"))
        return replace(outcome, stages=outcome.stages | {"slow": slow})

    _, results = quick_fit(changed(synthetic_pool(size=1500), slow_fails_where_the_draft_doubts))
    unlikely = results.test.drafts.chance[:, 0] < 0.5
    for gives_up, reason in ((False, "likely_wrong"), (True, "gave_up")):
        controller, moved = operate(results, gives_up=gives_up)
        assert (controller.certified, controller.policy.gates[0].if_unlikely) == (True, reason)
        assert (results.test.play(moved.point).slow[unlikely] == 0).any() == gives_up
        assert ("giving up" in controller.summary) == gives_up


def test_controller_holds_no_question_nor_its_hash(pool, results, tmp_path):
    save_controller(tmp_path, *operate(results))
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"basket" not in stored
    assert not any(name.encode() in stored for name in pool.problems)
    guesses = [results.seen.holds_any([f"guess {n}"]) for n in range(5000)]
    assert 20 < sum(guesses) < 70


def test_handful_of_problems_is_no_ground_to_give_up_on_the_models():
    wrong = Attempt(Reply("Final: -1", "stop", 3, logprobs=(-0.1,) * 3))
    controller, _ = quick_fit(with_stages(synthetic_pool(size=20), fast=wrong))
    assert not controller.policy.gates
    assert "So few problems say little" in controller.notes[0]


def test_small_pool_keeps_always_slow_and_says_how_many_more():
    small = synthetic_pool(size=50)
    controller, _ = quick_fit(small)
    assert (controller.certified, controller.policy.threshold) == (False, None)
    assert controller.policy.next(History(Conversation.of("1+1"))).verdict.reason == "always_slow"
    assert "more problems in the pool" in controller.notes[0]
    controller, results = quick_fit(small, uncertified=True)
    assert controller.policy.threshold is not None
    with pytest.raises(BadInput, match="kept no problems"):
        operate(results)


@pytest.mark.parametrize("size", [8, 9, 11, 16])
@pytest.mark.parametrize("objective", [None, Objective(max_slow_rate=0.5)])
def test_tiny_pool_still_gives_a_controller(size, objective, tmp_path):
    pool = synthetic_pool(size=size, seed=size, probes=True)
    save_controller(tmp_path, *quick_fit(pool, objective))
    assert not load_controller(tmp_path).certified


def test_too_tiny_a_pool_is_refused():
    with pytest.raises(BadInput, match="too small"):
        quick_fit(synthetic_pool(size=7))


@pytest.mark.parametrize("reply", [answer(-1), Reply("", "length", 0)])
@pytest.mark.parametrize("stages", [("fast",), ("fast", "slow")])
def test_pool_of_useless_replies_is_fitted_safely(reply, stages):
    pool = with_stages(synthetic_pool(size=60), **dict.fromkeys(stages, Attempt(reply)))
    assert quick_fit(pool)[0].slow_rate == 1


@pytest.mark.parametrize("stage", ["fast", "slow"])
def test_pool_whose_task_cannot_read_most_replies_is_refused(stage):
    def garbled(count):
        prose = {stage: Attempt(Reply("Yes, it violates section 4.", "stop", 9))}
        pool = with_stages(synthetic_pool(size=60), slow=Attempt(answer(1)))
        return changed(pool, lambda n, o: replace(o, stages=o.stages | prose) if n < count else o)

    assert quick_fit(garbled(30))[0].slow_rate == 1
    with pytest.raises(BadInput, match="only 29 of the pool's 60"):
        quick_fit(garbled(31))


def test_fit_says_when_a_constant_answer_would_have_passed():
    same = with_gold(synthetic_pool(size=600), lambda n, p: "7")
    slow = Attempt(Reply("Final: 7", "stop", 500))
    controller, _ = quick_fit(with_stages(same, fast=Attempt(answer(7)), slow=slow))
    assert any("constant answer" in note for note in controller.notes)


@pytest.mark.parametrize(
    ("decoys", "accepted", "refusal"), [(20, 2, None), (20, 3, "too lax"), (19, 0, "only 19")]
)
def test_judge_is_measured_and_named(decoys, accepted, refusal):
    def judged(n, outcome):
        fast, slow = outcome.stages.values()
        good = fast.reply.logprobs[0] > -0.4
        fast = replace(fast, correct=good, decoy_accepted=n < accepted if n < decoys else None)
        return replace(outcome, stages={"fast": fast, "slow": replace(slow, correct=True)})

    pool = changed(with_gold(synthetic_pool(size=700), lambda n, p: None), judged)
    pool = replace(pool, header=replace(pool.header, judge="org/judge"))
    if refusal:
        with pytest.raises(BadInput, match=refusal):
            quick_fit(pool, task=load_task("judged"))
    else:
        controller, _ = quick_fit(pool, task=load_task("judged"))
        assert (controller.certificate.judge.model, controller.slow_rate < 0.8) == (
            "org/judge",
            True,
        )
        assert "org/judge" in controller.summary


def test_worse_slow_stage_leads_to_the_accuracy_first_threshold():
    controller = fitted_controller(slow_accuracy=0.3)
    assert "worse on average" in controller.notes[0]
    assert "cut off" in controller.notes[0]
    operating = next(point for point in controller.curve if point.operating)
    assert controller.certified
    assert 0.3 < controller.slow_rate < 0.7
    assert operating.accuracy > controller.curve[-1].accuracy + 0.1


def test_pool_without_logprobs_is_routed_by_checks():
    policy = fitted_controller(logprobs=False, size=700).policy
    asked = Conversation.of("Ana has 31 red pens in a big box and buys 12 more. How many pens?")
    decisions = [policy.next(History(asked, (answer(n, None),))) for n in (43, 47)]
    assert [isinstance(each, Release) for each in decisions] == [True, False]


@pytest.mark.parametrize(
    ("draft", "grades", "gold", "loss"),
    [
        (5, (None, None), None, 0),
        (6, (None, None), None, 1),  # nobody has judged this disagreement
        (6, (True, False), None, -1),
        (6, (None, False), None, 0),
        (5, (False, None), None, 0),
        (6, (None, None), "6", -1),
        (6, (None, None), "7", 0),
    ],
)
def test_a_verdict_or_gold_takes_the_place_of_the_worst_case(draft, grades, gold, loss):
    fast, slow = Attempt(answer(draft), correct=grades[0]), Attempt(answer(5), correct=grades[1])
    pool = with_stages(with_gold(synthetic_pool(size=1), lambda n, p: gold), fast=fast, slow=slow)
    graded = grade_pool(changed(pool, lambda _, o: replace(o, origin="sampled")), MATH)
    [example] = graded.examples
    assert (example.slow.right - example.drafts[0].right, example.representative) == (loss, True)
    assert (graded.measure == "accuracy") == (gold is not None or None not in grades)


def test_escalated_rows_only_train(pool):
    _, results = quick_fit(
        changed(pool, lambda n, o: replace(o, origin="escalated") if n % 3 else o)
    )
    assert len(results.tuning) + len(results.calibration) + len(results.test) == 300
    assert results.training_rows > 600
    with pytest.raises(BadInput, match="chosen at random"):
        quick_fit(changed(pool, lambda _, o: replace(o, origin="escalated")))


def test_unusable_rows_are_left_out_and_counted(pool):
    broken = changed(pool, lambda n, o: replace(o, stages={}) if n < 2 else o)
    graded = grade_pool(with_gold(broken, lambda n, p: "n/a" if 2 <= n < 5 else p.gold), MATH)
    assert graded.left_out == {"lack a stage": 2, "have no readable gold answer": 3}


def test_repeated_samples_count_once_in_the_certificate(pool, results):
    twice, _ = quick_fit(replace(pool, outcomes=pool.outcomes * 2))
    once, _ = operate(results)
    assert twice.certificate.problems == once.certificate.problems
    assert twice.certificate.units == once.certificate.units


def test_retest_never_passes_off_seen_rows(pool, results):
    assert len(retest(results, pool, MATH).test) == len(results.test)
    twins = {
        p.id + "x": replace(p, id=p.id + "x", question=p.question.replace("Ana", "Bo"))
        for p in pool.problems.values()
    }
    outcomes = [replace(each, id=each.id + "x") for each in pool.outcomes]
    again = retest(results, replace(pool, problems=twins, outcomes=outcomes), MATH)
    assert 0.9 * len(results.test) < len(again.test) <= len(results.test)
    with pytest.raises(Mismatch):
        retest(results, synthetic_pool(fingerprints("other", "slow"), 20), MATH)


@pytest.mark.parametrize("gives_up", [False, True])
@pytest.mark.parametrize("stages", [("fast", "slow"), ("fast", "steps", "slow")])
def test_held_out_results_are_what_replay_does(stages, gives_up):
    pool = synthetic_pool(fingerprints(*stages), 260, probes=True, slow_accuracy=0.55)
    parts = quick_fit(pool, uncertified=True)[1].parts
    assert parts.stop
    assert parts.choice
    other = synthetic_pool(fingerprints(*stages), 60, seed=1, probes=True, slow_accuracy=0.55)
    first = other.outcomes[0].id
    other.problems[first] = replace(other.problems[first], question="Prove it, please.")
    results = evaluate(parts, grade_pool(other, MATH).examples, other.header)
    prices = prices_of(other.header)
    surface, ways = PointGrid.of(results, prices, Point(gives_up=gives_up)), set()
    early = len(surface.early) // 4
    indices = [(early, last, level) for last in (0, 150) for level in (0, 1, 30, 42, 57)]
    for index in [None, *indices]:
        point = surface.point(index) if index else Point()
        policy, played = parts.policy(point), results.play(point)
        runs = [
            replay(policy, other.problems[o.id].conversation, o, stages) for o in other.outcomes
        ]
        golds = [other.problems[o.id].gold for o in other.outcomes]
        right = [run.answer == gold for run, gold in zip(runs, golds, strict=True)]
        assert right == [*played.right]
        assert [run.slow_tokens for run in runs] == [*played.slow_tokens]
        assert [run.tokens for run in runs] == [*played.generated]
        assert (runs[0].stop_reason, runs[0].draft_tokens) == (None, ())
        if index:
            assert surface.right[index] == pytest.approx(played.right.mean())
            assert surface.cost[index] == pytest.approx(played.cost(prices).mean())
        ways |= {(run.route, run.source) for run in runs}
    assert len(ways) == 5


def test_figures_that_a_replay_does_not_bear_out_are_never_certified(pool, monkeypatch):
    count = evaluation.token_counts
    monkeypatch.setattr(evaluation, "token_counts", lambda replies: count(replies) / 2)
    with pytest.raises(IdprError, match="differs from the figures"):
        quick_fit(pool)


@pytest.mark.parametrize("is_cached", [True, False])
def test_probes_that_read_the_trace_again_are_not_worth_their_cost(is_cached):
    def with_prompts(_, outcome):
        slow, size = outcome.stages["slow"], 3000
        counts = {"prompt_tokens": size, "cached_tokens": size if is_cached else 0}
        probes = tuple(replace(each, reply=replace(each.reply, **counts)) for each in slow.probes)
        return replace(outcome, stages=outcome.stages | {"slow": replace(slow, probes=probes)})

    controller, _ = quick_fit(changed(synthetic_pool(size=800, probes=True), with_prompts))
    operating = next(point for point in controller.curve if point.operating)
    assert controller.certified
    assert (controller.policy.stop is not None) == is_cached
    halved = operating.slow_tokens < 0.5 * controller.slow_rate * controller.always_slow_tokens
    assert halved == is_cached


@pytest.mark.parametrize(("draft_tokens", "skips"), [(5, False), (2000, True)])
def test_drafts_that_cost_more_than_they_save_are_skipped(draft_tokens, skips, tmp_path):
    def with_length(_, outcome):
        fast = outcome.stages["fast"]
        fast = replace(fast, reply=replace(fast.reply, tokens=draft_tokens))
        return replace(outcome, stages=outcome.stages | {"fast": fast})

    pool = changed(synthetic_pool(size=1600, probes=True), with_length)
    save_controller(tmp_path, *quick_fit(pool))
    controller, results = load_controller(tmp_path), load_fit_results(tmp_path)
    assert controller.certified
    assert results.test.play(results.point).generated.mean() < 0.7 * controller.always_slow_tokens
    runs = [
        replay(controller.policy, pool.problems[each.id].conversation, each, ["fast", "slow"])
        for each in pool.outcomes[:50]
    ]
    assert any(run.stop_reason for run in runs)
    assert all(not run.draft_tokens for run in runs) == skips
    assert any(run.verdict.reason == "no_draft" for run in runs) == skips

    strange = Conversation.of("Wie viele Äpfel hat Jürgen, wenn er keine gegessen hat?")
    run = replay(controller.policy, strange, pool.outcomes[0], ["fast", "slow"])
    assert (run.verdict.reason, run.probe_tokens) == ("unfamiliar", 0)


def test_reply_that_a_stopped_trace_writes_is_counted():
    def with_a_thought(_, outcome):
        slow = outcome.stages["slow"]
        thought, _, final = slow.reply.text.partition("\n")
        reply = replace(slow.reply, text=f"<think>{thought}</think>{'So.' * 10}\n{final}")
        return replace(outcome, stages=outcome.stages | {"slow": replace(slow, reply=reply)})

    plain = synthetic_pool(size=300, probes=True)
    bare, written = (quick_fit(each)[1].test for each in (plain, changed(plain, with_a_thought)))
    stopped = (bare.slow.stopped[:, -1] > 0) & (written.slow.stopped[:, -1] > 0)
    more = (written.slow.tokens - bare.slow.tokens)[stopped, -1, GENERATED]
    assert 100 < np.median(more) < 250


def test_trace_that_confirms_a_worked_draft_is_counted_without_a_reply():
    def with_draft_of(tokens):
        def change(_, outcome):
            fast, slow = outcome.stages.values()
            trace = replace(slow.reply, text="<think>" + slow.reply.text.replace("\n", "</think>"))
            draft = replace(fast.reply, tokens=tokens)
            stages = {"fast": replace(fast, reply=draft), "slow": replace(slow, reply=trace)}
            return replace(outcome, stages=stages)

        return quick_fit(changed(synthetic_pool(size=300, probes=True), change))[1].test

    short, worked = with_draft_of(31), with_draft_of(32)
    confirmed = worked.slow.stopped[:, -1] == CONFIRMED
    assert confirmed.any()
    assert CONFIRMED not in short.slow.stopped
    assert CONFIRMED not in worked.slow_alone.stopped
    spared = (short.slow.tokens - worked.slow.tokens)[:, -1, GENERATED]
    assert spared[confirmed].min() > 0
    assert spared == pytest.approx(confirmed * worked.write_up, abs=1e-3)


@pytest.mark.parametrize(("lacking", "is_used"), [(0, True), (1, False)])
def test_digits_are_evidence_only_if_every_draft_marks_them(pool, lacking, is_used):
    def with_digits(row, outcome):
        fast = outcome.stages["fast"]
        reply = replace(fast.reply, digit_tokens=None if row < lacking else (2,))
        return replace(outcome, stages=outcome.stages | {"fast": replace(fast, reply=reply)})

    scorer = quick_fit(changed(pool, with_digits))[1].parts.scorers[0]
    assert ("digit_certainty" in (scorer.model or scorer.chance_model).features) == is_used


def test_draft_that_costs_more_than_it_saves_is_not_asked_for(pool):
    prices = {"fast": Price(output=1000), "slow": Price(output=1)}
    controller, _ = quick_fit(replace(pool, header=replace(pool.header, prices=prices)))
    assert controller.notes == ("No operating point is cheaper than always-slow.",)


def test_pool_of_released_requests_only_is_refused(pool):
    released = changed(pool, lambda _, o: replace(o, stages={"fast": o.stages["fast"]}))
    with pytest.raises(BadInput, match="900 outcomes lack a stage"):
        quick_fit(released)


def test_confidence_is_kept_unless_a_learner_clearly_beats_it():
    def from_nowhere(_, outcome):  # no check can tell a right draft from a wrong one
        reply = outcome.stages["fast"].reply
        right = reply.text.endswith(pool.problems[outcome.id].gold)
        fast = Attempt(replace(reply, text="Final: 1"), correct=right)
        return replace(outcome, stages={"fast": fast, "slow": Attempt(answer(1), correct=True)})

    pool = synthetic_pool(size=150)
    [scorer] = quick_fit(changed(pool, from_nowhere))[1].parts.scorers
    assert scorer.kind == "confidence"


def test_forest_is_taken_where_evidence_counts_only_together(tmp_path):
    def right_if_alike(n, outcome):
        is_long, is_sure = n % 2 == 0, n % 4 < 2
        reply = replace(answer(1, 0.9 if is_sure else 0.6), tokens=9 if is_long else 3)
        fast = Attempt(reply, correct=is_long == is_sure)
        slow = replace(outcome.stages["slow"], correct=True)
        return replace(outcome, stages={"fast": fast, "slow": slow})

    pool = changed(synthetic_pool(size=1200), right_if_alike)
    options = FitOptions(scorers=("linear", "forest"), rivals=False)
    save_controller(tmp_path, *fit_controller(pool, MATH, None, options))
    controller = load_controller(tmp_path)
    assert (controller.policy.gates[0].scorer.kind, controller.certified) == ("forest", True)
    assert 0.4 < controller.slow_rate < 0.6

    forest = controller.policy.gates[0].scorer.forest
    assert not replace(forest, children=forest.children + 1).fits(99)
