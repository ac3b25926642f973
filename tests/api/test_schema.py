import asyncio
import sys
from asyncio.subprocess import PIPE, STDOUT
from pathlib import Path

import pytest

from tests.harness import gateway

pytestmark = pytest.mark.anyio

CHECKS = "not_a_server_error," + ",".join(
    f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")
)


async def test_generated_requests_meet_the_openapi_spec(tmp_path):
    async with gateway(tmp_path, record=True) as site:
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/openapi.json"),
            *(
                "--checks",
                CHECKS,
                "--phases",
                "examples,fuzzing",
                "--max-examples",
                "15",
                "--seed",
                "1",
            ),
            *("--suppress-health-check", "all", "--workers", "2"),
            cwd=tmp_path,
            stdout=PIPE,
            stderr=STDOUT,
        )
        output, _ = await process.communicate()
        assert process.returncode == 0, output.decode()
        await site.assert_idle()
