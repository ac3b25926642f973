"""A pool folder while `idpr collect` fills it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from idpr.errors import BadInput
from idpr.pools.headers import Header
from idpr.pools.jobs import Job, Jobs
from idpr.pools.recorder import RecordingOptions
from idpr.pools.reuse import changes, continued
from idpr.pools.store import (
    OUTCOMES,
    PROBLEMS,
    PROGRESS,
    keep_outcomes,
    read_outcomes,
    read_pool_problems,
    write_pool,
)
from idpr.pools.tuned import remember_tuned
from idpr.pools.twins import grouped
from idpr.records import Outcome, Problem
from idpr.tasks import Task

log = logging.getLogger(__name__)


class Workspace:
    """Progress lives in `collect.sqlite`; leaving the `with` block writes it to the pool."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._is_new = not folder.exists()
        self.jobs = Jobs(folder / PROGRESS)
        self._job_id = ""
        self._task: Task | None = None  # once recording has started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *ending: object) -> None:
        needless = False
        try:
            if self._task:
                needless = self._save(self._task) and self.job.remote is None
            elif self._job_id:
                needless = self.job.status == "loading"
        finally:
            self.jobs.database.close()
        if needless:
            self.jobs.database.path.unlink()
            with suppress(OSError):
                if self._is_new:
                    self._folder.rmdir()

    @property
    def job(self) -> Job:
        return self.jobs.get(self._job_id)

    @cached_property
    def headers(self) -> list[Header]:
        """Those of the pool as it was found, and then that of an interrupted run."""
        found: list[Header] = []
        for header, _ in self._outcomes():
            if not any(header is each for each in found[-1:]):
                found.append(header)
        return found + [job.header for job in self.jobs.all() if job.header]

    def untraced(self) -> int:
        """Count the outcomes whose slow stage was not drawn."""
        header = self.job.header
        return self.jobs.lacking(self._job_id, header.stages[-1]) if header else 0

    def held_problems(self) -> Iterator[Problem]:
        """Give the problems of an interrupted run, or else those of the pool."""
        for job in self.jobs.all():
            if job.status != "loading":
                return map(msgspec.json.Decoder(Problem).decode, self.jobs.problems(job.id))
        return self._own_problems() if (self._folder / PROBLEMS).exists() else iter(())

    def load(self, problems: Iterable[Problem]) -> None:
        """Take up an interrupted run, or else the pool as it is, and add `problems`."""
        for job in self.jobs.all():
            if job.status != "loading":
                self._job_id = job.id
                self.jobs.add(job.id, problems)
                return
            self.jobs.erase(job.id)
        self._job_id = self.jobs.create()
        if (self._folder / PROBLEMS).exists():
            self.jobs.add(self._job_id, self._own_problems())
        self.jobs.add(self._job_id, problems)
        strays = self.jobs.adopt(self._job_id, self._outcomes())
        if strays:
            raise BadInput(
                f"{self._folder} holds {strays:,} outcomes whose problems are neither in its "
                f"{PROBLEMS} nor in the files; name the files that they came from."
            )

    def start(self, header: Header, task: Task, options: RecordingOptions) -> None:
        for old in self.headers:
            header = continued(old, header)
        found = self._changes(header)
        if found:
            log.warning("Recording again what has changed: %s.", "; ".join(found))
        self.jobs.plan(self._job_id, task.name, options)
        self.jobs.reopen(self._job_id, header)
        self._task = task

    def _changes(self, header: Header) -> list[str]:
        found = (change for old in self.headers for change in changes(old, header))
        return list(dict.fromkeys(found))

    def _save(self, task: Task) -> bool:
        """Write the pool, unless it would be empty or mix two recordings."""
        job = self.job
        if not (job.header and job.done) or self.jobs.holds_other_stages(job.id, job.header):
            return False
        if self._changes(job.header) and (self._folder / OUTCOMES).exists():
            keep_outcomes(self._folder)
        if (self._folder / PROBLEMS).exists():  # an interrupted run may have stored groups since
            self.jobs.regroup(job.id, read_pool_problems(self._folder))
        problems = grouped(self.held_problems, task)
        remember_tuned(self._folder, job.header)
        write_pool(self._folder, job.header, problems, self.jobs.outcomes(job.id))
        return True

    def _own_problems(self) -> Iterator[Problem]:
        has_outcomes = (self._folder / OUTCOMES).exists()
        try:
            for problem in read_pool_problems(self._folder):
                if problem.id != problem.conversation.id and not has_outcomes:
                    raise BadInput(f"{self._folder / PROBLEMS} has ids of its own.")
                yield problem
        except BadInput as error:
            raise BadInput(f"{error} It is not a pool's file: give --out another folder.") from None

    def _outcomes(self) -> Iterator[tuple[Header, Outcome]]:
        return read_outcomes(self._folder) if (self._folder / OUTCOMES).exists() else iter(())
