"""The Task protocol, and one module for each kind of answer."""

from idpr.tasks.finding import MATH, load_task, named_or_stored_task, stored_task, task_of
from idpr.tasks.protocol import REFUTED, SOLVABLE, Task

__all__ = [
    "MATH",
    "REFUTED",
    "SOLVABLE",
    "Task",
    "load_task",
    "named_or_stored_task",
    "stored_task",
    "task_of",
]
