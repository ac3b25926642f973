"""Render a conversation through a model's chat template, losing nothing that it would drop."""

import inspect
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from idpr.conversation import INSTRUCTING, Json, Message
from idpr.errors import BadInput
from idpr.workers.embedded import tool_calls
from idpr.workers.embedded.options import refusal

# Marked parts of made-up conversations, to see which of them a template keeps.
_MARK = "kept_by_the_template"
_QUESTION = {"role": "user", "content": "Hi"}
_ANSWER = {"role": "assistant", "content": "Hello"}
_INSTRUCTION = {"role": "system", "content": _MARK}
_CALL = {"type": "function", "id": "call_0001", "function": {"name": _MARK, "arguments": {}}}
_CALLING = {"role": "assistant", "content": "", "tool_calls": [_CALL]}


class ChatTemplate:
    """A tokenizer's template. What it has no place for is written into the messages' text."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._reserved = {"messages", *inspect.signature(tokenizer.apply_chat_template).parameters}
        self._keeps_system = _MARK in self._attempt([_INSTRUCTION, _QUESTION])
        late = [_QUESTION, _ANSWER, _INSTRUCTION, _QUESTION]
        self._keeps_later_system = _MARK in self._attempt(late)
        # Calls in any other form would teach the model to write what `CallFilter` cannot read.
        calls = self._attempt([_QUESTION, _CALLING, _QUESTION])
        self._keeps_calls = tool_calls.START_OF_CALL in calls and f'"name": "{_MARK}"' in calls

    def render(
        self,
        messages: Sequence[Message],
        tools: Sequence[Json] = (),
        arguments: Json | None = None,
    ) -> str:
        """Return the prompt, up to where the assistant's reply starts."""
        arguments = arguments or {}
        if reserved := sorted(self._reserved.intersection(arguments)):
            raise refusal(f"{reserved[0]} is no argument of a chat template")
        try:
            if not tools:
                return self._apply(self._turns(messages), **arguments)
            if self._describes(tools, messages, arguments):
                return self._apply(self._turns(messages), tools=list(tools), **arguments)
            return self._apply(self._turns(_told_of(tools, messages)), **arguments)
        except (TemplateError, LookupError, TypeError, ValueError, RecursionError) as error:
            # The template's own words may quote the conversation.
            raise BadInput(
                f"The model's chat template refused the conversation with {type(error).__name__}. "
                "Check the order of the roles, the tools and the template's arguments."
            ) from None

    def _describes(
        self, tools: Sequence[Json], messages: Sequence[Message], arguments: Json
    ) -> bool:
        """Asked each time, as SmolLM3's template drops tools under /system_override."""
        head = [each for each in messages[:1] if each.role in INSTRUCTING]
        turns = self._turns([*head, Message("user", "Hi")])
        with_tools = self._attempt(turns, tools=list(tools), **arguments)
        added = with_tools != self._attempt(turns, **arguments)
        return added and tool_calls.START_OF_CALL in with_tools and '"arguments"' in with_tools

    def _turns(self, messages: Sequence[Message]) -> list[Json]:
        """Join what we gave another role to its neighbour, as some templates want turns taken."""
        turns: list[Json] = []
        joinable = False
        for message in messages:
            turn = self._turn(message, leading=not turns or turns[-1]["role"] == "system")
            rewritten = turn["role"] != message.role or turn["role"] == "system"
            if turns and turns[-1]["role"] == turn["role"] and (rewritten or joinable):
                turns[-1]["content"] += "\n\n" + turn["content"]
            else:
                turns.append(turn)
            joinable = rewritten
        return turns

    def _turn(self, message: Message, leading: bool) -> Json:
        text = _text(message)
        if message.role in INSTRUCTING:
            kept = self._keeps_system if leading else self._keeps_later_system
            return {"role": "system" if kept else "user", "content": text}
        if message.role in ("tool", "function"):
            if not self._keeps_calls:
                return {"role": "user", "content": tool_calls.write_result(text)}
            return {"role": "tool", "content": text, "tool_call_id": message.tool_call_id}
        if message.role not in ("user", "assistant"):
            raise refusal("a message has an unknown role")
        turn: Json = {"role": message.role, "content": text}
        if message.name:
            turn["name"] = message.name
        if message.tool_calls and self._keeps_calls:
            turn["tool_calls"] = [
                {"type": "function", "id": call.id, "function": tool_calls.function_of(call)}
                for call in message.tool_calls
            ]
        elif message.tool_calls:
            written = [
                tool_calls.write_call(tool_calls.function_of(call)) for call in message.tool_calls
            ]
            turn["content"] = "\n".join(filter(None, [text, *written]))
        return turn

    def _apply(self, turns: list[Json], **arguments: Any) -> str:
        text: str = self._tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, **arguments
        )
        return text

    def _attempt(self, turns: list[Json], **arguments: Any) -> str:
        """Render, or return nothing where the template refuses."""
        try:
            return self._apply(turns, **arguments)
        except (TemplateError, TypeError):
            return ""


def _told_of(tools: Sequence[Json], messages: Sequence[Message]) -> list[Message]:
    """Describe the tools after the instructions that open the conversation."""
    roles = [each.role in INSTRUCTING for each in messages]
    at = [*roles, False].index(False)
    return [*messages[:at], Message("system", tool_calls.describe_tools(tools)), *messages[at:]]


def _text(message: Message) -> str:
    parts = () if isinstance(message.content, str) else message.content
    if any(not isinstance(part.get("text"), str) for part in parts):
        raise refusal("it reads no images, audio or files")
    return message.text
