"""Carry out a tuning in its folder, going on from wherever an earlier run stopped."""

import hashlib
import logging
import secrets
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError

from idpr.errors import BadInput, StorageError
from idpr.files import atomic_file, check_writable
from idpr.models.download import fetch, revision
from idpr.models.loading import model_folder
from idpr.models.tuning_record import ADAPTER, TUNING, Method, TuningRecord, read_tuning
from idpr.policy.model import Floats
from idpr.pools.headers import Header
from idpr.pools.model_sizes import parameter_count
from idpr.pools.progress import JobProgress
from idpr.pools.tuned import TunedProblems
from idpr.training.finetune.adapters import BaseWeights, load_trainable, merge, save_adapter
from idpr.training.finetune.drafting import DraftCodec
from idpr.training.finetune.grpo import refine
from idpr.training.finetune.plan import TuningPlan
from idpr.training.finetune.sft import demonstrations, teach
from idpr.training.finetune.trainers import TrainingRun
from idpr.training.usage import prices_of

log = logging.getLogger(__name__)

UNFINISHED = "unfinished"  # holds the record to be, checkpoints, and each method's adapter


def tune_model(
    plan: TuningPlan, pool: Path, out: Path, show: Callable[[JobProgress], None]
) -> None:
    check_writable(out)
    start = fetch(plan.options.model)
    earlier = read_tuning(start)
    base = _base_weights(plan.options.model, start, earlier)
    methods: list[Method] = [plan.options.method]
    if methods == ["grpo"] and earlier is None:
        methods = ["sft", "grpo"]
    record = TuningRecord(
        id=secrets.token_hex(8),
        plan=_digest(plan, revision(start)),
        methods=(*(earlier.methods if earlier else ()), *methods),
        base=base.name,
        base_revision=revision(base.folder),
    )
    if _is_finished(out, record):
        log.info("%s holds this tuning already.", out)
        shutil.rmtree(out / UNFINISHED, ignore_errors=True)
        return
    if len(methods) > 1:
        log.info("%s is not tuned yet, so SFT comes first.", plan.options.model)
    problems = plan.problems | TunedProblems.read(start)
    if earlier is None and not TunedProblems.read(pool).keys:  # else it may be a tuning's bare copy
        problems |= TunedProblems(untuned=frozenset([record.base_revision]))

    def begin() -> None:
        """Before any weight changes, and after every refusal, so that one leaves no trace."""
        (TunedProblems.read(pool) | problems).write(pool)
        _write_record(out / UNFINISHED, record)

    try:
        adapter = start / ADAPTER if earlier else None
        for method in methods:
            trained = out / UNFINISHED / f"{method}-adapter"
            if not trained.exists():
                epochs, rate = plan.options.schedule(method)
                run = TrainingRun(out / UNFINISHED / method, epochs, rate, plan.options.seed, show)
                _train(method, plan, base, adapter, run, begin, trained)
            adapter = trained
        problems.write(out)
        shutil.copytree(trained, out / ADAPTER, dirs_exist_ok=True)
        merge(base, trained, out)
        _write_record(out, record)
        shutil.rmtree(out / UNFINISHED)
    except (OSError, SafetensorError) as error:
        raise StorageError(
            f"{out} cannot be written: {error}. Run the command again to resume."
        ) from error
    except torch.OutOfMemoryError as error:
        raise BadInput(
            "The GPU has too little free memory for this tuning. Stop what else runs on it and run "
            "the command again to resume, or tune a smaller model."
        ) from error


def _train(
    method: Method,
    plan: TuningPlan,
    base: BaseWeights,
    adapter: Path | None,
    run: TrainingRun,
    begin: Callable[[], None],
    trained: Path,
) -> None:
    with model_folder(base.name):
        network = load_trainable(base, adapter, run.seed)
        codec = DraftCodec(base.folder, network)
    dtype, device = str(network.dtype).removeprefix("torch."), network.device.type.upper()
    log.info("Tuning %s by %s, as %s on the %s.", plan.options.model, method.upper(), dtype, device)
    if method == "sft":
        taught = demonstrations(plan.lessons, plan.frames, codec)
        begin()
        teach(network, codec, taught, run)
    else:
        begin()
        refine(network, codec, plan.lessons, _prices(plan.header, base), run)
    save_adapter(network, base, trained)


def _prices(header: Header, base: BaseWeights) -> Floats:
    """The model that is being tuned need not be the one that wrote the pool's drafts."""
    size = parameter_count(str(base.folder))
    if size is None:
        return prices_of(replace(header, parameters={}))
    return prices_of(replace(header, parameters=header.parameters | {header.stages[0]: size}))


def _base_weights(model: str, folder: Path, earlier: TuningRecord | None) -> BaseWeights:
    if earlier is None:
        return BaseWeights(str(folder.resolve()) if Path(model).is_dir() else model, folder)
    base = BaseWeights(earlier.base, fetch(earlier.base))
    if revision(base.folder) != earlier.base_revision:
        raise BadInput(
            f"{model} was tuned from {base.name}, whose weights have changed since. Tune that "
            f"model afresh, with --fast-model {base.name}."
        )
    return base


def _digest(plan: TuningPlan, start_revision: str) -> str:
    taught = [(each.example.problem.id, each.gold, each.answer) for each in plan.lessons]
    options = replace(plan.options, model=start_revision)
    stage = plan.stage.model_dump_json(exclude={"worker"})
    return hashlib.sha256(msgspec.json.encode((options, stage, taught))).hexdigest()[:32]


def _is_finished(out: Path, record: TuningRecord) -> bool:
    """Refuse a folder that holds anything but this tuning, finished or not."""
    finished, unfinished = read_tuning(out), read_tuning(out / UNFINISHED)
    if finished and finished.plan != record.plan:
        raise BadInput(
            f"{out} holds another tuning, and a model that may be serving is never overwritten. "
            f"Give --out a new folder; with --fast-model {out}, the tuning goes on from this one."
        )
    if not finished and unfinished and unfinished.plan != record.plan:
        raise BadInput(
            f"{out} holds an unfinished tuning of another model, pool or settings. Repeat its "
            "command to resume it, delete the folder, or give --out a new one."
        )
    others = [path for path in out.glob("*") if path.name != UNFINISHED]
    if others and not (finished or unfinished):
        raise BadInput(f"{out} is not empty: give --out a new folder.")
    return finished is not None


def _write_record(folder: Path, record: TuningRecord) -> None:
    with atomic_file(folder / TUNING) as file:
        file.write(msgspec.json.format(msgspec.json.encode(record)))
