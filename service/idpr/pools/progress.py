"""How far a job has come."""

import time
from collections import deque

from pydantic import BaseModel

from idpr.pools.jobs import Job, Status


class JobProgress(BaseModel):
    id: str
    status: Status
    done: int
    total: int
    skipped: int
    duplicates: int
    rate: float | None  # problems a second
    seconds_left: float | None
    error: str | None

    @classmethod
    def of(cls, job: Job, rate: float | None = None, trouble: str | None = None) -> "JobProgress":
        return cls(
            id=job.id,
            status=job.status,
            done=job.done,
            total=job.total,
            skipped=job.skipped,
            duplicates=job.duplicates,
            rate=rate,
            seconds_left=(job.total - job.done) / rate if rate else None,
            error=trouble,
        )

    @classmethod
    def counting(cls, done: int, total: int, rate: float | None) -> "JobProgress":
        """The progress of work that is no job."""
        status: Status = "completed" if done == total else "running"
        seconds_left = (total - done) / rate if rate else None
        return cls(
            id="",
            status=status,
            done=done,
            total=total,
            skipped=0,
            duplicates=0,
            rate=rate,
            seconds_left=seconds_left,
            error=None,
        )


class RateMeter:
    """The rate over the latest problems, which falls while none finishes."""

    def __init__(self) -> None:
        self._times = deque([time.monotonic()], maxlen=1024)

    def tick(self) -> None:
        self._times.append(time.monotonic())

    @property
    def rate(self) -> float | None:
        return (len(self._times) - 1) / (time.monotonic() - self._times[0] + 1e-9) or None
