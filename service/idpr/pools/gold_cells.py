"""Turn a cell that holds a gold answer into text."""

import json
import re

import msgspec

from idpr.answers.thoughts import without_thought
from idpr.conversation import Message
from idpr.pools.chats import message_of
from idpr.storage.rows import Row, is_empty

_COMMA_DECIMAL = re.compile(r"(-?(?:\d+|\d{1,3}(?:[. \u202f]\d{3})+)),(\d+)( ?%)?")
_TWO_READINGS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_BRACKETED = re.compile(r"\([$€£]?(\d{1,30}(?:(?:,\d{3})*\.\d{1,30})?)\)")  # (1,250) is a pair
_TRAILING_MINUS = re.compile(r"(\d[\d.,]*)-")
_WORD = re.compile(r"(?<![\\A-Za-z])[^\W\d_]{3}")  # but not a LaTeX command


def gold_text(row: Row, column: str, structured: bool) -> str | None:
    """A list or an object is JSON text; a `structured` reply may itself be any such value."""
    cell = row.cells[column]
    if not isinstance(cell, list | dict):
        gold = row.text(column)
        return _unformatted(row, gold) if gold and row.separator else gold
    data = row.parsed(column) or cell
    last = data[-1] if isinstance(data, list) and data else data
    if isinstance(last, dict) and (last.get("role") == "assistant" or last.get("from") == "gpt"):
        return gold_of_reply(message_of(row, column, last))
    if structured:
        return json.dumps(data, ensure_ascii=False)
    accepted = _accepted(data)
    listed = data if accepted is None else accepted
    if not isinstance(listed, list) or any(isinstance(each, list | dict) for each in listed):
        return json.dumps(data, ensure_ascii=False) if data else None
    texts = [row.as_text(each, column) or "" for each in listed if not is_empty(each)]
    if len(set(texts)) <= 1 and (accepted is not None or len(texts) <= 1):
        return texts[0] if texts else None
    if accepted is not None:
        return json.dumps(list(dict.fromkeys(texts)), ensure_ascii=False)
    if all(re.search(r"\d", text) and not _WORD.search(text) for text in texts):
        return ", ".join(texts)  # several solutions, where [1, 2] would be an interval
    return json.dumps(data, ensure_ascii=False)


def gold_of_reply(reply: Message) -> str:
    """A thought that never ends leaves empty gold, which is ungradable, not absent."""
    if reply.tool_calls:
        return msgspec.json.encode(reply.tool_calls).decode()
    return without_thought(reply.text).strip()


def _accepted(data: object) -> list[object] | None:
    """List the answers that SQuAD or TriviaQA accepts."""
    if isinstance(data, dict) and "answer_start" in data and isinstance(data.get("text"), list):
        return list(data["text"])
    if isinstance(data, dict) and "value" in data and isinstance(data.get("aliases"), list):
        return [data["value"], *data["aliases"]]
    if not isinstance(data, list) or not data:
        return None
    if all(isinstance(each, dict) and "answer_start" in each for each in data):
        return [each.get("text") for each in data]
    return None


def _unformatted(row: Row, gold: str) -> str:
    """Undo a spreadsheet's way of showing a number, where it has only one reading."""
    bracketed = _BRACKETED.fullmatch(gold)
    if bracketed:
        number = bracketed[1]
        raise row.fault(
            f"{gold} could be an accountant's negative number. Write -{number} or {number}."
        )
    trailing = _TRAILING_MINUS.fullmatch(gold)
    if trailing:
        gold = f"-{trailing[1]}"
    if row.separator == ";":  # where 2.5 may be written 2,5
        if _TWO_READINGS.fullmatch(gold):
            raise row.fault(
                f"in a file with semicolons, {gold} could be a decimal or a whole number. "
                f"Write {gold[:-4]}{gold[-3:]} or {gold[:-4]}.{gold[-3:]}0."
            )
        comma = _COMMA_DECIMAL.fullmatch(gold)
        if comma:
            return f"{re.sub('[^-0-9]', '', comma[1])}.{comma[2]}{comma[3] or ''}"
    return gold
