"""Requests whose answer is a JSON value, or some of its fields."""

import json
from typing import Any

from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation
from idpr.records import Reply
from idpr.tasks.protocol import REFUTED, Task
from idpr.tasks.structured.conversation_index import ConversationIndex
from idpr.tasks.structured.grounding import grounding, unused
from idpr.tasks.structured.schemas import inspect
from idpr.tasks.structured.values import canonical, find_json, literal, parse
from idpr.tasks.wording import manner


class JsonTask(Task):
    """The answer is the value as canonical JSON; with `fields`, an object of only those."""

    answer_is_reply = True

    def __init__(self, name: str = "json", fields: tuple[str, ...] = ()) -> None:
        self.name = name
        self.fields = fields

    def find_answer(self, text: str, conversation: Conversation) -> str | None:
        try:
            return canonical(self._counted(find_json(text)))
        except (ValueError, KeyError):
            return None

    def read_gold(self, gold: str, conversation: Conversation) -> str | None:
        """Read a whole value or, where one field counts, that field's value."""
        value, whole = literal(gold), self.find_answer(gold, conversation)
        if len(self.fields) == 1 and not (whole and isinstance(value, dict)):
            return canonical({self.fields[0]: value})
        return whole

    def grade(self, answer: str, gold: str) -> bool:
        """Where one field counts it may spell its value as text, as "[1, 2]" does."""
        if answer == gold or len(self.fields) != 1:
            return answer == gold
        name = self.fields[0]
        value = json.loads(answer)[name]
        return isinstance(value, str) and canonical({name: literal(value)}) == gold

    def evidence(
        self, conversation: Conversation, reply: Reply, answer: str | None
    ) -> dict[str, float]:
        content, said = without_thought(reply.text).strip(), ConversationIndex.of(conversation)
        try:
            value = find_json(content)
        except ValueError:
            return {"no_json": 1.0, REFUTED: 1.0}
        found = inspect(value, _schema(conversation))
        wrapped = not _is_json(content)
        # The caller parses the whole reply, so all of it must keep to the format.
        broken = found.invalid or (wrapped and asks_for_json(conversation))
        if self.fields:
            counted = {*self.fields, *(path.rpartition(".")[2] for path in self.fields)}
            found.given = [each for each in found.given if each.name in counted] or found.given
        return {
            **manner(content),
            **found.faults,
            **grounding(said, found),
            **unused(said, found, known=set()),
            "breaks_schema": bool(found.faults),
            "text_around_json": wrapped,
            REFUTED: broken,
        }

    def _counted(self, value: Any) -> Any:
        return {field: _field(value, field) for field in self.fields} if self.fields else value


def asks_for_json(conversation: Conversation) -> bool:
    return (conversation.response_format or {}).get("type") in ("json_object", "json_schema")


def _schema(conversation: Conversation) -> Any:
    format_ = (conversation.response_format or {}).get("json_schema")
    if isinstance(format_, dict):
        return format_.get("schema")
    return {"type": "object"} if asks_for_json(conversation) else {}


def _is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _field(value: Any, path: str) -> Any:
    """Follow a path such as "order.id"; a KeyError says that it leads nowhere."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for name in path.split("."):
        if not isinstance(value, dict):
            raise KeyError(path)
        value = value[name]
    return value
