"""Ask a server which model it really runs."""

import re
from dataclasses import dataclass

from idpr.errors import BadInput
from idpr.profiles import Engine
from idpr.workers.remote.faults import Fault
from idpr.workers.remote.http import Client
from idpr.workers.remote.wire import Card, Listing, Props, decode

VLLM, LLAMA_CPP = "vllm", "llama.cpp"
_ENGINES = {"vllm": VLLM, "llamacpp": LLAMA_CPP}
_SNAPSHOT = re.compile(r"(?:^|/)models--([^/]+)/snapshots/[^/]+/?$")
_GGUF = re.compile(
    r"(?P<name>.+?)(?:[-_.](?P<dtype>[it]?q\d(?:_[a-z0-9]{1,3})*|b?fp?(?:16|32)))?"
    r"(?:-\d{5}-of-\d{5})?\.gguf",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Served:
    """A model, and the name that requests must give it."""

    name: str
    engine: Engine


async def discover(client: Client, address: str, model: str) -> Served:
    """Find `model` by its served name or its real id, or else the only model there is."""
    try:
        card = _choose(decode(await client.ask(address, "models"), Listing).data, model)
    except BadInput:
        raise Fault("does not list its models: check its URL", "not_found") from None
    name = _ENGINES.get(card.owned_by or "", "unknown")
    source = await _model_file(client, address) if name == LLAMA_CPP else card.root
    real, dtype = identify(source or card.id, model)
    context = card.max_model_len or (card.meta and card.meta.n_ctx) or 0
    return Served(card.id, Engine(real, name, dtype, context))


def identify(source: str, model: str) -> tuple[str, str]:
    """Return the id and dtype of the weights at `source`, a repository id, folder or GGUF file.

    A folder or file that is named after `model` is taken to be a copy of it.
    """
    if snapshot := _SNAPSHOT.search(source):
        return snapshot[1].replace("--", "/"), "unknown"
    name, dtype = source.rstrip("/").rpartition("/")[2], "unknown"
    if gguf := _GGUF.fullmatch(name):
        source, name, dtype = name, gguf["name"], (gguf["dtype"] or dtype).lower()
    elif not source.startswith(("/", ".")) and "://" not in source:
        return source, dtype
    names = (model.rpartition("/")[2], model.replace("/", "_"), model.replace("/", "--"))
    return (model if name.lower() in map(str.lower, names) else source), dtype


def _choose(cards: list[Card], model: str) -> Card:
    for card in cards:
        if card.id == model:
            return card
    bases = [card for card in cards if not card.parent]
    for card in bases:
        if identify(card.root or card.id, model)[0] == model:
            return card
    if len({card.root or card.id for card in bases}) == 1:
        return bases[0]
    others = ", ".join(ascii(card.id[:100]) for card in cards[:5]) or "nothing"
    raise Fault(f"does not serve {model}, but {others}", "not_found")


async def _model_file(client: Client, address: str) -> str | None:
    try:
        return decode(await client.ask(address, "/props"), Props).model_path
    except Fault as fault:
        if fault.kind in ("not_found", "bad_reply"):  # a proxy that forwards /v1 alone
            return None
        raise
