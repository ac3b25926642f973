"""What a reader must find in a controller's report."""

import shutil
from dataclasses import replace

import pytest
from playwright.async_api import async_playwright

from idpr.reports.controller import DailyTraffic, make_report
from idpr.reports.controller_sentences import money, opening
from idpr.reports.controller_tables import print_report, tables
from idpr.reports.page import render_page
from tests.synthetic import fingerprints, quick_fit, synthetic_pool

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def with_cache(attempt, cached):
    return replace(attempt, reply=replace(attempt.reply, cached_tokens=cached))


@pytest.fixture(scope="module")
def fitted():
    """Three stages of one model, whose first draft leaves 37 of 40 prompt tokens in the cache."""
    prints = [replace(each, model="org/one") for each in fingerprints("fast", "second", "slow")]
    pool = synthetic_pool(prints, size=400)
    for name in list(pool.problems)[:60]:
        pool.problems[name] = replace(pool.problems[name], source="rare")
    for outcome in pool.outcomes:
        outcome.stages["slow"] = with_cache(replace(outcome.stages["slow"], repair=None), 37)
    return quick_fit(pool)


def table(report, title):
    return next(each for each in tables(report) if each.title.startswith(title))


@pytest.mark.parametrize("brief", [False, True])
def test_the_terminal_names_the_task_and_each_model_before_any_table(fitted, capsys, brief):
    print_report(make_report(*fitted), brief=brief)
    start = capsys.readouterr().out.partition("\n\n")[0]
    assert "The task is math; the fast stage runs org/one; the second stage runs" in start


def test_every_source_has_its_count_and_loss_however_small(fitted):
    report = make_report(*fitted)
    rows = [row for row in table(report, "Where it loses").rows if row[0].startswith("source")]
    assert (len(rows), rows[-1][0]) == (3, "source rare")
    assert sum(int(count) for _, count, _ in rows) == report.problems
    assert "rare" not in opening(report)["Worst part"]


def test_every_method_is_defined(fitted):
    report = make_report(*fitted)
    meanings = dict(table(report, "The methods").rows)
    assert meanings.keys() == report.methods.keys()
    assert meanings["only_second"] == "serves the second stage's draft"


def test_always_slow_pays_for_the_prompt_that_a_draft_would_have_cached(fitted):
    report = make_report(*fitted, DailyTraffic(1e6, slow_prompt_price=1))
    assert report.bill["always_slow"].daily_cost == pytest.approx(40)
    assert "against 40.00" in opening(report)["Saving"]
    assert "The fast stage has no price, so the bill counts it as free." in report.notes
    assert ["always_fast", "0.0", "–"] in table(report, "At 1,000,000").rows


@pytest.mark.parametrize(
    ("amount", "shown"), [(1234.5, "1,234.50"), (0.1, "0.10"), (0.0042, "0.0042")]
)
def test_a_small_bill_is_not_rounded_to_nothing(amount, shown):
    assert money(amount) == shown


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
@pytest.mark.anyio
async def test_a_phone_shows_whole_plots_with_legible_text(fitted):
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=CHROMIUM)
        page = await browser.new_page(viewport={"width": 390, "height": 800})
        await page.set_content(render_page(make_report(*fitted)))
        texts = "[...document.querySelectorAll('svg text')]"
        boxes = await page.evaluate(f"{texts}.map(text => text.getBoundingClientRect().toJSON())")
        assert await page.evaluate("document.documentElement.scrollWidth") == 390
    assert max(box["right"] for box in boxes) <= 390
    assert min(box["height"] for box in boxes) >= 11
