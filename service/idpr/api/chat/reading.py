"""From a chat request's body to a call."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from idpr.api.bounded_json import check_shape
from idpr.api.chat.schema import MAX_FIELDS, ChatMessage, ChatRequest, ConversationFields
from idpr.conversation import Conversation, Json, Message, ToolCall
from idpr.errors import BadInput
from idpr.events import Route
from idpr.gateway.call import Call

T = TypeVar("T")

MODELS: dict[str, Route | None] = {"idpr": None, "idpr-fast": "fast", "idpr-slow": "slow"}
WORKLOAD = "idpr/"  # before a workload's name, as a model's

_READ_HERE = frozenset(
    (
        *ConversationFields.__struct_fields__,
        "model",
        "stream",
        "stream_options",
        "stop",
        "n",
        "idpr",
    )
)
# `parsed` and `annotations` are what a client adds to a reply that it sends back.
_READ_IN_MESSAGES = frozenset((*ChatMessage.__struct_fields__, "parsed", "annotations"))
# Values that ask for nothing.
_DEFAULTS: Json = {
    "modalities": ["text"],
    "logprobs": False,
    "top_logprobs": 0,
    "function_call": "none",
}


class ChatCall(Struct, frozen=True):
    """A call, and what else its reply's wire format depends on."""

    call: Call
    model: str
    include_usage: bool
    other_stream_options: bool


def read_chat(body: bytes, request_id: str) -> ChatCall:
    return chat_call(decode(body), request_id, len(body))


def decode(body: bytes) -> Any:
    check_shape(body)
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"The body is not JSON that can be read. {error}.") from None


def chat_call(given: Any, request_id: str, body_bytes: int | None = None) -> ChatCall:
    chat = checked(given, ChatRequest)
    call = Call(
        request_id,
        _conversation(chat, given),
        route=chat.idpr.route or MODELS.get(chat.model),
        allow_fallback=chat.idpr.allow_fallback,
        stream=bool(chat.stream),
        answer_only=chat.idpr.answer_only,
        stop=(chat.stop,) if isinstance(chat.stop, str) else tuple(chat.stop or ()),
        choices=chat.n or 1,
        fields=_further(given, _READ_HERE, "The request"),
        workload=chat.model.removeprefix(WORKLOAD) if chat.model.startswith(WORKLOAD) else None,
        body_bytes=body_bytes,
    )
    if not call.conversation.tools:  # a worker may refuse it without them
        call.fields.pop("parallel_tool_calls", None)
    options = given.get("stream_options") or {}
    include_usage = bool(options.get("include_usage"))
    return ChatCall(call, chat.model, include_usage, bool(options.keys() - {"include_usage"}))


def read_conversation(given: Json) -> Conversation:
    """Read `messages`, `tools`, `tool_choice` and `response_format` as a chat request has them."""
    return _conversation(checked(given, ConversationFields), given)


def checked(given: Any, schema: type[T], place: str = "$") -> T:
    try:
        return msgspec.convert(given, schema)
    except msgspec.ValidationError as error:
        fault, _, path = str(error).partition(" - at `$")
        where = f"{place}{path.removesuffix('`')}".removeprefix("$").removeprefix(".")
        raise BadInput(f"{where[:200] or 'The body'}: {fault[:200]}.") from None


def _conversation(fields: ConversationFields, given: Json) -> Conversation:
    pairs = enumerate(zip(fields.messages, given["messages"], strict=True))
    messages = tuple(_message(message, raw, at) for at, (message, raw) in pairs)
    for at, tool in enumerate(fields.tools or ()):
        if not isinstance(tool.get("function", tool), dict):
            raise BadInput(f"tools[{at}].function must be an object with a `name`.")
    choice, form = fields.tool_choice, fields.response_format
    if choice == "auto" or (choice == "none" and not fields.tools):
        choice = None
    if form in ({}, {"type": "text"}):
        form = None
    return Conversation(messages, tuple(fields.tools or ()), form, choice)


def _message(message: ChatMessage, raw: Json, at: int) -> Message:
    content: str | tuple[Json, ...]
    if isinstance(message.content, list):
        content = _content(message.content, at)
    else:
        content = message.content or ""
    extra = None
    if not _READ_IN_MESSAGES.issuperset(raw):
        further = _further(raw, _READ_IN_MESSAGES, f"messages[{at}]")
        extra = {name: value for name, value in further.items() if value} or None
    calls: tuple[ToolCall, ...] = ()
    if message.tool_calls:
        if all(_is_plain_call(each) for each in message.tool_calls):
            calls = tuple(
                checked(call, ToolCall, f"messages[{at}].tool_calls[{number}]")
                for number, call in enumerate(message.tool_calls)
            )
        else:
            extra = {**(extra or {}), "tool_calls": message.tool_calls}
    return Message(message.role, content, message.name, calls, message.tool_call_id, extra)


def _content(parts: list[Json], at: int) -> str | tuple[Json, ...]:
    """Join parts that are all text."""
    for number, part in enumerate(parts):
        kind = part.get("type")
        if not isinstance(kind, str) or (kind == "text" and not isinstance(part.get("text"), str)):
            raise BadInput(
                f"messages[{at}].content[{number}] needs a `type`, and `text` if that is its type."
            )
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return tuple(parts)


def _is_plain_call(call: Json) -> bool:
    """Tell a function call with nothing on it, such as a signature, that a worker needs back."""
    if call.get("type", "function") != "function":
        return False
    return not any(call[name] for name in call.keys() - {"id", "type", "function", "index"})


def _further(given: Json, known: frozenset[str], whose: str) -> Json:
    """The fields that are not known here, and that ask for something."""
    if len(given) > MAX_FIELDS:
        raise BadInput(f"{whose} has {len(given):,} fields, and the limit is {MAX_FIELDS}.")
    return {
        name: value
        for name, value in given.items()
        if name not in known and value not in (None, [], {}, _DEFAULTS.get(name))
    }
