"""Put tool calls together from the fragments in which a server sends them."""

from dataclasses import dataclass, field

import msgspec

from idpr.conversation import FunctionCall, ToolCall, new_call_id
from idpr.workers.remote.wire import CallFragment


@dataclass(slots=True)
class _Growing:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class CallCollector:
    """A fragment belongs to the last call with its index, unless it brings another id."""

    def __init__(self) -> None:
        self._calls: list[_Growing] = []
        self._by_index: dict[int | None, _Growing] = {}

    def add(self, fragment: CallFragment, whole: bool) -> str:
        """Take a fragment, or with `whole` a complete call, and return its text."""
        call = self._by_index.get(fragment.index)
        if whole or call is None or (call.id and fragment.id and fragment.id != call.id):
            call = self._by_index[fragment.index] = _Growing()
            self._calls.append(call)
        name, arguments = fragment.function.name or "", fragment.function.arguments
        if not isinstance(arguments, str | None):  # some servers send them parsed
            arguments = msgspec.json.encode(arguments).decode()
        call.id = call.id or fragment.id or ""
        if name != call.name:  # some repeat it in every fragment
            call.name += name
        call.arguments.append(arguments or "")
        return name + (arguments or "")

    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(
                FunctionCall(call.name, "".join(call.arguments) or "{}"),
                call.id or new_call_id(),
            )
            for call in self._calls
            if call.name
        )
