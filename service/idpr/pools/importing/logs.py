"""Read request logs: a request with its response, OpenAI's batch files, and ShareGPT."""

import hashlib
from dataclasses import replace
from typing import Any

import msgspec

from idpr.conversation import Json
from idpr.pools.chats import message_of
from idpr.pools.importing.pairs import Count
from idpr.pools.importing.replies import (
    LOGGED,
    UNKNOWN_MODEL,
    ImportedReply,
    estimated_tokens,
    with_thought,
)
from idpr.records import Attempt, Reply
from idpr.storage.rows import Row, plain

RESPONSES = ("response", "response_body", "completion", "output")
FINISHED = (None, "stop", "tool_calls", "function_call", "eos", "stop_sequence", "end_turn")


class LoggedChoice(msgspec.Struct):
    message: Json
    finish_reason: str | None = None


class LoggedUsage(msgspec.Struct):
    completion_tokens: Count | None = None
    prompt_tokens: Count | None = None


class LoggedCompletion(msgspec.Struct):
    choices: list[LoggedChoice]
    model: str | None = None
    usage: LoggedUsage | None = None


def logged_reply(row: Row, last_turn: Json | None) -> ImportedReply:
    """Read the row's response or, without one, the assistant's turn that ends its messages."""
    _check_mode(row)
    completion = _completion(row, last_turn)
    if len(completion.choices) != 1:
        raise row.fault("its response does not have exactly one choice.")
    [choice] = completion.choices
    finished = choice.finish_reason in FINISHED
    if not finished and choice.finish_reason != "length":
        raise row.fault(f"its reply ended with {str(choice.finish_reason)[:30]!r}.")
    message = message_of(row, "response", {"from": "assistant", **choice.message})
    thought = choice.message.get("reasoning") or choice.message.get("reasoning_content")
    text = with_thought(message.text, row.as_text(thought, "reasoning"), finished)
    if finished and not (message.text or message.tool_calls):
        raise row.fault("its reply is empty.")
    usage = completion.usage or LoggedUsage()
    reply = Reply(
        text,
        "stop" if finished else "length",
        usage.completion_tokens or estimated_tokens(text, message.tool_calls),
        prompt_tokens=usage.prompt_tokens or 0,
        tool_calls=message.tool_calls,
    )
    model = completion.model or row.text(row.filled(("model",))) or UNKNOWN_MODEL
    return ImportedReply(Attempt(reply), model, estimated=not usage.completion_tokens)


class RequestIds:
    """Names the requests of one log, so that a repeat stays and a second import adds nothing."""

    def __init__(self, log: str) -> None:
        self._log = log
        self._seen: dict[str, int] = {}

    def of(self, row: Row) -> str:
        content = _digest(repr(row.cells))
        self._seen[content] = repeat = self._seen.get(content, 0) + 1
        has_own_id = row.filled(("response_id", "request_id", "id", "timestamp", "created"))
        return LOGGED + _digest(f"{'' if has_own_id else self._log} {content} {repeat}")


def is_batch_output(row: Row) -> bool:
    return "custom_id" in row.cells and not row.filled(("body", "messages", "request"))


def is_batch_input(row: Row) -> bool:
    return "custom_id" in row.cells and "body" in row.cells and not row.filled(RESPONSES)


def joined(request: Row, output: Row) -> Row:
    return replace(request, cells={**request.cells, **output.cells})


def _check_mode(row: Row) -> None:
    arguments = row.parsed("chat_template_kwargs")
    switches = [row.cells.get("enable_thinking")]
    if isinstance(arguments, dict):
        switches += [arguments.get("enable_thinking"), arguments.get("thinking")]
    if False in switches or row.cells.get("reasoning_effort") == "none":
        raise row.fault("it was asked with thinking off, so its reply is not the slow stage's.")


def _completion(row: Row, last_turn: Json | None) -> LoggedCompletion:
    response: Any = row.cells.get(row.filled(RESPONSES) or "")
    parsed = plain(response)
    if isinstance(parsed, dict) and (not isinstance(response, str) or "choices" in parsed):
        response = parsed
    if row.filled(("error", "response_error")):
        raise row.fault("the request failed.")
    if isinstance(response, dict) and "status_code" in response:
        if response["status_code"] != 200:
            raise row.fault("the request failed.")
        response = response.get("body")
    if response is None and last_turn is None:
        raise row.fault("it has no reply; `idpr collect` records one for such rows.")
    if response is None:
        response = last_turn
    elif not isinstance(response, dict | list):
        response = {"content": response}
    if isinstance(response, dict) and "choices" not in response:  # the message alone
        response = {"choices": [{"message": response}], "usage": row.parsed("usage")}
    try:
        return msgspec.convert(response, LoggedCompletion, strict=False)
    except msgspec.ValidationError as error:
        raise row.fault(f"its response is not a chat completion ({error}).") from None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]
