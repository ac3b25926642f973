import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.harness import HARD, gateway
from tests.scripted_server import Script

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<img src=x onerror="document.title=1">'

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]


async def test_console_shows_a_request_s_whole_path_as_text(tmp_path):
    thought = f"<think> {MARKUP} {' '.join(map(str, range(30)))} Wait </think> \\boxed{{391}}"
    async with (
        gateway(tmp_path, policy={"stop_confidence": 0.9}) as site,
        async_playwright() as driver,
    ):
        site.fast.script = lambda *_: Script(f" 380 {MARKUP}", logprob=-2)
        site.slow.script = lambda _, start: Script(" 391" if start else thought)
        browser = await driver.chromium.launch(executable_path=CHROMIUM)
        page, fetched = await browser.new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        await page.goto(site.url)
        await page.fill("#question", HARD)
        await page.click("#ask")
        for place, text in {
            "#answer": "391",
            "#drafts pre": MARKUP,
            "#drafts svg": "threshold 0.5",
            "#drafts dl": "confidence",
            "#reasoning": MARKUP,
            "#ending": "Stopped early",
            "#totals": "100.0%",
            "#curve": "operating point",
        }.items():
            await expect(page.locator(place)).to_contain_text(text, timeout=30_000)
        assert await page.locator("img").count() == 0
        assert all(url.startswith(site.url) for url in fetched)
        await browser.close()
