import os

import pytest

from tests.harness import gateway


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith("IDPR_") and not name.startswith("IDPR_TEST_"):
            monkeypatch.delenv(name)


@pytest.fixture
async def site(tmp_path):
    async with gateway(tmp_path) as running:
        yield running
