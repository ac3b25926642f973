"""Everything that can be set: each field is a flag of `idpr serve` and an IDPR_* variable."""

import ipaddress
import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from typer import Option

from idpr.errors import BadInput

if TYPE_CHECKING:
    from idpr.profiles import Profile

DEFAULT_PROFILE = "reasoner"
WORKERS, POLICY, LEARNING, SERVER, PRICES = "Workers", "Policy", "Learning", "Server", "Prices"
FLAGGED_WORKERS = ("fast", "slow")  # a worker of any other name is set in its profile alone
_PRICE_PARTS = ("prompt", "cached", "output")


def _flag(panel: str, text: str, *names: str, **limits: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **limits)


def _price(what: str) -> Any:
    return _flag(PRICES, f"Price of a million {what}.", min=0)


ControllerFlag = Annotated[
    Path | None, _flag(POLICY, "A controller's folder; by default the profile's shipped one.")
]


@dataclass(frozen=True, kw_only=True)
class ProfileSettings:
    """A profile, and the flags that complete or change it."""

    profile: Annotated[str, _flag(WORKERS, "A shipped profile's name, or a TOML file.")] = (
        DEFAULT_PROFILE
    )
    fast_url: Annotated[str | None, _flag(WORKERS, "The fast worker's OpenAI base URL.")] = None
    slow_url: Annotated[str | None, _flag(WORKERS, "The slow worker's OpenAI base URL.")] = None
    fast_model: Annotated[str | None, _flag(WORKERS, "The fast worker's model.")] = None
    slow_model: Annotated[str | None, _flag(WORKERS, "The slow worker's model.")] = None
    task: Annotated[
        str | None, _flag(POLICY, "The kind of answer, where a request's shape names none.")
    ] = None

    fast_prompt_price: Annotated[float | None, _price("prompt tokens of the fast worker")] = None
    fast_cached_price: Annotated[float | None, _price("cached tokens of the fast worker")] = None
    fast_output_price: Annotated[float | None, _price("generated tokens of the fast worker")] = None
    slow_prompt_price: Annotated[float | None, _price("prompt tokens of the slow worker")] = None
    slow_cached_price: Annotated[float | None, _price("cached tokens of the slow worker")] = None
    slow_output_price: Annotated[float | None, _price("generated tokens of the slow worker")] = None

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            value, flag = getattr(self, name), "--" + name.replace("_", "-")
            if isinstance(value, float) and not math.isfinite(value):
                raise BadInput(f"{flag} must be a finite number.")
            if name.endswith("_url") and value is not None:
                check_url(value, flag)

    def stages(self) -> "Profile":
        """The profile, with what the flags say of its workers and its task."""
        from idpr.profiles import load_profile

        profile = load_profile(self.profile)
        is_placed = self.fast_model or self.fast_url
        if is_placed and "fast" not in profile.workers and profile.takes_fast_flags:
            profile = profile.with_fast_worker()
        workers = dict(profile.workers)
        for name in FLAGGED_WORKERS:
            place = self._given({"url": f"{name}_url", "model": f"{name}_model"})
            price = self._given({part: f"{name}_{part}_price" for part in _PRICE_PARTS})
            if spec := workers.get(name):
                changes = place | {"price": spec.price.model_copy(update=price)}
                workers[name] = spec.model_copy(update=changes)
            elif any((place | price).values()):
                raise BadInput(
                    f"The {profile.name} profile has no worker called {name}, only "
                    f"{', '.join(workers)}: give another --profile, or no --{name}-* flags."
                )
        for name, spec in workers.items():
            if spec.url:
                check_url(spec.url, f"The {name} worker's url")
            elif not spec.model:
                remedy = f"give --{name}-url" if name in FLAGGED_WORKERS else "give it a url"
                raise BadInput(
                    f"The {profile.name} profile's {name} worker needs a server: {remedy}."
                )
        return profile.model_copy(update={"workers": workers, "task": self.task or profile.task})

    def _given(self, names: dict[str, str]) -> dict[str, Any]:
        values = {key: getattr(self, name) for key, name in names.items()}
        return {key: value for key, value in values.items() if value not in (None, "")}


