"""Ask a server which engine it is, and which model it really runs."""

import re
from dataclasses import dataclass, replace
from functools import partial

from idpr.errors import BadInput
from idpr.models.tuning_record import read_tuning
from idpr.profiles import Engine
from idpr.workers.remote.engines import DIALECTS, Dialect, recognise
from idpr.workers.remote.faults import Fault
from idpr.workers.remote.http import Client
from idpr.workers.remote.wire import Card, read_cards

_SNAPSHOT = re.compile(r"(?:^|/)models--(?P<name>[^/]+)/snapshots/(?P<revision>[^/]+)(?P<file>.*)")
_GGUF = re.compile(
    r"(?P<name>.+?)(?:[-_.](?P<dtype>[it]?q\d(?:_[a-z0-9]{1,3})*|b?fp?(?:16|32)))?"
    r"(?:-\d{5}-of-\d{5})?\.gguf",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class ExpectedWorker:
    """What a profile says of a worker; the server decides whatever is None."""

    model: str | None
    engine: str | None = None
    logprobs: bool | None = None


@dataclass(frozen=True, slots=True)
class ServedModel:
    """A model, the name that requests must give it, and how its server is spoken to."""

    name: str
    engine: Engine
    dialect: Dialect


async def discover(client: Client, address: str, wanted: ExpectedWorker) -> ServedModel:
    """Find the model by its served name or its real id, or else the only model there is."""
    ask = partial(client.ask, address)
    try:
        cards = read_cards(await ask("models"))
    except BadInput:
        raise Fault("does not list its models: check its URL", "not_found") from None
    dialect = DIALECTS[wanted.engine] if wanted.engine else recognise(client.base, cards)
    if wanted.logprobs is not None:
        dialect = replace(dialect, logprobs=wanted.logprobs)
    card = _choose(cards, wanted.model, dialect)
    weights = await dialect.weights(ask, card)
    model, dtype = identify(weights.source, wanted.model or "")
    snapshot = _SNAPSHOT.search(weights.source)
    engine = Engine(
        model=model,
        name=dialect.name,
        dtype=weights.dtype or dtype,
        context=weights.context,
        revision=snapshot["revision"] if snapshot else weights.revision or _tuning_id(model),
        prefill=dialect.continues,
    )
    return ServedModel(card.id, engine, dialect)


def identify(source: str, model: str) -> tuple[str, str]:
    """Return the id and dtype of the weights at `source`, a repository id, folder or GGUF file.

    A folder or file that is named after `model` is taken to be a copy of it.
    """
    snapshot = _SNAPSHOT.search(source)
    if snapshot and not snapshot["file"].strip("/"):
        return snapshot["name"].replace("--", "/"), "unknown"
    name, dtype = source.rstrip("/").rpartition("/")[2], "unknown"
    if gguf := _GGUF.fullmatch(name):
        source, name, dtype = name, gguf["name"], (gguf["dtype"] or dtype).lower()
    elif not source.startswith(("/", ".")) and "://" not in source:
        return source, dtype
    names = (model.rpartition("/")[2], model.replace("/", "_"), model.replace("/", "--"))
    return (model if model and name.lower() in map(str.lower, names) else source), dtype


def _tuning_id(model: str) -> str:
    """A server names a folder by its path alone, and a later tuning may take that path."""
    tuning = read_tuning(model)
    return tuning.id if tuning else ""


def _choose(cards: list[Card], model: str | None, dialect: Dialect) -> Card:
    bases = [card for card in cards if not card.parent]
    if model:
        named = [card for card in cards if card.id in (model, model + dialect.default_tag)]
        named += [card for card in bases if identify(card.root or card.id, model)[0] == model]
        if named:
            return named[0]
        if dialect.hosts:
            return Card(model)
    if len({card.root or card.id for card in bases}) == 1:
        return bases[0]
    listed = ", ".join(ascii(card.id[:100]) for card in cards[:5]) or "nothing"
    if model:
        raise Fault(f"does not serve {model}, but {listed}", "not_found")
    remedy = "name a model with --slow-model or --fast-model, or in the profile"
    raise Fault(f"serves {listed}{' and more' if cards[5:] else ''}: {remedy}", "not_found")
