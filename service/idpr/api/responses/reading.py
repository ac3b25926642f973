"""From a Responses request's body to a call, by way of the chat request that asks the same."""

from dataclasses import dataclass

import msgspec

from idpr.api.chat.reading import chat_call, checked, decode
from idpr.api.responses.items import Unsupported, messages_of
from idpr.api.responses.schema import (
    AllowedTools,
    FunctionTool,
    ReasoningOptions,
    ResponsesRequest,
    SchemaFormat,
    TextOptions,
)
from idpr.conversation import Json
from idpr.errors import BadInput
from idpr.gateway.call import Call

_SEND_IT_ALL = "this service stores no responses. Send the whole conversation as `input`"
_REFUSED = {
    "previous_response_id": _SEND_IT_ALL,
    "conversation": _SEND_IT_ALL,
    "prompt": "this service stores no prompts. Send `instructions`",
    "background": "this service stores no responses. Wait for the reply, or stream it",
    "moderation": "this service has no moderation model. Leave it out",
    "messages": "it belongs to /v1/chat/completions. Send `input`",
    "response_format": "it belongs to /v1/chat/completions. Send `text.format`",
    "n": "it belongs to /v1/chat/completions. A response has one choice",
}
# These tune services of OpenAI's platform, and no worker knows them.
_UNUSED = frozenset(
    (
        *("access_programs", "background_options", "context_management", "image"),
        *("max_tool_calls", "prompt_cache_options", "storage_routing", "stream_options"),
        "truncation",
    )
)
_TRANSLATED = frozenset(
    ("input", "instructions", "text", "reasoning", "max_output_tokens", "include")
)
_CHAT_NAMES = {"reasoning_effort": "reasoning.effort", "verbosity": "text.verbosity"}


@dataclass(frozen=True, slots=True)
class ResponsesCall:
    """A call, and the request that its response repeats."""

    call: Call
    request: ResponsesRequest
    unused: list[str]


def read_responses(body: bytes, request_id: str) -> ResponsesCall:
    given = decode(body)
    if isinstance(given, dict):
        for name, remedy in _REFUSED.items():
            if given.get(name):
                raise Unsupported(f"{name} is not supported: {remedy}.")
    request = checked(given, ResponsesRequest)
    chat = {
        name: value
        for name, value in given.items()
        if name not in _TRANSLATED and name not in _UNUSED and name not in _REFUSED
    }
    translated = _translated(request, wants_logprobs=bool(given.get("top_logprobs")))
    chat |= {name: value for name, value in translated.items() if value is not None}
    unused = [name for name in given if name in _UNUSED and given[name] is not None]
    return ResponsesCall(chat_call(chat, request_id, len(body)).call, request, unused)


def as_named_here(chat_names: list[str]) -> list[str]:
    return [_CHAT_NAMES.get(name, name) for name in chat_names]


def _translated(request: ResponsesRequest, wants_logprobs: bool) -> Json:
    """The chat fields that have another name or form here."""
    if isinstance(request.input, str):
        messages = [{"role": "user", "content": request.input}]
    else:
        messages = messages_of(request.input)
    if request.instructions:
        messages.insert(0, {"role": "system", "content": request.instructions})
    if not messages:
        raise BadInput("input holds no message.")
    text = request.text or TextOptions()
    tools, tool_choice = _tools(request)
    return {
        "messages": messages,
        "tools": [{"type": "function", "function": msgspec.to_builtins(each)} for each in tools],
        "tool_choice": tool_choice,
        "response_format": _response_format(text.format),
        "verbosity": text.verbosity,
        "reasoning_effort": (request.reasoning or ReasoningOptions()).effort,
        "max_completion_tokens": request.max_output_tokens,
        "logprobs": wants_logprobs or "message.output_text.logprobs" in (request.include or ()),
    }


def _tools(request: ResponsesRequest) -> tuple[list[FunctionTool], str | Json | None]:
    """The functions that the model may call, and the choice among them."""
    tools = [_function(tool, f"tools[{at}]") for at, tool in enumerate(request.tools or ())]
    choice = request.tool_choice
    if not isinstance(choice, dict):
        return tools, choice
    if choice.get("type") == "allowed_tools":
        allowed = checked(choice, AllowedTools, "tool_choice")
        names = {tool.name for tool in allowed.tools}
        return [tool for tool in tools if tool.name in names], allowed.mode
    name = _function(choice, "tool_choice").name
    return tools, {"type": "function", "function": {"name": name}}


def _function(tool: Json, place: str) -> FunctionTool:
    if tool.get("type") != "function":
        raise Unsupported(
            f"{place}: a tool of the type {tool.get('type')!s:.40} is not supported, as this "
            "service runs no tool itself. Offer it as a function that your program runs."
        )
    return checked(tool, FunctionTool, place)


def _response_format(given: Json | None) -> Json | None:
    if not given:
        return None
    if given.get("type") == "json_schema":
        schema = msgspec.to_builtins(checked(given, SchemaFormat, "text.format"))
        return {"type": "json_schema", "json_schema": schema}
    if given.get("type") not in ("text", "json_object"):
        raise BadInput("text.format.type must be text, json_object or json_schema.")
    return {"type": given["type"]}
