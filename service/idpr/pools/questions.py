"""Put a row's question together, from all the columns that it needs."""

import json
from dataclasses import dataclass

from msgspec.structs import replace

from idpr.conversation import Message
from idpr.pools.chats import CHATS, listed_messages, messages_of
from idpr.pools.columns import NONE, PREMISES, QUESTIONS, STORIES, ProblemColumns
from idpr.pools.options import RowOptions, options_in
from idpr.storage.rows import Row, column_key, is_empty, plain
from idpr.tasks.choice.options import listed_options

HISTORIES = ("history", "chat_history", "conversation_history")


@dataclass(frozen=True, slots=True)
class RowQuestion:
    """What a row asks, and the columns that it was put together from."""

    messages: list[Message]  # a chat may end with the assistant's reply
    column: str  # of the last message
    options: RowOptions | None
    used: set[str]  # the columns that went into the messages


def asked_in(row: Row, columns: ProblemColumns) -> RowQuestion:
    column = _question_column(row, columns.question)
    used = {column}
    if isinstance(row.cells[column], list) or _lists_messages(row.cells[column]):
        messages = messages_of(row, column)
    else:
        question = _question_text(row, column)
        chat = _chat_beside(row, column) if columns.question is None else None
        messages = listed_messages(row, chat) if chat else _history(row, used)
        if chat:
            used.add(chat)
        if chat and _is_asked(question, messages):
            _add_story(row, column, messages, used)
            column = chat
        else:
            messages.append(Message("user", _with_story(row, column, question, "", used)))
    options = options_in(row)
    last = _last_question(messages)
    text = messages[last].content
    if isinstance(text, str):
        parts = [*_premises(row, columns, text, used), _with_options(text, options)]
        messages[last] = replace(messages[last], content="\n\n".join(parts))
    if options:
        used.update(options.columns)
    return RowQuestion(messages, column, options, used)


def _question_column(row: Row, named: str | None) -> str:
    usual = tuple(key for key in row.among(QUESTIONS) if not isinstance(row.cells[key], dict))
    column = row.column(named, usual)
    if column is None:
        raise row.missing("question", named)
    if named is None and is_empty(row.cells[column]):  # a table of questions and of chats
        return row.filled(CHATS) or row.filled(usual if column in CHATS else ()) or column
    return column


def _question_text(row: Row, column: str) -> str:
    if not isinstance(row.cells[column], str) and not is_empty(row.cells[column]):
        raise row.fault(f"{column!r} must be text, and each problem a row of its own.")
    question = None if is_empty(row.cells[column]) else row.text(column)
    if question is None:
        raise row.fault(f"the question is empty. Fill in {column!r} or remove the row.")
    return question


def _lists_messages(cell: object) -> bool:
    listed = plain(cell) if isinstance(cell, str) else cell
    first = listed[0] if isinstance(listed, list) and listed else None
    return isinstance(first, dict) and ("role" in first or "from" in first)


def _chat_beside(row: Row, column: str) -> str | None:
    """Find the messages of a row that also has its question in a column of its own."""
    others = (key for key in row.among(CHATS) if key != column)
    return next((key for key in others if _lists_messages(row.cells[key])), None)


def _is_asked(question: str, messages: list[Message]) -> bool:
    """Tell a chat that holds the question from one that only leads up to it."""
    wanted = "".join(question.split())
    asked = ["".join(each.text.split()) for each in messages if each.role == "user"]
    return any(wanted in each for each in asked)


def _last_question(messages: list[Message]) -> int:
    return max(at for at, message in enumerate(messages) if message.role == "user")


def _history(row: Row, used: set[str]) -> list[Message]:
    """Read the earlier turns: messages, or Alpaca's pairs of a question and its reply."""
    column = row.filled(HISTORIES)
    if column is None:
        return []
    if _lists_messages(row.cells[column]):
        used.add(column)
        return listed_messages(row, column)
    turns = row.parsed(column)
    if not isinstance(turns, list) or not all(isinstance(t, list) and len(t) == 2 for t in turns):
        return []
    used.add(column)
    return [
        Message(role, row.as_text(said, column) or "")
        for turn in turns
        for role, said in zip(("user", "assistant"), turn, strict=True)
    ]


def _add_story(row: Row, column: str, messages: list[Message], used: set[str]) -> None:
    last = _last_question(messages)
    question = messages[last].content
    if isinstance(question, str):
        said = "\n".join(each.text for each in messages)
        messages[last] = replace(
            messages[last], content=_with_story(row, column, question, said, used)
        )


def _with_story(row: Row, column: str, question: str, said: str, used: set[str]) -> str:
    """Add what the question is about, unless it holds that or the chat has `said` it."""

    def is_new(text: str) -> bool:
        return text not in question and text not in said

    for key in row.among(STORIES):
        story = None if key == column else _rendered(row, key)
        if story:
            used.add(key)
            if is_new(story):
                stop = "." if story[-1].isalnum() else ""
                question = f"{story}{stop} {question}"
    order, subject = _rendered(row, "instruction"), _rendered(row, "input")
    if order and column != "instruction" and is_new(order):
        question = f"{order}\n\n{question}"
    is_alpaca = column == "instruction" and not said  # whose input may be a word of the instruction
    if subject and column != "input" and (is_alpaca or is_new(subject)):
        question = f"{question}\n\n{subject}"
    used.update(("instruction", "input"))
    return question


def _premises(row: Row, columns: ProblemColumns, question: str, used: set[str]) -> list[str]:
    named = [column_key(name) for name in columns.context if name != NONE]
    parts = []
    for key in named if columns.context else row.among(PREMISES):
        text = None if key in used else _rendered(row, key)
        if text:
            used.add(key)
            if key in named or text not in question:
                parts.append(f"{key.replace('_', ' ').capitalize()}: {text}")
    return parts


def _with_options(question: str, options: RowOptions | None) -> str:
    if options is None:
        return question
    listed = listed_options(question)
    if listed and list(listed.texts.values()) == options.texts:
        return question
    return f"{question}\n{options.lines}"


def _rendered(row: Row, column: str) -> str | None:
    cell = row.cells.get(column)
    if is_empty(cell):
        return None
    if not isinstance(cell, list | dict):
        return row.text(column)
    data = row.parsed(column)
    if isinstance(data, dict):
        data = data.get("contexts", data)  # PubMedQA's
    if isinstance(data, list) and all(isinstance(each, str) for each in data):
        return "\n".join(data).strip()
    return json.dumps(data, ensure_ascii=False)
