"""Have a judge grade the drafts of a pool on disk."""

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from idpr.errors import IdprError, StorageError, WorkerError
from idpr.pools.judge import ReplyJudge
from idpr.pools.judge_cases import DECOYS, JudgeCase, decoy_cases, draft_cases
from idpr.pools.progress import JobProgress, RateMeter
from idpr.pools.store import OUTCOMES, Pool, keep_outcomes, read_pool, write_pool
from idpr.records import Attempt
from idpr.tasks import Task

SAVE_EVERY = 60.0  # seconds
WAITS = (0.5, 2.0, 5.0, 15.0, 30.0)  # seconds between the tries of one question


class JudgeRun:
    """Verdicts go into the pool as they come, so a second run asks only what is left."""

    def __init__(
        self,
        folder: Path,
        judge: ReplyJudge,
        task: Task,
        cases: Callable[[Pool, Task], Iterator[JudgeCase]] = draft_cases,
    ) -> None:
        self._cases = cases
        self.asked = self.undecided = 0
        self._folder = folder
        self._judge = judge
        self._task = task
        self._written = (folder / OUTCOMES).stat().st_mtime_ns
        self._pool = read_pool(folder)
        self._pace = RateMeter()

    async def complete(self, show: Callable[[JobProgress], None]) -> None:
        cases = self._open_cases(await self._judge.model())
        try:
            await self._work_through(cases, show)
        except* IdprError as errors:
            raise errors.exceptions[0] from None
        finally:
            self._save()

    def _open_cases(self, model: str) -> list[JudgeCase]:
        header, cases = self._pool.header, list(self._cases(self._pool, self._task))
        if header.judge not in (None, model):
            keep_outcomes(self._folder)
            for case in cases:
                self._change(case.row, case.stage, correct=None, decoy_accepted=None)
        self._pool = replace(self._pool, header=replace(header, judge=model, task=self._task.name))
        tried = {case.problem.id for case in cases if self._draft(case).decoy_accepted is not None}
        untried = [case for case in cases if case.problem.id not in tried]
        decoys = decoy_cases(untried, max(DECOYS - len(tried), 0))
        return [*decoys, *(case for case in cases if self._draft(case).correct is None)]

    async def _work_through(
        self, cases: list[JudgeCase], show: Callable[[JobProgress], None]
    ) -> None:
        waiting, saved = iter(cases), time.monotonic()
        async with asyncio.TaskGroup() as group:
            working = {group.create_task(self._work(waiting)) for _ in range(self._judge.slots)}
            while working:
                _, working = await asyncio.wait(working, timeout=0.5)
                show(JobProgress.counting(self.asked, len(cases), self._pace.rate))
                if time.monotonic() - saved > SAVE_EVERY:
                    self._save()
                    saved = time.monotonic()

    async def _work(self, waiting: Iterator[JudgeCase]) -> None:
        slow = self._pool.header.stages[-1]
        for case in waiting:
            verdict = case.plain_verdict
            if verdict is None:
                verdict = await self._ask(case)
            self.asked += 1
            self.undecided += verdict is None
            self._pace.tick()
            if case.field == "decoy_accepted":
                self._change(case.row, case.stage, decoy_accepted=verdict)
                continue
            # A draft is only as right as the reply that it matches, and no verdict is a loss.
            slow_is_right = self._pool.outcomes[case.row].stages[slow].correct is not False
            self._change(case.row, case.stage, correct=bool(verdict) and slow_is_right)
            if case.reference:
                self._change(case.row, slow, correct=slow_is_right)

    async def _ask(self, case: JudgeCase) -> bool | None:
        waits = iter(WAITS)
        while True:
            try:
                conversation = case.problem.conversation
                return await self._judge.accepts(conversation, case.reference, case.candidate)
            except WorkerError as error:
                wait = next(waits, None)
                if wait is None:
                    raise WorkerError(f"{error} The verdicts so far are kept: run again.") from None
            await asyncio.sleep(wait)

    def _draft(self, case: JudgeCase) -> Attempt:
        return self._pool.outcomes[case.row].stages[case.stage]

    def _change(self, row: int, stage: str, **grades: bool | None) -> None:
        outcome = self._pool.outcomes[row]
        attempt = replace(outcome.stages[stage], **grades)  # type: ignore[arg-type]
        self._pool.outcomes[row] = replace(outcome, stages={**outcome.stages, stage: attempt})

    def _save(self) -> None:
        pool, path = self._pool, self._folder / OUTCOMES
        if path.stat().st_mtime_ns != self._written:
            raise StorageError(f"Another command changed {self._folder} meanwhile: run again.")
        write_pool(self._folder, pool.header, pool.problems.values(), pool.outcomes)
        self._written = path.stat().st_mtime_ns
