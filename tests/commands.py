"""Run the `idpr` command as a user does."""

import asyncio
import os
import re
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def started(*arguments, **variables):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "idpr", *map(str, arguments)),
        stdout=PIPE,
        stderr=PIPE,
        env={**os.environ, **variables},
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def idpr(*arguments, **variables):
    """Return the exit status, the output and the errors."""
    async with started(*arguments, **variables) as process:
        output, errors = await asyncio.wait_for(process.communicate(), 300)
    return process.returncode, output.decode(), errors.decode()


async def address(process):
    """Wait until `idpr serve` listens."""
    lines = []
    while line := (await asyncio.wait_for(process.stderr.readline(), 120)).decode():
        if found := re.search(r"Serving at (http://[\d.:]+)", line):
            return found[1]
        lines.append(line)
    raise AssertionError("".join(lines))


def workers(settings):
    return [
        "--profile",
        settings.profile,
        "--fast-url",
        settings.fast_url,
        "--slow-url",
        settings.slow_url,
    ]
