"""What both of TRL's trainers are run with: settings, progress and checkpoints."""

import logging
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants as hub_settings
from transformers import PrinterCallback, TrainerCallback, TrainerState
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import get_last_checkpoint
from transformers.utils import logging as transformers_logging

from idpr.pools.progress import JobProgress

log = logging.getLogger(__name__)

CHECKPOINT_EVERY = 60.0  # seconds
ROW_TOKENS = 2048  # that one forward pass should hold


@dataclass(frozen=True, slots=True)
class TrainingRun:
    """One method's run; its checkpoints are in `folder`."""

    folder: Path
    epochs: float
    learning_rate: float
    seed: int
    show: Callable[[JobProgress], None]

    def config(self, kind: Any, network: Any, step_rows: int, own_tokens: float, **own: Any) -> Any:
        """Give a trainer's settings for steps of so many rows, a power of two.

        A row adds `own_tokens` to those that it shares with the others.
        """
        hub_settings.HF_HUB_DISABLE_TELEMETRY = True  # TRL would report each run to the hub
        on_cpu = network.device.type == "cpu"
        at_once = step_rows
        while at_once > 1 and at_once * own_tokens > ROW_TOKENS:
            at_once //= 2
        config = kind(
            output_dir=str(self.folder),
            num_train_epochs=self.epochs,
            learning_rate=self.learning_rate,
            seed=self.seed,
            per_device_train_batch_size=at_once,
            gradient_accumulation_steps=step_rows // at_once,
            use_cpu=on_cpu,
            bf16=network.dtype == torch.bfloat16,
            activation_checkpointing=not on_cpu,
            router_aux_loss_coef=0.0,
            remove_unused_columns=False,
            dataloader_pin_memory=False,
            logging_steps=0.1,
            save_strategy="no",  # `_Watcher` saves by the clock
            save_total_limit=2,
            report_to="none",
            disable_tqdm=True,
            **own,
        )
        config._n_gpu = min(config.n_gpu, 1)  # TRL refuses to share one process among several
        return config

    def train(self, trainer: Any, problems_a_step: int) -> None:
        # It warns of every pad token that it aligns, and of settings that it has itself worked out.
        transformers_logging.set_verbosity(logging.ERROR)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Watcher(self.show, problems_a_step))
        trainer.train(resume_from_checkpoint=self._last_checkpoint())

    def _last_checkpoint(self) -> str | None:
        """A checkpoint's state is written last, so one without it was cut short."""
        while True:
            last = get_last_checkpoint(self.folder)  # type: ignore[no-untyped-call]
            if last is None:
                return None
            try:
                state = TrainerState.load_from_json(str(Path(last, TRAINER_STATE_NAME)))
            except (OSError, ValueError):
                shutil.rmtree(last)
            else:
                log.info("Resuming after step %d of %d.", state.global_step, state.max_steps)
                return str(last)


class _Watcher(TrainerCallback):
    def __init__(self, show: Callable[[JobProgress], None], problems_a_step: int) -> None:
        self._show = show
        self._problems_a_step = problems_a_step
        self._started = self._saved = time.monotonic()
        self._steps = 0  # of this process

    def on_step_end(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        now, size = time.monotonic(), self._problems_a_step
        self._steps += 1
        rate = self._steps * size / max(now - self._started, 1e-9)
        self._show(JobProgress.counting(state.global_step * size, state.max_steps * size, rate))
        if now - self._saved >= CHECKPOINT_EVERY and state.global_step < state.max_steps:
            control.should_save, self._saved = True, now

    def on_log(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        logs = rest["logs"]
        name = "reward" if "reward" in logs else "loss"  # GRPO's loss says nothing
        if name in logs:
            figure = float(logs[name])
            log.info("Step %d of %d: %s %.3f.", state.global_step, state.max_steps, name, figure)
