"""Supervised tuning: teach the right answers in the draft stage's form of reply."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from datasets import Dataset
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from idpr.errors import BadInput, TooLong
from idpr.training.finetune.drafting import DraftCodec, DraftInProgress
from idpr.training.finetune.lessons import LEAST_LESSONS, Lesson
from idpr.training.finetune.prefix_tree import Tokens, mean_unshared, reply_logprobs
from idpr.training.finetune.trainers import TrainingRun
from idpr.training.finetune.wording import AnswerFrame, wordings

log = logging.getLogger(__name__)

PROBLEMS_A_STEP = 8


@dataclass(frozen=True, slots=True)
class Demonstration:
    prompt: Tokens
    reply: Tokens


def demonstrations(
    lessons: Sequence[Lesson], frames: Sequence[AnswerFrame], codec: DraftCodec
) -> list[Demonstration]:
    """Keep the right replies that the stage could write, and that the task would then read."""
    kept, left_out = [], Counter[str]()
    for lesson in lessons:
        if lesson.right_reply is None:
            continue
        try:
            found = _demonstration(lesson, frames, codec)
        except TooLong:
            left_out[f"are longer than {codec.context:,} tokens"] += 1
        except BadInput:
            left_out["are refused by the model's chat template"] += 1
        else:
            if found:
                kept.append(found)
            else:
                left_out["do not fit the draft stage's prefill, stops and max_tokens"] += 1
    lost = "".join(f"; {count:,} more {why}" for why, count in left_out.items())
    if len(kept) < LEAST_LESSONS:
        raise BadInput(
            f"The pool has too little to teach: {len(kept)} right replies among the problems that "
            f"are set aside for tuning{lost}. At least {LEAST_LESSONS} are needed, and some "
            "hundreds to gain anything."
        )
    log.info("Teaching %s right %s%s.", f"{len(kept):,}", _form(frames), lost)
    return kept


def teach(network: Any, codec: DraftCodec, taught: list[Demonstration], run: TrainingRun) -> None:
    own_tokens = mean_unshared([each.prompt + each.reply for each in taught])
    unprepared = {"skip_prepare_dataset": True}
    rows = [{"prompt": each.prompt, "reply": each.reply} for each in taught]
    trainer = _ReplyTrainer(
        network,
        run.config(SFTConfig, network, PROBLEMS_A_STEP, own_tokens, dataset_kwargs=unprepared),
        data_collator=_as_columns,
        train_dataset=Dataset.from_list(rows),
        processing_class=codec.tokenizer,
    )
    run.train(trainer, PROBLEMS_A_STEP)


def _as_columns(rows: list[dict[str, Tokens]]) -> dict[str, list[Tokens]]:
    """Make a batch with no padding."""
    return {name: [row[name] for row in rows] for name in ("prompt", "reply")}


def _form(frames: Sequence[AnswerFrame]) -> str:
    if any(frame.takes_calculation for frame in frames):
        return "answers, each with its calculation where one fits"
    return "bare answers" if frames else "whole replies, without their thoughts"


def _demonstration(
    lesson: Lesson, frames: Sequence[AnswerFrame], codec: DraftCodec
) -> Demonstration | None:
    prompt = codec.prompt(lesson.request)
    for text in wordings(lesson, frames):
        draft = DraftInProgress(codec, lesson.request, prompt, uncapped_tokens=codec.context)
        for token in codec.reply_tokens(lesson.request, prompt, text):
            draft.add(token)
            if draft.reply:
                break
        if draft.reply and lesson.is_well_formed(draft.reply) and lesson.is_right(draft.reply):
            return Demonstration(draft.prompt, draft.tokens)
    return None


class _ReplyTrainer(SFTTrainer):
    """TRL's own loss would compute every prompt whole, and on a CPU the logits of all of it."""

    loss_is_scaled_for_ga: Any = False

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        logprobs = reply_logprobs(model, inputs["prompt"], inputs["reply"])
        targets = torch.tensor([*chain.from_iterable(inputs["reply"])], device=logprobs.device)
        return torch.nn.functional.nll_loss(logprobs, targets)