@dataclass(frozen=True, kw_only=True)
class Settings(ProfileSettings):
    controller: ControllerFlag = None
    classifier: Annotated[Path | None, _flag(POLICY, "A classifier's folder, for /classify.")] = (
        None
    )
    allow_fallback: Annotated[
        bool, _flag(POLICY, "Serve a suppressed draft, marked, when the slow stage cannot be had.")
    ] = False
    budget_slow_rate: Annotated[
        float | None, _flag(POLICY, "Cap on slow calls a request.", min=0, max=1)
    ] = None
    budget_slow_tokens: Annotated[
        float | None, _flag(POLICY, "Cap on mean slow tokens a request.", min=0)
    ] = None
    budget_burst: Annotated[int, _flag(POLICY, "Slow calls allowed beyond a cap.", min=1)] = 20

    learn: Annotated[
        bool, _flag(LEARNING, "Store requests, learn from them, and save once that is certified.")
    ] = False
    max_loss: Annotated[
        float | None,
        _flag(LEARNING, "The accuracy that may be lost; the profile's, or 0.02."),
    ] = None
    max_learning_cost: Annotated[
        float,
        _flag(LEARNING, "What learning may add, as a share of always-slow.", min=0.001, max=10),
    ] = 0.1
    shadow: Annotated[
        float | None,
        _flag(
            LEARNING, "Answer from the slow stage, and try the policy on this share.", min=0, max=1
        ),
    ] = None
    audit: Annotated[
        float,
        _flag(LEARNING, "Share of requests checked against the full slow stage.", min=0, max=1),
    ] = 0.01
    record: Annotated[bool, _flag(LEARNING, "Keep live questions and replies as a pool.")] = False
    record_max_mb: Annotated[float, _flag(LEARNING, "Size limit of recordings.", min=0.001)] = 1024
    record_max_days: Annotated[float, _flag(LEARNING, "Age limit of recordings.", min=0)] = 30

    host: Annotated[str, _flag(SERVER, "Any address but loopback needs IDPR_API_KEY.")] = (
        "127.0.0.1"
    )
    port: Annotated[int, _flag(SERVER, "The port to listen on.", min=0, max=65535)] = 8000
    data_dir: Annotated[Path, _flag(SERVER, "For batches and recordings.")] = Path("idpr-data")
    owner_url: Annotated[
        str | None,
        _flag(SERVER, "The instance that holds batches and recordings, if not this one."),
    ] = None
    access_log: Annotated[bool, _flag(SERVER, "Log one line for each request.")] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_loss is not None and not 0 < self.max_loss < 1:
            raise BadInput("--max-loss is a share above 0 and below 1: 0.02 stands for 2 points.")
        if self.max_loss is not None and not self.stores_requests:
            raise BadInput(
                "--max-loss is the limit for what is learnt or recorded: add --learn. A fitted "
                "controller keeps the limit that `idpr fit` was given."
            )
        if self.shadow is not None and self.learn:
            raise BadInput(
                "--learn chooses its own share of shadowed requests: leave out --shadow."
            )
        if self.shadow is not None and self.has_budget:
            raise BadInput(
                "--shadow calls the slow stage for every request, so it takes no budget."
            )

    def stages(self) -> "Profile":
        """Without --task, a named controller's built-in task is that of requests of no shape."""
        from idpr.profiles import Objective
        from idpr.storage.controllers import fitted_task
        from idpr.tasks.finding import BUILT_IN, BY_SHAPE

        profile = super().stages()
        task = fitted_task(self.controller) if self.controller and not self.task else None
        if task and task not in BY_SHAPE and task.partition(":")[0] in BUILT_IN:
            profile = profile.model_copy(update={"task": task})
        if self.max_loss:
            profile = profile.model_copy(update={"objective": Objective(max_loss=self.max_loss)})
        return profile

    @property
    def stores_requests(self) -> bool:
        return self.record or self.learn

    @property
    def has_budget(self) -> bool:
        return self.budget_slow_rate is not None or self.budget_slow_tokens is not None


def check_url(url: str, name: str) -> None:
    try:
        parts = urlsplit(url)
        good = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        good = False
    if not good:
        raise BadInput(f"{name} must start with http:// or https:// and name a host.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
