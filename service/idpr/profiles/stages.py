"""What a profile file may say: its workers, its stages and its default objective."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from idpr.records import Price

WorkerName = str
EngineName = Literal[
    "vllm",
    "llama.cpp",
    "sglang",
    "ollama",
    "openai",
    "deepseek",
    "openrouter",
    "together",
    "fireworks",
    "unknown",
]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
WorkloadName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")]
Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Precision = Literal["auto", "int8", "float32", "bfloat16", "float16"]
Text = Annotated[str, Field(min_length=1)]

_NOT_FIELDS = (
    "model",
    "messages",
    "prompt",
    "stream",
    "stream_options",
    "n",
    "tools",
    "tool_choice",
    "response_format",
)


class Section(BaseModel):
    """A table of a profile file, in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class PriceSpec(Section):
    """What a million tokens cost, in any currency."""

    prompt: Money = 0.0
    cached: Money = 0.0
    output: Money = 0.0


class WorkerSpec(Section):
    """A model and where it runs: at `url`, or in this process."""

    model: Text | None = None  # None takes the only one that the server lists
    url: str | None = None
    price: PriceSpec = PriceSpec()
    precision: Precision = "auto"  # embedded only
    engine: EngineName | None = None  # remote only; None goes by what the server says
    logprobs: bool | None = None  # whether to ask for them; None goes by the engine
    # The rest have defaults that suit where it runs.
    slots: int | None = Field(default=None, ge=1)  # requests at once, over all its stages
    queue: int | None = Field(default=None, ge=0)  # live requests that may wait for a slot
    patience: float | None = Field(default=None, gt=0)  # seconds of silence that mean a hang
    min_token_rate: float | None = Field(default=None, gt=0)  # a second; sets the deadline


class SolvedExample(Section):
    """A solved question that is shown to the model first."""

    question: Text
    reply: Text


class Prompt(Section):
    """How a question becomes a conversation."""

    system: str | None = None
    examples: tuple[SolvedExample, ...] = ()
    user: str = "{question}"
    prefill: str = ""

    @field_validator("user")
    @classmethod
    def _holds_the_question(cls, user: str) -> str:
        if user.count("{question}") != 1:
            raise ValueError("must hold {question} once")
        return user


class Decoding(Section):
    """How tokens are chosen, and when they end."""

    max_tokens: int = Field(ge=1)
    temperature: float = Field(default=0.0, ge=0, le=2)
    top_p: float = Field(default=1.0, gt=0, le=1)
    stop: tuple[Text, ...] = ()


class Cue(Section):
    """Text that is added to a trace to make the model state its answer now."""

    text: Text
    max_tokens: int = Field(default=24, ge=1)
    stop: tuple[Text, ...] = ("\n",)


class Schedule(Section):
    """Where a trace may be probed."""

    cue: Cue
    markers: tuple[Text, ...] = ()
    interval: int | None = Field(default=None, ge=1)  # tokens since the last pause
    limit: int = Field(default=32, ge=1)  # pauses a trace

    @model_validator(mode="after")
    def _has_pauses(self) -> Self:
        if not self.markers and self.interval is None:
            raise ValueError("needs markers, an interval or both")
        return self


