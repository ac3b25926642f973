"""A live request, whatever wire format it came in."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from idpr.conversation import Conversation, Json
from idpr.errors import BadInput
from idpr.events import Route

# vLLM's fields that name other hosts, run a template or jump its queue.
OPERATOR_ONLY = frozenset(("kv_transfer_params", "ec_transfer_params", "chat_template", "priority"))
NO_EFFORT, HIGH_EFFORT = ("none", "minimal"), ("high", "xhigh", "max")


class Call(Struct, frozen=True):
    """A conversation, and what its caller asks of the reply.

    `fields` has all else that the caller set, under the names of a chat-completions request:
    `max_tokens`, `temperature`, `reasoning_effort`, `parallel_tool_calls` and so on.
    """

    request_id: str
    conversation: Conversation
    route: Route | None = None  # forced by the caller
    allow_fallback: bool | None = None
    stream: bool = False
    answer_only: bool = False  # a stopped trace needs no write-up
    stop: tuple[str, ...] = ()
    choices: int = 1
    fields: Json = field(default_factory=dict)
    workload: str | None = None  # named by the caller
    body_bytes: int | None = None  # of the request as it came, if that is known

    def __post_init__(self) -> None:
        conversation = self.conversation
        if not conversation.question.strip() and conversation.is_bare:
            raise BadInput("The question is empty.")
        if found := sorted(OPERATOR_ONLY.intersection((*self.fields, *self.template))):
            raise BadInput(
                f"{', '.join(found)} would steer the worker itself, and is not passed on."
            )
        for message in conversation.messages:
            if not isinstance(message.content, str):
                _refuse_addresses(message.content)
            if message.extra:
                _refuse_addresses([message.extra])

    @property
    def template(self) -> Json:
        """The caller's arguments of the chat template."""
        return self.fields.get("chat_template_kwargs") or {}

    @property
    def max_tokens(self) -> int | None:
        return self.fields.get("max_completion_tokens") or self.fields.get("max_tokens")

    @property
    def thinking(self) -> bool | None:
        """Whether the caller switched thinking on or off; None leaves it to the controller."""
        switch, effort = self.template.get("enable_thinking"), self.fields.get("reasoning_effort")
        if isinstance(switch, bool):
            return switch
        if effort in NO_EFFORT:
            return False
        return True if effort in HIGH_EFFORT else None


def _refuse_addresses(values: Iterable[Any], key: str = "") -> None:
    """The worker would fetch an address from inside the operator's network."""
    for value in values:
        if isinstance(value, dict):
            for name, inner in value.items():
                _refuse_addresses([inner], name)
        elif isinstance(value, list):
            _refuse_addresses(value, key)
        elif isinstance(value, str) and key.endswith("url") and not value.startswith("data:"):
            raise BadInput(
                "Send images and other media inline, as data: URLs; no address is fetched."
            )
