"""Read a conversation from a row: OpenAI's messages, ShareGPT's turns, and tools."""

import json

from idpr.conversation import Conversation, FunctionCall, Json, Message, ToolCall
from idpr.pools.tools import tools_of
from idpr.storage.rows import Row, plain, record_row

CHATS = ("messages", "conversations", "conversation")
SYSTEMS = ("system", "system_prompt", "system_message")
TOOLS = ("tools", "functions", "function")
REQUESTS = ("body", "request", "request_body")  # where a log or a batch file has the request
FORMATS = ("response_format", "tool_choice")

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
    **{role: role for role in ("system", "developer", "function_call")},
}


def unwrapped(row: Row) -> Row:
    """Make columns of the fields of a logged request, and one `response` of its completion's."""
    choices = row.cells.get("choices")
    if isinstance(choices, list) and any(isinstance(c, dict) and "message" in c for c in choices):
        cells = dict(row.cells)
        response = {key: cells.pop(key) for key in ("choices", "usage") if key in cells}
        row = Row(row.place, {**cells, "response": response})
    for column in row.among(REQUESTS):
        request = plain(row.cells[column])
        if isinstance(request, dict) and "messages" in request:
            inner = record_row(row.place, request).cells
            outer = {key: cell for key, cell in row.cells.items() if key != column}
            return Row(row.place, {**outer, **inner})
    return row


def conversation_of(row: Row, messages: list[Message]) -> Conversation:
    """Join the messages with the system prompt, tools and reply format that stand beside them."""
    system = row.text(row.filled(SYSTEMS))
    if system and not any(each.role == "system" and each.text == system for each in messages):
        messages = [Message("system", system), *messages]
    response_format = row.parsed("response_format")
    if not isinstance(response_format, dict | None):
        raise row.fault("'response_format' must be an object, as in a chat request.")
    if response_format == {"type": "text"}:
        response_format = None
    tools, tool_choice = tools_of(row, row.filled(TOOLS)), row.parsed("tool_choice")
    if not isinstance(tool_choice, str | dict | None):
        raise row.fault("'tool_choice' must be text or an object, as in a chat request.")
    if not tools or tool_choice == "auto":
        tool_choice = None
    return Conversation(tuple(messages), tools, response_format, tool_choice)


def messages_of(row: Row, column: str) -> list[Message]:
    """Read a chat in which the user asks something."""
    messages = listed_messages(row, column)
    if not any(each.role == "user" and _has_content(each) for each in messages):
        raise row.fault(f"the question is empty. Fill in {column!r} or remove the row.")
    return messages


def listed_messages(row: Row, column: str) -> list[Message]:
    listed = row.parsed(column) or []
    if isinstance(listed, list) and len(listed) == 1 and isinstance(listed[0], list):
        listed = listed[0]  # BFCL lists the messages of each turn
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise row.fault(f"{column!r} must be text, or messages with a role and content.")
    return [message_of(row, column, each) for each in listed]


def split_reply(messages: list[Message]) -> tuple[list[Message], Message | None]:
    """Take the assistant's last turn, if the messages end with one, from what led to it."""
    if messages[-1].role == "assistant":
        return messages[:-1], messages[-1]
    return messages, None


def message_of(row: Row, column: str, fields: Json) -> Message:
    speaker = str(fields.get("role") or fields.get("from")).strip().lower()
    if speaker not in _ROLES:
        raise row.fault(
            f"a message in {column!r} has the role {speaker[:20]!r}. "
            "Give it one of system, developer, user, assistant and tool."
        )
    content = fields.get("content", fields.get("value"))
    if speaker == "function_call":  # ShareGPT's turn for a call
        return Message("assistant", "", tool_calls=tool_calls_of(row, column, content))
    return Message(
        role=_ROLES[speaker],
        content=_content(row, column, content),
        name=row.as_text(fields.get("name"), column),
        tool_calls=tool_calls_of(
            row, column, fields.get("tool_calls") or fields.get("function_call")
        ),
        tool_call_id=row.as_text(fields.get("tool_call_id"), column),
    )


def tool_calls_of(row: Row, column: str, cell: object) -> tuple[ToolCall, ...]:
    """Read one call or several, each in OpenAI's wrapper or as a name with arguments."""
    listed = plain(cell) or []
    calls = []
    for call in listed if isinstance(listed, list) else [listed]:
        function = (call.get("function") or call) if isinstance(call, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise row.fault(f"each tool call in {column!r} needs a name and arguments.")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments or {}, ensure_ascii=False)
        name, arguments = row.verbatim(function["name"], column), row.verbatim(arguments, column)
        calls.append(
            ToolCall(FunctionCall(name, arguments), row.as_text(call.get("id"), column) or "")
        )
    return tuple(calls)


def _content(row: Row, column: str, content: object) -> str | tuple[Json, ...]:
    if isinstance(content, list) and all(_is_part(part) for part in content):
        if all(isinstance(part.get("text"), str) for part in content):
            return row.verbatim("\n".join(part["text"] for part in content), column)
        return tuple(content)
    if isinstance(content, list | dict):  # a tool's result, which was never made text
        content = json.dumps(content, ensure_ascii=False)
    if isinstance(content, str):
        return row.verbatim(content, column)
    return row.as_text(content, column) or ""


def _is_part(part: object) -> bool:
    return isinstance(part, dict) and ("type" in part or "text" in part)


def _has_content(message: Message) -> bool:
    return not isinstance(message.content, str) or bool(message.content.strip())
