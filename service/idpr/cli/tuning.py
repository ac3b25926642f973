"""`idpr tune`."""

import math
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from idpr.errors import BadInput
from idpr.models.tuning_record import Method
from idpr.settings import check_url

if TYPE_CHECKING:
    from idpr.pools.headers import Header
    from idpr.profiles import Profile

EXTRA = ("torch", "transformers", "datasets", "peft", "trl")
AS_COLLECTED = "As for `idpr collect`; it goes into the next commands."

Flags = dict[str, str | None]  # values by flag; None is not given


def tune(
    pool: Annotated[Path, Argument(help="A pool from `idpr collect` or `idpr import`.")],
    out: Annotated[Path, Option(help="A new folder for the tuned model.")],
    method: Annotated[
        Method, Option(help="sft teaches the right answers; grpo refines that for the gate.")
    ] = "sft",
    profile: Annotated[
        str | None, Option(help="The profile whose first stage is taught; by default the pool's.")
    ] = None,
    fast_model: Annotated[
        str | None, Option(help="The model or tuned folder to start from; by default the pool's.")
    ] = None,
    task: Annotated[str | None, Option(help="The kind of answer; by default the pool's.")] = None,
    epochs: Annotated[float | None, Option(help="Passes over the problems; 1 by default.")] = None,
    learning_rate: Annotated[float | None, Option(help="5e-4 for sft, and 5e-5 for grpo.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Of the training's draws.")] = 0,
    bare_answers: Annotated[
        bool, Option("--bare-answers", help="Teach the answer without its calculation.")
    ] = False,
    fast_url: Annotated[str | None, Option(help=AS_COLLECTED)] = None,
    slow_url: Annotated[str | None, Option(help=AS_COLLECTED)] = None,
    slow_model: Annotated[str | None, Option(help=AS_COLLECTED)] = None,
) -> None:
    """Teach the draft model a pool's right answers. Run it again to resume."""
    missing = [name for name in EXTRA if find_spec(name) is None]
    if missing:
        raise BadInput(
            f"Tuning needs {missing[0]}, of the extra idpr[tune]: in idpr's folder, run "
            "`pip install -c requirements.lock '.[tune]'`."
        )
    for flag, number in (("--epochs", epochs), ("--learning-rate", learning_rate)):
        if number is not None and not 0 < number < math.inf:
            raise BadInput(f"{flag} must be a number above 0.")
    for flag, url in (("--fast-url", fast_url), ("--slow-url", slow_url)):
        if url:
            check_url(url, flag)

    from idpr.cli.progress import progress_bar
    from idpr.logs import log_to_stderr
    from idpr.pools.store import read_pool
    from idpr.profiles import load_profile
    from idpr.tasks import load_task, stored_task
    from idpr.training.finetune.plan import TuningOptions, plan_tuning, recorded_profile

    log_to_stderr(structured=False)
    recorded = read_pool(pool)
    header = recorded.header
    profile = profile or recorded_profile(header)
    stages = load_profile(profile)
    stages = stages.model_copy(update={"task": task or stages.task})
    chosen = load_task(task) if task else stored_task(header.task)
    model = fast_model or header.fingerprints[0].model
    options = TuningOptions(model, method, epochs, learning_rate, seed, bare_answers)
    plan = plan_tuning(pool, recorded, stages, chosen, options)

    from idpr.training.finetune.folder import tune_model

    with progress_bar() as show:
        tune_model(plan, pool, out, show)
    flags = {
        "--profile": profile,
        "--task": task,
        "--fast-url": fast_url,
        "--slow-url": slow_url,
        "--slow-model": slow_model,
    }
    print(_next_commands(pool, out, method, stages, header, flags))


def _next_commands(
    pool: Path,
    out: Path,
    method: Method,
    profile: "Profile",
    header: "Header",
    given: Flags,
) -> str:
    """Capitals stand for what only the user knows."""
    # A pool and a controller name a folder by its path, which must hold wherever they are used.
    model = str(out.resolve())
    flags = given | {"--fast-model": model} | _slow_flags(profile, header, given)
    draft = profile.workers[profile.drafts[0].worker]
    lines = [f"{out} holds the tuned model. Next:"]
    if not profile.takes_fast_flags:
        del flags["--fast-model"], flags["--fast-url"]
        lines.append(f"  # give the stage {profile.drafts[0].name} a worker with model = {model!r}")
    elif header.fingerprints[0].engine != "embedded" or given["--fast-url"] or draft.url:
        own_url = draft.url if profile.drafts[0].worker == "fast" else None
        flags["--fast-url"] = given["--fast-url"] or own_url or "FAST_URL"
        lines.append(f"  vllm serve {shlex.quote(model)}    # at {flags['--fast-url']}")
    workers = shlex.join(part for flag, value in flags.items() if value for part in (flag, value))
    task = f" --task {shlex.quote(given['--task'])}" if given["--task"] else ""
    folder = shlex.quote(str(pool))
    lines += [
        f"  idpr collect --out {folder} {workers}",
        f"  idpr fit {folder} --out CONTROLLER{task}",
        f"  idpr serve --controller CONTROLLER {workers}",
    ]
    if method == "sft":
        lines.append(
            f"To refine it, tune again with --method grpo --fast-model {shlex.quote(model)}"
        )
    return "\n".join(lines)


def _slow_flags(profile: "Profile", header: "Header", given: Flags) -> Flags:
    """Give the flags with which the profile reaches the slow model that the pool recorded."""
    flags: Flags = {}
    if profile.slow.worker != "slow":  # no other worker has flags
        return flags
    worker, recorded = profile.workers["slow"], header.fingerprints[-1]
    was_embedded = recorded.engine == "embedded"
    if not was_embedded and not worker.url:
        flags["--slow-url"] = given["--slow-url"] or "SLOW_URL"
    if worker.model != recorded.model and (worker.model or was_embedded):
        flags["--slow-model"] = given["--slow-model"] or recorded.model
    return flags
