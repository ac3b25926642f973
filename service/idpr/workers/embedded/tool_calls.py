"""Tool calls as text: `<tool_call>{"name": ..., "arguments": {...}}</tool_call>`."""

import json
from collections.abc import Sequence

from idpr.conversation import FunctionCall, Json, ToolCall, new_call_id
from idpr.workers.stops import StopFilter

START_OF_CALL, END_OF_CALL = "<tool_call>", "</tool_call>"


def describe_tools(tools: Sequence[Json]) -> str:
    """What a model is told of its tools where its chat template does not tell it."""
    listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
    return (
        "You may call one or more functions to assist with the user query.\n"
        "You are provided with function signatures within <tools></tools> XML tags:\n\n"
        f"<tools>\n{listed}\n</tools>\n\n"
        "For each function call, return a json object with function name and arguments "
        f"within {START_OF_CALL}{END_OF_CALL} XML tags:\n"
        f'{START_OF_CALL}\n{{"name": <function-name>, "arguments": <args-json-object>}}\n'
        f"{END_OF_CALL}"
    )


def function_of(call: ToolCall) -> Json:
    """Give a call's name and its arguments, parsed as templates take them."""
    try:
        arguments = json.loads(call.function.arguments or "{}")
    except ValueError:
        arguments = call.function.arguments
    return {"name": call.function.name, "arguments": arguments}


def write_call(function: Json) -> str:
    return f"{START_OF_CALL}\n{json.dumps(function, ensure_ascii=False)}\n{END_OF_CALL}"


def write_result(text: str) -> str:
    return f"<tool_response>\n{text}\n</tool_response>"


class CallFilter:
    """Takes the calls out of streamed text; what is tagged but is no call stays text."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._tag = StopFilter([START_OF_CALL])
        self._body: str | None = None  # of the call that is being written
        self._after_call = False

    def feed(self, piece: str) -> str:
        """Return the text that is now known to be outside any call."""
        text = ""
        while piece:
            if self._after_call:
                piece = piece.lstrip()
                self._after_call = not piece
            before, piece = self._tag.feed(piece), self._tag.rest
            if self._body is None:
                text += before
            else:
                self._body += before
            if self._tag.stopped:
                text += self._pass_tag()
        return text

    def flush(self, complete: bool) -> str:
        """Return what is held; a reply that is `complete` may lack its last closing tag."""
        held = self._tag.flush()
        if self._body is None:
            return held
        body, self._body = self._body + held, None
        return "" if complete and self._take(body) else START_OF_CALL + body

    def _pass_tag(self) -> str:
        if self._body is None:
            self._tag, self._body = StopFilter([END_OF_CALL]), ""
            return ""
        body = self._body
        self._tag, self._body = StopFilter([START_OF_CALL]), None
        self._after_call = self._take(body)
        return "" if self._after_call else START_OF_CALL + body + END_OF_CALL

    def _take(self, body: str) -> bool:
        calls = _read_calls(body)
        self.calls += calls
        return bool(calls)


def _read_calls(body: str) -> list[ToolCall]:
    """Read one call, or a list of them as SmolLM2 writes; none if any is malformed."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return []
    calls = []
    for call in value if isinstance(value, list) else [value]:
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            return []
        arguments = call.get("arguments", call.get("parameters", {}))
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        function = FunctionCall(call["name"], arguments)
        calls.append(ToolCall(function, new_call_id()))
    return calls
