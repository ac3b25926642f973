"""Find a task by its name, or by the shape of a request."""

import copy
import importlib
import re
import sys
from pathlib import Path

from idpr.conversation import Conversation
from idpr.errors import BadInput
from idpr.tasks.boolean import BooleanTask
from idpr.tasks.choice.options import listed_options
from idpr.tasks.choice.task import ChoiceTask
from idpr.tasks.judged import JudgedTask
from idpr.tasks.math.task import MathTask
from idpr.tasks.protocol import Task
from idpr.tasks.structured.json_task import JsonTask, asks_for_json
from idpr.tasks.structured.tool_task import ToolCallTask
from idpr.tasks.text import TextTask

MATH, CHOICE, JSON, TOOL_CALL = MathTask(), ChoiceTask(), JsonTask(), ToolCallTask()
BUILT_IN: dict[str, Task] = {
    task.name: task
    for task in (MATH, CHOICE, BooleanTask(), TextTask(), JSON, TOOL_CALL, JudgedTask())
}
BY_SHAPE = (TOOL_CALL.name, JSON.name, CHOICE.name)  # which `task_of` may choose unasked
# The tasks that give way to another when a request has that one's shape.
_YIELDING = {type(task) for task in BUILT_IN.values()} - {JudgedTask}
_IMPORT = re.compile(r"(\w+(?:\.\w+)*):(\w+)")


def load_task(name: str) -> Task:
    """Give the task that a profile or a flag names, which may be the user's `module:object`."""
    task = _built_in(name)
    if task:
        return task
    found = _IMPORT.fullmatch(name)
    if found:
        return _imported(name, *found.groups())
    raise BadInput(
        f"There is no task {name!r}: name one of {', '.join(BUILT_IN)}, "
        "json:FIELD,FIELD or your own as MODULE:OBJECT."
    )


def stored_task(name: str) -> Task:
    """Give the built-in task that a pool or a controller names; a file never has code imported."""
    task = _built_in(name)
    if task:
        return task
    raise BadInput(
        f"The stored task {name!r} is not built in, and a file never has code imported: "
        "if you trust that code, name it with --task."
    )


def named_or_stored_task(named: str | None, stored: str) -> Task:
    """Give the task that the user named, or else the one that a pool or a controller has."""
    return load_task(named) if named else stored_task(stored)


def task_of(conversation: Conversation, default: Task) -> Task | None:
    """Choose by the request's shape, else the default; None if no task covers the request."""
    messages = conversation.messages
    if not any(message.role == "user" for message in messages):
        return None
    if not all(isinstance(message.content, str) for message in messages):
        return None
    if type(default) not in _YIELDING and default.covers(conversation):
        return default
    if TOOL_CALL.covers(conversation):
        return TOOL_CALL
    if asks_for_json(conversation):
        return default if type(default) is JsonTask else JSON
    if listed_options(conversation.question):
        return CHOICE
    return default if default.covers(conversation) else None


def _built_in(name: str) -> Task | None:
    kind, colon, listed = name.partition(":")
    if kind != JSON.name or not colon:
        return BUILT_IN.get(name)
    fields = tuple(field.strip() for field in listed.split(","))
    if not all(fields):
        raise BadInput(f"The task {name!r} has an empty field: write it as json:FIELD,FIELD.")
    return JsonTask(name, fields)


def _imported(name: str, module: str, attribute: str) -> Task:
    folder = str(Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that no file there takes the place of a library
    importlib.invalidate_caches()
    try:
        found = getattr(importlib.import_module(module), attribute)
        is_class = isinstance(found, type) and issubclass(found, Task)
        task = found() if is_class else found
    except Exception as error:  # the user's code may raise anything
        raise BadInput(
            f"The task {name!r} could not be loaded ({type(error).__name__}: {error}). "
            f"{module} must be installed or in the current folder, and define {attribute}."
        ) from error
    if not isinstance(task, Task):
        raise BadInput(f"{name!r} is no task: name a subclass of idpr.Task, or an instance of one.")
    if type(task).find_answer is Task.find_answer and type(task).read is Task.read:
        raise BadInput(f"The task {name!r} reads no answer: give it a find_answer method.")
    task = copy.copy(task)
    object.__setattr__(task, "name", name)  # it may be a frozen dataclass
    return task
