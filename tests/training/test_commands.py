import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from idpr.cli import fitting
from idpr.conversation import Conversation
from idpr.errors import BadInput
from idpr.policy.steps import Ask, Escalate, History, Release
from idpr.pools.store import read_pool, write_pool
from idpr.storage.controllers import load_controller
from idpr.training.learning import FitOptions
from idpr.training.looks import FitHistory, confidence_of_look
from idpr.training.pool_folders import fit_folder
from tests.synthetic import answer, synthetic_pool

RELEASED = Path(__file__).parents[1] / "released" / "controller"
SOURCE = "[red]<script>x</script>\x1b[2J"
NAMES = {
    "policy",
    "paper",
    "prompt_only",
    "always_fast",
    "always_slow",
    "random",
    "low_logprob",
    "low_margin",
}


def run(*words):
    app = typer.Typer()
    app.command()(fitting.fit)
    app.command()(fitting.report)
    app.command()(fitting.rollback)
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def write(folder, pool, **changes):
    problems = [replace(p, **changes) if p.source == "north" else p for p in pool.problems.values()]
    write_pool(folder, pool.header, problems, pool.outcomes)
    return folder


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    pool = write(folder / "pool", synthetic_pool(size=800, samples=1), source=SOURCE)
    assert run("fit", pool, "--out", folder / "controller").startswith("Certified on")
    return folder / "controller"


def test_json_holds_every_method_at_the_same_slow_rate(controller):
    report = json.loads(run("report", controller, "--json"))
    methods = report["methods"]
    assert methods.keys() == NAMES | {"sampled_fast", "oracle"}
    for name in ("paper", "sampled_fast", "random", "low_logprob", "low_margin"):
        assert methods[name]["slow_rate"] == pytest.approx(methods["policy"]["slow_rate"])
    assert methods["paper"]["accuracy"] > methods["random"]["accuracy"] + 0.1
    assert methods["random"]["policy_lead"]["low"] > 0
    for each in methods.values():
        assert each["gain"] == pytest.approx(each["fixed"] - each["harmed"])
    assert report["sources"].keys() == {SOURCE, "south"}


def test_own_pool_gives_the_stored_results(controller):
    stored, again = (
        json.loads(run("report", controller, *pool, "--json"))
        for pool in ([], [controller.parent / "pool"])
    )
    assert again["methods"] == stored["methods"]
    assert any("helped to fit" in note for note in again["notes"])


def test_bill_follows_from_traffic_and_prices(controller):
    flags = ["--requests-per-day", 86_400, "--slow-output-price", 2, "--fast-prompt-price", 1]
    report = json.loads(run("report", controller, "--json", *flags))
    tokens = report["methods"]["policy"]["slow_tokens"]
    assert report["bill"]["policy"] == pytest.approx(
        {"daily_cost": 0.0864 * (2 * tokens + 40), "slow_tokens_per_second": tokens}
    )


def test_page_is_self_contained_and_sources_stay_text(controller, tmp_path):
    printed = run("report", controller, "--html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "[red]" in printed
    assert "\x1b" not in printed
    assert "<script" not in page
    assert page.count("<svg") == 2
    assert not re.search(r'(?:src|href)="(?!#|data:)', page)


def test_operating_point_moves_without_the_pool(controller, tmp_path):
    run("fit", controller, "--out", tmp_path, "--max-slow-rate", 0.082)
    assert load_controller(tmp_path).slow_rate < 0.15 < load_controller(controller).slow_rate


def test_agreement_is_never_called_accuracy(tmp_path):
    pool = synthetic_pool(size=45, logprobs=False)
    pool = replace(pool, outcomes=[replace(each, origin="sampled") for each in pool.outcomes])
    out, page = tmp_path / "out", tmp_path / "page.html"
    outputs = [
        run("fit", write(tmp_path / "pool", pool, gold=None), "--out", out, "--uncertified"),
        run("report", out, "--json"),
        run("report", out, "--html", page),
        page.read_text(),
    ]
    for output in outputs:
        assert "accura" not in output.lower()
        assert "agreement" in output
        assert "Uncertified" in output
    assert json.loads(outputs[1])["methods"].keys() >= NAMES


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-loss", 0.1, "--max-slow-rate", 0.1], "one objective"),
        (["--max-loss", 2], "--max-loss: Input should be less than 1"),
        (["--max-slow-rate", "nan"], "--max-slow-rate"),
        ([], "not a whole pool"),
    ],
)
def test_bad_flags_get_one_sentence(tmp_path, flags, message):
    with pytest.raises(BadInput, match=message):
        run("fit", tmp_path, "--out", tmp_path / "out", *flags)


