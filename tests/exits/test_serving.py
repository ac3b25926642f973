import asyncio
import subprocess
import sys
import threading

import pytest

from idpr.errors import BadInput, TooLong, WorkerError
from idpr.exits.classifier import Classifier
from idpr.exits.serving import SMALL, ClassifierService
from tests.exits import tiny

pytestmark = pytest.mark.anyio

TEXTS = [example.text for example in tiny.texts(800, seed=2)]


@pytest.fixture
async def service(classifier_folder):
    service = ClassifierService(classifier_folder)
    await service.start()
    yield service
    await service.aclose()


class Turnstile:
    """Holds the first batch, so that a test decides what queues behind it."""

    def __init__(self, monkeypatch):
        self.sizes, self.entered, self.open = [], threading.Event(), threading.Event()
        decide = Classifier.decide

        def held(classifier, rows):
            self.sizes.append(len(rows))
            self.entered.set()
            self.open.wait(30)
            return decide(classifier, rows)

        monkeypatch.setattr(Classifier, "decide", held)

    async def hold(self, service, texts, others=()):
        calls = [ask(service, texts)]
        await asyncio.to_thread(self.entered.wait, 30)
        queued = len(service._calls) + len(others)
        calls += [ask(service, each) for each in others]
        while len(service._calls) < queued:
            await asyncio.sleep(0.001)
        return calls


def ask(service, texts):
    return asyncio.create_task(service.classify(texts, [None] * len(texts)))


def outline(decisions):
    return [(decision.label, decision.blocks) for decision in decisions]


def test_the_gateway_can_import_it_without_torch():
    check = "import sys, idpr.exits.serving; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


async def test_waiting_callers_share_a_batch_and_get_their_own(service, classifier, monkeypatch):
    expected = outline(classifier.classify(TEXTS[:9]))
    turnstile = Turnstile(monkeypatch)
    calls = await turnstile.hold(service, TEXTS[:1], [[text] for text in TEXTS[1:9]])
    turnstile.open.set()
    assert outline(decision for [decision] in await asyncio.gather(*calls)) == expected
    assert turnstile.sizes == [1, 8]


async def test_a_short_call_overtakes_a_long_list(service, classifier, monkeypatch):
    expected = outline(classifier.classify(TEXTS))
    turnstile = Turnstile(monkeypatch)
    long, short = await turnstile.hold(service, TEXTS, [["card"]])
    turnstile.open.set()
    await short
    assert not long.done()
    assert outline(await long) == expected


async def test_a_cancelled_list_stops_and_harms_no_one(service, monkeypatch):
    turnstile = Turnstile(monkeypatch)
    long, short = await turnstile.hold(service, TEXTS, [["card help please now"]])
    long.cancel()
    turnstile.open.set()
    assert outline(await short)[0][0] == "cards"
    assert turnstile.sizes[1:] == [1]


async def test_closing_fails_the_calls_that_wait(service, monkeypatch):
    turnstile = Turnstile(monkeypatch)
    [long] = await turnstile.hold(service, TEXTS)
    asyncio.get_running_loop().call_soon(turnstile.open.set)
    await service.aclose()
    with pytest.raises(WorkerError, match="not running"):
        await long


@pytest.mark.parametrize(
    ("quick", "words", "in_the_loop"), [(60, 1, True), (60, SMALL + 1, False), (0, 1, False)]
)
async def test_only_small_and_quick_batches_run_in_the_loop(
    service, monkeypatch, quick, words, in_the_loop
):
    threads, decide = [], Classifier.decide

    def noting(classifier, rows):
        threads.append(threading.current_thread())
        return decide(classifier, rows)

    monkeypatch.setattr(Classifier, "decide", noting)
    monkeypatch.setattr("idpr.exits.serving.QUICK", quick)
    await ask(service, [" ".join(["card"] * words)])
    assert (threads == [threading.current_thread()]) == in_the_loop


async def test_a_bad_text_fails_only_its_own_call(service):
    bad, good = ask(service, ["card", "loan " * 600]), ask(service, ["card"])
    with pytest.raises(TooLong, match="Text 2"):
        await bad
    assert len(await good) == 1
    assert await ask(service, []) == []
    assert service.certified


async def test_a_missing_folder_fails_at_start(tmp_path):
    with pytest.raises(BadInput, match="not a whole classifier"):
        await ClassifierService(tmp_path / "none").start()