class StageSpec(Section):
    """One way of answering: a worker, a prompt and a decoding."""

    name: Name
    worker: WorkerName
    prompt: Prompt = Prompt()
    decoding: Decoding | None = None  # None leaves sampling and length to the caller
    template: dict[str, JsonValue] = {}  # arguments of the chat template, such as enable_thinking
    fields: dict[str, JsonValue] = {}  # further fields of the request's body
    starts_in_thought: bool = False  # the chat template, not the model, writes <think>
    repair: Cue | None = None
    probes: Schedule | None = None

    @model_validator(mode="before")
    @classmethod
    def _effort_is_a_field(cls, table: Any) -> Any:
        if not (isinstance(table, dict) and "reasoning_effort" in table):
            return table
        rest = dict(table)
        effort, fields = rest.pop("reasoning_effort"), rest.get("fields", {})
        if not (effort and isinstance(effort, str) and isinstance(fields, dict)):
            raise ValueError('reasoning_effort must be a word such as "low", and fields a table')
        return rest | {"fields": fields | {"reasoning_effort": effort}}

    @field_validator("fields")
    @classmethod
    def _leave_the_conversation_alone(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        taken = [name for name in _NOT_FIELDS if name in fields]
        if taken:
            raise ValueError(f"cannot set {taken[0]}, which comes from the request or the worker")
        return fields

    def without_prefill(self) -> Self:
        """Give the stage as it runs on an engine that cannot continue a reply."""
        prompt = self.prompt.model_copy(update={"prefill": ""})
        return self.model_copy(update={"prompt": prompt, "repair": None, "probes": None})


class Objective(Section):
    """What `fit` optimises; exactly one field is set."""

    max_loss: float | None = Field(default=None, gt=0, lt=1)
    max_slow_rate: float | None = Field(default=None, ge=0, le=1)
    target_slow_rate: float | None = Field(default=None, ge=0, le=1)
    max_slow_tokens: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError(f"takes exactly one of {', '.join(type(self).model_fields)}")
        return self


class BudgetSpec(Section):
    """Caps on a workload's slow calls and mean slow tokens, for each request."""

    slow_rate: float | None = Field(default=None, ge=0, le=1)
    slow_tokens: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    burst: int = Field(default=20, ge=1)  # slow calls allowed beyond a cap


class WorkloadSpec(Section):
    """A share of traffic that callers pick by its name."""

    task: Text | None = None  # None: the built-in task of the workload's name, else the profile's
    controller: Text | None = None  # a folder, relative to the profile's file
    max_loss: float | None = Field(default=None, gt=0, lt=1)
    budget: BudgetSpec | None = None  # None shares that of the --budget-* flags

    @field_validator("budget")
    @classmethod
    def _has_a_cap(cls, budget: BudgetSpec) -> BudgetSpec:
        if budget.slow_rate is None and budget.slow_tokens is None:
            raise ValueError("needs slow_rate, slow_tokens or both")
        return budget


class Profile(Section):
    """An ordered list of stages; the last is the slow one and the others write drafts."""

    name: str
    workers: dict[Name, WorkerSpec]
    stages: tuple[StageSpec, ...] = Field(min_length=2)
    objective: Objective = Objective(max_loss=0.02)
    task: str = "math"  # of requests whose shape names none; the stages' prompts are for this one
    judge: WorkerName | None = None  # the worker with which `collect` grades prose
    workloads: dict[WorkloadName, WorkloadSpec] = {}

    @property
    def drafts(self) -> tuple[StageSpec, ...]:
        return self.stages[:-1]

    @property
    def slow(self) -> StageSpec:
        return self.stages[-1]

    @property
    def takes_fast_flags(self) -> bool:
        """Whether the --fast-* flags reach the first stage, and not the slow one."""
        if "fast" not in self.workers:
            return self.drafts[0].worker == self.slow.worker
        return self.drafts[0].worker == "fast" != self.slow.worker

    def with_fast_worker(self) -> Self:
        """Move the first stage off the slow stage's worker, to one of its own."""
        first = self.drafts[0].model_copy(update={"worker": "fast"})
        workers = {"fast": WorkerSpec(), **self.workers}
        return self.model_copy(update={"workers": workers, "stages": (first, *self.stages[1:])})

    @property
    def prices(self) -> dict[str, Price]:
        """Each stage's price, by its name; empty if no worker has one."""
        prices = {
            stage.name: Price(**self.workers[stage.worker].price.model_dump())
            for stage in self.stages
        }
        return prices if any(price != Price() for price in prices.values()) else {}

    @model_validator(mode="after")
    def _stages_fit_together(self) -> Self:
        taken = {"api", "admin"}.intersection(self.workers)
        if taken:
            raise ValueError(
                f"no worker may be called {min(taken)}: its key would be the service's"
            )
        if self.judge is not None and self.judge not in self.workers:
            raise ValueError(f"the judge needs a [workers.{self.judge}] table")
        if len({stage.name for stage in self.stages}) != len(self.stages):
            raise ValueError("two stages have the same name")
        for stage in self.stages:
            if stage.name == "total":
                raise ValueError("no stage may be called total, which names the sum of the usage")
            if stage.worker not in self.workers:
                raise ValueError(f"stage {stage.name} needs a [workers.{stage.worker}] table")
        for stage in self.drafts:
            if stage.probes or stage.repair or stage.starts_in_thought:
                raise ValueError(
                    f"only the last stage takes probes, repair or starts_in_thought: {stage.name}"
                )
        return self
