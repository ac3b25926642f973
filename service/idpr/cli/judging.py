"""The judge of `idpr collect`."""

from contextlib import aclosing
from pathlib import Path

from idpr.cli.loop import run
from idpr.cli.progress import progress_bar
from idpr.errors import BadInput
from idpr.keys import Keys
from idpr.pools.judge import NAME, ReplyJudge
from idpr.pools.judging import JudgeRun
from idpr.profiles import Profile, WorkerSpec
from idpr.settings import check_url
from idpr.tasks import Task
from idpr.tasks.judged import JudgedTask


class JudgeChoice:
    """The worker that the flags name as the judge, or else the profile."""

    def __init__(self, profile: Profile, keys: Keys, url: str | None, model: str | None) -> None:
        self._is_flagged = bool(url or model)
        self._spec = profile.workers[profile.judge] if profile.judge else None
        self._key = keys.workers.get(profile.judge or NAME)
        if url:  # another server never gets the key of the profile's
            check_url(url, "--judge-url")
            self._spec, self._key = WorkerSpec(url=url, model=model), keys.workers.get(NAME)
        elif model:
            self._spec = (self._spec or WorkerSpec()).model_copy(update={"model": model})

    def is_wanted(self, task: Task) -> bool:
        """Refuse, before any token is spent, a judge that is missing, useless or out of reach."""
        if self._spec is None:
            if isinstance(task, JudgedTask):
                raise BadInput(
                    "The task judged needs a judge: give --judge-url, or name a worker as `judge` "
                    "in the profile."
                )
            return False
        if self._is_flagged and not task.allows_prose:
            raise BadInput(f"The task {task.name} takes no judge. Give --task judged, or no judge.")
        if task.allows_prose and self._spec.url:
            run(self._reach(), holds_data=True)
        return task.allows_prose

    def grade(self, folder: Path, task: Task) -> None:
        judging = run(self._grade(folder, task), holds_data=True)
        said = f"The judge settled {judging.asked - judging.undecided:,} comparisons."
        if judging.undecided:
            said += f" It gave no verdict on {judging.undecided:,}; such a draft counts as worse."
        print(said)

    async def _reach(self) -> None:
        async with self._connected() as judge:
            await judge.model()

    async def _grade(self, folder: Path, task: Task) -> JudgeRun:
        async with self._connected() as judge:
            judging = JudgeRun(folder, judge, task)
            with progress_bar() as show:
                await judging.complete(show)
        return judging

    def _connected(self) -> aclosing[ReplyJudge]:
        assert self._spec, "`is_wanted` has said so"
        return aclosing(ReplyJudge(self._spec, self._key))
