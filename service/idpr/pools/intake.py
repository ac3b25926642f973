"""Say what a pool takes from the files before any token is spent: its task, and what it skips."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from idpr.conversation import Conversation
from idpr.errors import BadInput
from idpr.pools.headers import Header
from idpr.records import Problem
from idpr.tasks import MATH, Task, load_task, stored_task, task_of

LISTED = 20  # places for each reason

_MATHS_SIGN = re.compile(r"[\d\\=^+]")


@dataclass(frozen=True, slots=True)
class Skipped:
    place: str
    reason: str


class PlacedProblem(Protocol):
    """A row of a file that holds a problem."""

    @property
    def place(self) -> str: ...

    @property
    def problem(self) -> Problem: ...


@dataclass(frozen=True, slots=True)
class TaskChoice:
    task: Task  # the pool's
    by_shape: Counter[str | None]  # rows, by the task that a request like them would get


def pool_task(flag: str | None, held: Sequence[Header], default: Task) -> Task | None:
    """Give the task that --task names, or else that of the pool which is added to.

    A profile that names another task than maths has the word before the pool.
    """
    if flag:
        return load_task(flag)
    return stored_task(held[-1].task) if held and default is MATH else None


def choose_task(
    conversations: Iterable[Conversation], named: Task | None, default: Task
) -> TaskChoice:
    """Give the pool the task that was named, or else the one that most rows' shape picks."""
    by_shape: Counter[str | None] = Counter()
    tasks: dict[str, Task] = {}
    for conversation in conversations:
        task = task_of(conversation, named or default)
        by_shape[task.name if task else None] += 1
        if task:
            tasks[task.name] = task
    usual = max(tasks.values(), key=lambda task: by_shape[task.name], default=default)
    return TaskChoice(named or usual, by_shape)


def why_uncovered(conversation: Conversation, task: Task) -> str | None:
    if not all(isinstance(message.content, str) for message in conversation.messages):
        return "it holds media, and such a request is never gated"
    picked = task_of(conversation, task)
    if picked is None:
        return f"the task {task.name} does not cover it"
    if picked.name != task.name:
        return f"a request of its shape gets the task {picked.name}, which needs a pool of its own"
    return None


class Intake:
    """Counts the rows that a pool takes and those that it skips, and keeps none of them."""

    def __init__(self, choice: TaskChoice) -> None:
        self.taken = 0
        self._choice = choice
        self._skipped: Counter[str] = Counter()  # by reason
        self._places: dict[str, list[str]] = {}  # the first few for each reason
        self._golds = self._golds_in_words = 0

    @property
    def is_empty(self) -> bool:
        return not (self.taken or self._skipped)

    def takes(self, row: PlacedProblem | Skipped) -> bool:
        """Count a row, and say whether the pool takes it."""
        if isinstance(row, Skipped):
            self._skip(row)
            return False
        reason = why_uncovered(row.problem.conversation, self._choice.task)
        if reason:
            self._skip(Skipped(row.place, reason))
            return False
        self.taken += 1
        gold = row.problem.gold
        if gold:
            self._golds += 1
            if len(gold) > 1 and not _MATHS_SIGN.search(gold):
                self._golds_in_words += 1
        return True

    def take_back(self, rows: Iterable[Skipped]) -> None:
        """Skip rows that were counted as taken."""
        for row in rows:
            self.taken -= 1
            self._skip(row)

    def check_golds(self, flag: str | None) -> None:
        """Refuse golds that are mostly no maths, where only the default has chosen that task."""
        if flag is None and self._choice.task is MATH and self._golds_in_words > self._golds / 2:
            raise BadInput(
                "Most gold answers are words, which the task math may not read. "
                "Name the kind of answer with --task: boolean, text, judged or math."
            )

    def summary(self) -> str:
        task, by_shape = self._choice.task, self._choice.by_shape
        shapes = [f"{name or 'no task'} {count:,}" for name, count in by_shape.most_common()]
        lines = [
            f"Rows by task: {', '.join(shapes) or 'none'}.",
            f"The pool's task is {task.name}, which takes {counted(self.taken, 'row')}.",
        ]
        for reason, count in self._skipped.items():
            lines.append(f"Skipped {counted(count, 'row')}, as {reason}:")
            lines += [f"  {place}" for place in self._places[reason]]
            if count > LISTED:
                lines.append(f"  and {count - LISTED:,} more")
        return "\n".join(lines)

    def _skip(self, row: Skipped) -> None:
        reason = row.reason.rstrip(".")
        self._skipped[reason] += 1
        if self._skipped[reason] <= LISTED:
            self._places.setdefault(reason, []).append(row.place)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