def test_report_leads_with_the_worst_part_of_the_pool(controller):
    report = json.loads(run("report", controller, "--json"))
    losses = [each["loss"]["mean"] for each in report["segments"]]
    assert (len(losses), losses) == (2, sorted(losses, reverse=True))
    assert run("report", controller).splitlines()[1].startswith("It is worst on source ")


def test_bill_without_prices_shows_no_cost(controller):
    assert "Daily bill" not in run("report", controller, "--requests-per-day", 1000)


def test_rollback_restores_the_controller_that_fit_replaced(controller, tmp_path):
    run("fit", controller, "--out", tmp_path)
    assert "idpr rollback" in run("fit", controller, "--out", tmp_path, "--max-slow-rate", 0.1)
    assert "Certified on" in run("rollback", tmp_path)
    assert load_controller(tmp_path).certified


def test_task_named_by_a_pool_is_never_imported(tmp_path):
    pool = synthetic_pool(size=20)
    write(tmp_path, replace(pool, header=replace(pool.header, task="this:s")))
    with pytest.raises(BadInput, match="--task"):
        run("fit", tmp_path, "--out", tmp_path / "out")
    assert "this" not in sys.modules


def test_released_controller_routes_reports_and_moves_but_certifies_nothing(tmp_path):
    old = load_controller(RELEASED)
    asked = Conversation.of("Ana has 31 red pens in a big box and buys 12 more. How many pens?")
    assert isinstance(old.policy.next(History(asked)), Ask)
    assert isinstance(old.policy.next(History(asked, (answer(43, 0.99),))), Release)
    assert isinstance(old.policy.next(History(asked, (answer(47, 0.3),))), Escalate)

    report = json.loads(run("report", RELEASED, "--json"))
    then = json.loads((RELEASED / "report.json").read_text())
    assert (then["certified"], report["certified"]) == (True, False)
    assert "idpr fit" in report["summary"]
    for name in ("policy", "always_slow", "always_fast", "low_logprob"):
        for figure in ("accuracy", "slow_rate", "slow_tokens"):
            assert report["methods"][name][figure] == pytest.approx(then["methods"][name][figure])

    run("fit", RELEASED, "--out", tmp_path, "--max-slow-rate", 0.1)
    assert load_controller(tmp_path).slow_rate < old.slow_rate
    with pytest.raises(BadInput, match="idpr fit POOL"):
        run("fit", RELEASED, "--out", tmp_path, "--max-loss", 0.1)


def test_fitting_a_grown_pool_again_is_no_free_second_try(tmp_path):
    def look(size):
        write(tmp_path, synthetic_pool(size=size))
        fit_folder(tmp_path, None, None, FitOptions(scorers=("confidence",), rivals=False))
        return FitHistory.of(tmp_path, read_pool(tmp_path), 0).current

    assert [look(size) for size in (100, 600, 600, 700)] == [1, 1, 1, 2]
    assert "fit number 2" in run("fit", tmp_path, "--out", tmp_path / "out")
    assert sum(1 - confidence_of_look(n) for n in range(1, 10_000)) == pytest.approx(0.05, rel=1e-3)
