import json
import re
import shutil
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.resources import files
from typing import get_args

import numpy as np
import pytest
from playwright.async_api import async_playwright, expect

from idpr.keys import Keys
from idpr.policy.evidence import TERMS
from idpr.policy.gate import SHOWN
from idpr.policy.scorer import Scorer
from idpr.policy.steps import Reason, StopReason
from idpr.pools.store import read_pool
from idpr.storage.controllers import load_controller, save_controller
from idpr.tasks.finding import BUILT_IN
from tests.harness import EASY, HARD, endless, gateway, until
from tests.learning_site import learning_gateway, reviews_of
from tests.scripted_server import Script
from tests.synthetic import linear

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<img src=x onerror="document.title=1">'
MIDDLE = """
[[stages]]
name = "second"
worker = "fast"
prompt = { system = "Be careful.", prefill = "Final:" }
decoding = { max_tokens = 8 }
"""

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    async with async_playwright() as driver:
        yield await driver.chromium.launch(executable_path=CHROMIUM)


@asynccontextmanager
async def opened(browser, site, path="", **options):
    """A page that may load nothing from elsewhere, and whose script may not fail."""
    async with await browser.new_context(**options) as context:
        page, fetched, failures = await context.new_page(), [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: failures.append(error))
        await page.goto(site.url + path)
        yield page
    assert all(url.startswith((site.url, "data:")) for url in fetched)
    assert not failures


async def ask(page, question):
    await page.fill("#question", question)
    await page.click("#ask")


async def shows(page, texts):
    for place, text in texts.items():
        await expect(page.locator(place)).to_be_visible()
        await expect(page.locator(place)).to_contain_text(text)


def test_every_reason_ending_and_piece_of_evidence_has_its_sentence():
    wording = files("idpr.api").joinpath("static/wording.js").read_text()
    evidence = [*SHOWN, *(name for task in BUILT_IN.values() for name in task.shown_evidence)]
    assert {*get_args(Reason), *get_args(StopReason), *evidence} <= set(
        re.findall(r"^  (\w+): ", wording, re.M)
    )


async def test_a_request_s_whole_path_is_shown_as_text(browser, tmp_path):
    thought = f"<think> {MARKUP} {' '.join(map(str, range(30)))} Wait </think> \\boxed{{391}}"
    async with (
        gateway(tmp_path, policy={"stop_confidence": 0.9}, slow_output_price=0.5) as site,
        opened(browser, site) as page,
    ):
        site.fast.script = lambda *_: Script(f" 380 {MARKUP}", logprob=-2)
        site.slow.script = lambda _, start: Script(" 391" if start else thought)
        await ask(page, HARD)
        await page.click("#drafts summary")
        await shows(
            page,
            {
                "#answer": "391",
                "#drafts pre": MARKUP,
                "#drafts .why": "Held back",
                "#drafts svg": "threshold 0.5",
                "#drafts dl": "The typical probability",
                "#reasoning": MARKUP,
                "#probes": "391 at token",
                "#ending": "Stopped early",
                "#promise": "Nobody has checked this answer. The certificate is about the routing",
                "#summary": "cost 0.0000",
                "#totals": re.compile(r"100\.0%.*cost0\.0000\d"),
                "#curve": "operating point",
            },
        )
        assert await page.locator("img").count() == 0


async def test_draft_that_scores_well_but_is_held_back_says_why(browser, site):
    site.fast.script = lambda *_: Script(" 4", finish_reason="length")
    async with opened(browser, site) as page:
        await ask(page, EASY)
        await shows(page, {"#drafts .why": "no whole answer", "#drafts svg": "overruled"})
        await expect(page.locator("#drafts svg")).not_to_contain_text("release")


async def test_each_of_several_drafts_has_its_card(browser, tmp_path):
    async with gateway(tmp_path, middle=MIDDLE) as site, opened(browser, site) as page:
        scripts = iter([Script(" 380", logprob=-2.0), Script(" 391")])
        site.fast.script = lambda *_: next(scripts)
        await ask(page, HARD)
        await expect(page.locator("#drafts .why")).to_contain_text(["Held back", "Released"])
        await shows(page, {"#answer": "391"})


async def test_spent_budget_and_missing_controller_are_explained(browser, tmp_path):
    async with (
        gateway(tmp_path, policy=None, budget_slow_rate=0.01, budget_burst=1) as site,
        opened(browser, site) as page,
    ):
        await ask(page, HARD)
        await shows(page, {"#drafts": "There is no controller", "#promise": "no certificate"})
        await ask(page, HARD)
        await shows(page, {"#error": "budget"})


async def test_release_under_a_short_budget_says_so_and_claims_no_certificate(browser, tmp_path):
    async with (
        gateway(tmp_path, budget_slow_rate=0.2, budget_burst=4) as site,
        opened(browser, site) as page,
    ):
        site.fast.script = lambda *_: Script(" 380", logprob=-3)
        for _ in range(20):
            await site.ask(HARD)
        site.fast.script = lambda *_: Script(" 380", logprob=-1)
        await ask(page, HARD)
        await shows(page, {"#drafts .why": "budget", "#promise": "no certificate"})


async def test_a_draft_shows_its_chance_and_what_its_score_means(browser, site):
    folder = site.service.settings.controller
    controller, model = load_controller(folder), linear([np.log(3), 0, 0, 0])
    model.weights["words"] = np.zeros((TERMS, 4), np.float32)
    gates = (replace(controller.policy.gates[0], scorer=Scorer(chance_model=model)),)
    save_controller(folder, replace(controller, policy=replace(controller.policy, gates=gates)))
    await site.service.controllers.reload()
    async with opened(browser, site) as page:
        await ask(page, EASY)
        await shows(page, {".chance": "75.0% chance", "#drafts": "The score is what reasoning"})


