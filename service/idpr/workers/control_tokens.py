"""Keep a caller's text from acting as a model's control tokens, and change nothing else."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import structs

from idpr.conversation import FunctionCall, Json, ToolCall
from idpr.workers.protocol import Request

BREAK = "\u200b"  # a zero-width space, put after a control token's first character
THINK_TAGS = frozenset({"<think>", "</think>", "<thinking>", "</thinking>", "[THINK]", "[/THINK]"})
_RENDERED_FIELDS = ("chat_template_kwargs", "documents")


def escape_control_tokens(request: Request, tokens: frozenset[str]) -> Request:
    """Break up each of `tokens` in the messages after `opening`, the tools and template arguments.

    Think tags in the assistant's earlier turns stay, as chat templates look for them there.
    """
    everywhere, in_replies = _escaper(tokens), _escaper(tokens - THINK_TAGS)
    messages = list(request.messages[: request.opening])
    for message in request.messages[request.opening :]:
        in_content = in_replies if message.role == "assistant" else everywhere
        escaped = structs.replace(
            message,
            content=in_content.content(message.content),
            name=everywhere.value(message.name),
            tool_calls=tuple(everywhere.call(call) for call in message.tool_calls),
            tool_call_id=everywhere.value(message.tool_call_id),
            extra=everywhere.value(message.extra),
        )
        messages.append(escaped)
    return replace(
        request,
        messages=tuple(messages),
        tools=everywhere.value(request.tools),
        tool_choice=everywhere.value(request.tool_choice),
        template=everywhere.value(request.template),
        fields=request.fields | everywhere.value(_rendered_fields(request)),
    )


def caller_texts(request: Request) -> Iterator[str]:
    """Yield all the text in which `escape_control_tokens` looks."""
    for message in request.messages[request.opening :]:
        if isinstance(message.content, str):
            yield message.content
        else:
            yield "".join(_strings([part.get("text") for part in message.content]))
        if message.name or message.tool_call_id or message.extra:
            yield from _strings((message.name, message.tool_call_id, message.extra))
        for call in message.tool_calls:
            yield from (call.id, call.function.name, call.function.arguments)
            if "\\" in call.function.arguments:  # an escape may hide a token
                with suppress(ValueError, RecursionError):
                    yield from _strings(json.loads(call.function.arguments))
    if request.tools:  # as JSON, which is far quicker than a walk and changes no token
        yield msgspec.json.encode(request.tools).decode()
    yield from _strings((request.tool_choice, request.template))
    if request.fields:
        yield from _strings(_rendered_fields(request))


def _rendered_fields(request: Request) -> Json:
    return {name: request.fields[name] for name in _RENDERED_FIELDS if name in request.fields}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(tuple(value.items()))
    elif isinstance(value, list | tuple):
        for each in filter(None, value):
            yield from _strings(each)


class _Escaper:
    """Finds the first character of each token, so that tokens which overlap are all broken."""

    def __init__(self, tokens: frozenset[str]) -> None:
        endings: dict[str, list[str]] = {}
        for token in sorted(tokens):
            if len(token.strip()) > 1:  # white space and single characters control nothing
                endings.setdefault(re.escape(token[0]), []).append(re.escape(token[1:]))
        starts = [f"{first}(?={'|'.join(rests)})" for first, rests in endings.items()]
        self._starts = re.compile("|".join(starts) or "(?!)")
        self._longest = max(map(len, tokens), default=0)

    def text(self, text: str) -> str:
        return self._starts.sub(rf"\g<0>{BREAK}", text)

    def value(self, value: Any) -> Any:
        """Escape every string in a JSON value, keys included."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.value(each) for each in value)
        return value

    def content(self, content: str | tuple[Json, ...]) -> str | tuple[Json, ...]:
        """Templates join text parts, so a token may start in one and end in the next."""
        if isinstance(content, str):
            return self.text(content)
        parts, following = [], ""
        for part in reversed(content):
            if isinstance(part.get("text"), str):
                joined = self.text(part["text"] + following)
                part = {**part, "text": joined[: len(joined) - len(following)]}
                following = joined[: self._longest]
            parts.append(part)
        return tuple(reversed(parts))

    def call(self, call: ToolCall) -> ToolCall:
        name, arguments = self.text(call.function.name), self._arguments(call.function.arguments)
        return ToolCall(FunctionCall(name, arguments), self.text(call.id))

    def _arguments(self, text: str) -> str:
        """Servers parse arguments before rendering them, which undoes JSON's own escapes."""
        try:
            parsed = json.loads(text)
            escaped = self.value(parsed)
        except (ValueError, RecursionError):
            return self.text(text)
        return self.text(text) if escaped == parsed else json.dumps(escaped, ensure_ascii=False)


_escaper = lru_cache(maxsize=64)(_Escaper)
