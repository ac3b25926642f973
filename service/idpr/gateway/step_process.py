"""The process in which the learner takes its steps, so that no reply waits for a fit."""

import asyncio
import os
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from idpr.errors import IdprError
from idpr.pools.headers import Header
from idpr.training.online.progress import LearningLimits

LENGTH = struct.Struct("!Q")  # before each message
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LONGEST_STEP = 900  # seconds


@dataclass(frozen=True, slots=True)
class StepOrder:
    database: str  # the recordings' file, from which the process reads its rows and last state
    header: Header  # of the workload, as it is now
    limits: LearningLimits


@dataclass(frozen=True, slots=True)
class StepResult:
    state: bytes = b""
    serving_plan: bytes = b""
    error: str | None = None


class StepProcess:
    """Starts when it is first needed, and ends with its input, so that it outlives no gateway."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def step(self, order: StepOrder) -> StepResult:
        try:
            async with asyncio.timeout(LONGEST_STEP):
                reply = await self._exchange(msgspec.msgpack.encode(order))
        except (OSError, EOFError, RuntimeError) as error:  # uvloop's for a closed pipe
            await self.aclose()
            raise IdprError(f"The learner's process was lost ({type(error).__name__}).") from None
        result = msgspec.msgpack.decode(reply, type=StepResult)
        if result.error:
            raise IdprError(result.error)
        return result

    async def aclose(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _exchange(self, message: bytes) -> bytes:
        if self._process is None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "idpr.gateway.step_main"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=os.environ | ONE_THREAD,
            )
        orders, results = self._process.stdin, self._process.stdout
        assert orders
        assert results
        orders.write(LENGTH.pack(len(message)) + message)
        await orders.drain()
        [length] = LENGTH.unpack(await results.readexactly(LENGTH.size))
        return await results.readexactly(length)
