import asyncio
import json
import subprocess
import sys
from importlib.metadata import version

import httpx2
import pytest

from tests.commands import address, idpr, started, workers
from tests.harness import EASY, HARD, THOUGHT, until
from tests.scripted_server import Script

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["serve", "--profile", "none"], {}, "No profile none"),
        (["serve"], {"IDPR_FAST_URL": "worker:8001"}, "--fast-url must start with http"),
        (["serve", "--host", "0.0.0.0"], {}, "needs a key"),
        (["serve", "--record-max-mb", "inf"], {}, "--record-max-mb must be a finite number"),
        (["serve", "--max-loss", "0.01"], {}, "add --learn"),
        (["serve", "--port", "many"], {}, "--port"),
        (["serve"], {"IDPR_API_KEY_FILE": "no-such-file"}, "key file no-such-file"),
        (["ask", " "], {}, "empty"),
    ],
)
async def test_bad_setting_is_one_line(arguments, variables, cause):
    status, _, errors = await idpr(*arguments, **variables)
    assert (bool(status), errors.count("\n")) == (True, 1)
    assert cause in errors


async def test_bare_command_shows_its_help_alone():
    status, output, errors = await idpr()
    assert (status, "collect" in output, errors) == (2, True, "")


async def test_version_is_shown_by_its_flag_and_never_by_a_variable():
    assert await idpr("--version") == (0, f"idpr {version('idpr')}\n", "")
    assert "empty" in (await idpr("ask", " ", IDPR_VERSION="1"))[2]


async def test_ask_answers_and_names_an_unreachable_worker(site):
    settings = site.service.settings
    flags = [*workers(settings), "--controller", settings.controller]
    assert json.loads((await idpr("ask", EASY, *flags, "--json"))[1])["route"] == "fast"
    await site.fast.stop()
    await site.slow.stop()
    status, _, errors = await idpr("ask", EASY, *flags)
    assert (status, errors.count("\n")) == (1, 1)
    assert "worker" in errors


async def test_a_variable_for_fit_does_not_keep_the_service_from_starting(site, tmp_path):
    flags = [*workers(site.service.settings), "--port", 0, "--data-dir", tmp_path]
    async with started("serve", *flags, IDPR_MAX_LOSS="0.02") as process:
        assert (await address(process)).startswith("http://127.0.0.1:")


async def test_sigterm_drains(site, tmp_path):
    site.slow.script = lambda *_: Script(THOUGHT, token_delay=0.1)
    flags = [*workers(site.service.settings), "--port", 0, "--data-dir", tmp_path]
    async with started("serve", *flags) as process, httpx2.AsyncClient() as client:
        call = asyncio.create_task(
            client.post(f"{await address(process)}/answer", json={"question": HARD})
        )
        await until(lambda: site.slow.running)
        process.terminate()
        assert (await call).json()["answer"] == "391"
        assert await process.wait() == 0


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("idpr.cli", {"numpy", "fastapi", "pydantic"}),
        ("idpr.api.server", {"torch", "transformers", "sklearn", "scipy", "sympy", "pyarrow"}),
    ],
)
def test_start_up_imports_nothing_heavy(module, heavy):
    script = f"import sys, {module}; print(*sys.modules)"
    assert not heavy & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )
