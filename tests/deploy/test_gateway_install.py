"""What `scripts/install-gateway` installs: every command below runs with the rest hidden."""

import json
import re
import runpy
import shutil
from importlib.metadata import packages_distributions, requires

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from idpr.pools.store import write_pool
from tests.commands import address, idpr, started, workers
from tests.deploy.shipped import ROOT
from tests.exits import tiny
from tests.harness import EASY, HARD
from tests.synthetic import synthetic_pool

pytestmark = pytest.mark.anyio

HIDE = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {hidden} else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""


def with_their_dependencies(requirements):
    found, waiting = set(), list(requirements)
    while waiting:
        requirement = Requirement(waiting.pop())
        name = canonicalize_name(requirement.name)
        if name not in found and (not requirement.marker or requirement.marker.evaluate()):
            found.add(name)
            waiting += requires(name) or ()
    return found


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    script = runpy.run_path(ROOT / "scripts/install-gateway")
    installed = with_their_dependencies(script["dependencies"]()) | {"idpr"}
    hidden = {
        module
        for module, packages in packages_distributions().items()
        if not installed & set(map(canonicalize_name, packages))
    }
    assert hidden >= {"torch", "transformers"}
    folder = tmp_path_factory.mktemp("hidden")
    (folder / "sitecustomize.py").write_text(HIDE.format(hidden=hidden))
    return {"PYTHONPATH": str(folder)}


async def test_it_collects_imports_fits_reports_and_serves(site, tmp_path, variables):
    async def run(*arguments):
        status, _, errors = await idpr(*arguments, **variables)
        assert status == 0, errors

    flags = workers(site.service.settings)
    (problems := tmp_path / "mine.jsonl").write_text(json.dumps({"question": EASY, "answer": 4}))
    await run("collect", problems, "--out", tmp_path / "collected", *flags)
    replies = {name: {"model": name, "text": "4", "tokens": 1} for name in ("fast", "slow")}
    (pairs := tmp_path / "pairs.jsonl").write_text(json.dumps({"question": EASY, **replies}))
    await run("import", pairs, "--out", tmp_path / "imported")
    pool = synthetic_pool(site.service.stage_list.fingerprints, size=900)
    write_pool(tmp_path / "pool", pool.header, pool.problems.values(), pool.outcomes)
    await run("fit", tmp_path / "pool", "--out", tmp_path / "fitted", "--max-slow-rate", 0.5)
    await run("report", tmp_path / "fitted", "--html", tmp_path / "report.html")
    flags += ["--port", 0, "--data-dir", tmp_path, "--controller", tmp_path / "fitted", "--record"]
    async with started("serve", *flags, **variables) as process, httpx2.AsyncClient() as client:
        url = await address(process)
        reply = (await client.post(f"{url}/answer", json={"question": HARD}, timeout=60)).json()
        assert (reply["answer"], reply["reason"]) == ("391", "unfamiliar")


@pytest.mark.parametrize("wanted", ["embedded worker", "classifier", "training"])
async def test_asking_it_to_run_a_model_is_one_sentence(site, tmp_path, variables, wanted):
    (texts := tmp_path / "texts.csv").write_text("text,label\na,yes\nb,no\n")
    serve = ["serve", "--port", 0, "--data-dir", tmp_path]
    arguments = {
        "embedded worker": [*serve, "--profile", "tiny"],
        "classifier": [*serve, *workers(site.service.settings), "--classifier", tmp_path],
        "training": ["exits", "fit", texts, "--out", tmp_path / "classifier"],
    }
    status, _, errors = await idpr(*arguments[wanted], **variables)
    assert status == 1
    assert re.fullmatch(r"idpr: This install has no .* `pip install \.` .*\n", errors), errors


async def test_it_serves_and_reports_on_an_exported_classifier(tmp_path, variables):
    model = tiny.save_backbone(tmp_path / "model", "bert")
    train, export = tiny.write(tmp_path / "train.jsonl", tiny.texts(200)), tmp_path / "export"
    tiny.run("fit", train, "--out", tmp_path / "fitted", "--model", model)
    tiny.run("export", tmp_path / "fitted", "--out", export, "--no-browser")
    shutil.rmtree(model)

    report = ["exits", "report", export, train, "--train", train, "--sample", 1, "--json"]
    status, printed, errors = await idpr(*report, **variables)
    assert status == 0, errors
    assert json.loads(printed)["methods"].keys() >= {"policy", "full_depth", "tfidf"}
    flags = ["--port", 0, "--data-dir", tmp_path]
    async with (
        started("serve", *flags, "--classifier", export, **variables) as process,
        httpx2.AsyncClient() as client,
    ):
        url = await address(process)
        reply = await client.post(f"{url}/classify", json={"text": "visa please"}, timeout=60)
        assert (reply.json()["label"], reply.headers["x-idpr-certified"]) == ("travel", "true")
        refusal = await client.post(f"{url}/answer", json={"question": HARD}, timeout=60)
        assert refusal.status_code == 503
        assert "This install has no" in refusal.json()["error"]["message"]
        assert (await client.get(f"{url}/readyz")).status_code == 200