async def test_one_escalated_request_shows_as_a_loss_against_its_real_trace(browser, site):
    usage = (await site.reply(HARD))["usage"]
    loss = usage["fast"]["completion_tokens"] / usage["slow"]["completion_tokens"]
    async with opened(browser, site) as page:
        await shows(page, {"#totals": f"saving-{loss:.1%}", "#workloads dl": "on real traces"})
    assert await site.metric("estimated_tokens_saved") == -usage["fast"]["completion_tokens"]


async def test_trace_cut_by_its_cap_is_marked(browser, site):
    site.slow.script = lambda _, start: Script(" 391" if start else "<think>" + " on" * 500)
    async with opened(browser, site) as page:
        await ask(page, HARD)
        await shows(page, {"#ending": "Unfinished: cut off", "#caution": "made to state one"})


async def test_double_click_asks_once_and_stop_works_with_an_empty_box(browser, site):
    site.slow.script = endless
    async with opened(browser, site) as page:
        await page.fill("#question", HARD)
        await page.dblclick("#ask")
        await shows(page, {"#reasoning": "on on on"})
        assert (len(site.fast.requests), site.slow.running) == (1, 1)
        await page.fill("#question", "")
        await page.click("#stop")
        await shows(page, {"#ending": "Unfinished: you stopped it"})
        await site.assert_idle()


async def test_missing_and_wrong_keys_differ_and_go_once_the_key_is_right(browser, tmp_path):
    async with (
        gateway(tmp_path, keys=Keys(api_key="app", admin_key=None)) as site,
        opened(browser, site) as page,
    ):
        await shows(page, {"#trouble": "Enter the API key."})
        await page.fill("#key", "wrong")
        await ask(page, EASY)
        await shows(page, {"#trouble": "does not accept that API key"})
        await page.fill("#key", "app")
        await expect(page.locator("[role=alert]:visible")).to_have_count(0)


@pytest.mark.parametrize("fault", ["proxy", "frozen", "worker"])
async def test_outage_is_named_until_it_ends(browser, site, fault):
    async def proxy(route):
        await route.fulfill(status=502, body="<html>Bad Gateway</html>")

    async with opened(browser, site) as page:
        if fault == "worker":
            await site.slow.stop()
        else:
            await page.route("**/answer", proxy)
            await page.route("**/status", proxy if fault == "proxy" else lambda _: None)
        await ask(page, HARD)
        said = {"proxy": "HTTP 502", "frozen": "does not answer", "worker": "slow worker is down"}
        await shows(page, {"#trouble": said[fault]})
        await expect(page.locator("#key")).to_be_hidden()
        await page.unroute_all(behavior="ignoreErrors")
        if fault == "worker":
            await site.slow.start()
        await expect(page.locator("[role=alert]:visible")).to_have_count(0)


async def test_a_phone_shows_legible_text_and_does_not_scroll_sideways(browser, site):
    async with opened(browser, site, viewport={"width": 390, "height": 800}) as page:
        await ask(page, HARD)
        await shows(page, {"#answer": "391", "#curve": "operating point"})
        texts = "[...document.querySelectorAll('svg text')]"  # in one step, as the page redraws
        heights = await page.evaluate(f"{texts}.map(text => text.getBoundingClientRect().height)")
        assert min(filter(None, heights)) >= 11  # a hidden text has no height
        assert await page.evaluate("document.documentElement.scrollWidth") == 390


async def test_a_workload_shows_its_state_bound_and_estimated_saving(browser, site):
    for question in (EASY, HARD, EASY):
        await site.reply(question)
    async with opened(browser, site) as page:
        card = "[data-workload=math]"
        await shows(
            page,
            {
                f"{card} .phase": "saving",
                f"{card} .cause": "Made by hand",
                f"{card} .loss": re.compile("loss bound 1.9 points.*limit 2.0"),
                f"{card} dl": "93.9% of always-slow's tokens are an estimate",
                f"{card} .timeline": "net saving so far",
            },
        )
        await expect(page.locator("#open-reviews")).to_be_hidden()


async def test_reviews_go_by_keyboard_as_text_with_their_order_hidden(browser, tmp_path):
    async with learning_gateway(tmp_path) as site, opened(browser, site) as page:
        site.fast.script = lambda *_: f"{MARKUP} Final: 1"
        for number in range(2, 7):
            await site.reply(f"{MARKUP.replace('1', '')} What is {number}?")
        await reviews_of(site, 5)
        await shows(page, {".phase": "learning", "#workloads dl": "measured on real traces"})
        await page.evaluate("let lots = 0; Math.random = () => [0.1, 0.9][lots++ % 2]; 0")
        await page.keyboard.press("r")
        for number, (key, fast_side) in enumerate(
            zip("11bns", ["left", "right"] * 3, strict=False), 2
        ):
            await shows(page, {"#asked": f"What is {number}?", f"#{fast_side}": MARKUP})
            assert not re.search("fast|slow", await page.inner_html("#review"))
            await page.keyboard.press(key)
        await shows(page, {"#review-state": "Nothing waits"})
        assert await page.locator("img").count() == 0
        outcomes = read_pool(site.service.recordings.folder).outcomes
        grades = [tuple(each.correct for each in row.stages.values()) for row in outcomes]
        assert grades == [(True, False), (False, True), (True, True), (False, False), (None, None)]


async def test_docs_need_no_internet_and_their_example_forces_no_route(browser, site):
    async with opened(browser, site, "/docs") as page:
        await page.click("[data-path='/answer']")
        await page.click(".try-out__btn")
        assert json.loads(await page.input_value(".body-param__text")).keys() == {"question"}
        await page.click(".execute")
        await until(lambda: site.metric("requests_total", reason="below_threshold"))
