"""What a request asks: its messages, its tools and the format of the reply."""

import hashlib
import secrets
from typing import Any

import msgspec
from msgspec import Struct

Json = dict[str, Any]

INSTRUCTING = ("system", "developer")  # roles


class FunctionCall(Struct, frozen=True):
    name: str
    arguments: str  # JSON text, as the model wrote it


class ToolCall(Struct, frozen=True, tag_field="type", tag="function"):
    """A call in OpenAI's wire format."""

    function: FunctionCall
    id: str = ""


def new_call_id() -> str:
    return f"call_{secrets.token_hex(12)}"


class Message(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A message in OpenAI's wire format; its content is in parts only when it holds media."""

    role: str
    content: str | tuple[Json, ...]
    name: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    extra: Json | None = None  # the caller's further fields, which a remote worker passes on

    @property
    def text(self) -> str:
        """The content without its media."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part["text"] for part in self.content if isinstance(part.get("text"), str))

    @property
    def on_the_wire(self) -> "Message | Json":
        """What encodes as the caller's message, with its further fields among the others."""
        if not self.extra:
            return self
        fields: Json = msgspec.to_builtins(msgspec.structs.replace(self, extra=None))
        return fields | self.extra


class Conversation(Struct, frozen=True, omit_defaults=True):
    """All of a request that bears on the right reply. A bare question is the one-message case."""

    messages: tuple[Message, ...]
    tools: tuple[Json, ...] = ()
    response_format: Json | None = None
    tool_choice: str | Json | None = None  # None stands for "auto"

    @classmethod
    def of(cls, question: str) -> "Conversation":
        return cls((Message("user", question),))

    @property
    def question(self) -> str:
        """The text of the user's last message."""
        for message in reversed(self.messages):
            if message.role == "user":
                return message.text
        return ""

    @property
    def instructions(self) -> str:
        """The text of the system and developer messages."""
        return "\n".join(m.text for m in self.messages if m.role in INSTRUCTING)

    @property
    def is_bare(self) -> bool:
        return len(self.messages) == 1 and self == Conversation.of(self.question)

    @property
    def id(self) -> str:
        if self.is_bare:
            return problem_id(self.question)
        return _digest(b"\0" + msgspec.json.encode(self, order="deterministic"))


def problem_id(question: str) -> str:
    """Name a bare question by its words, whatever the white space between them."""
    return _digest(" ".join(question.split()).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
