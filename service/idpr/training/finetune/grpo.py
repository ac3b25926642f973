"""Refine a tuned model by GRPO, for right drafts and for what the gated system delivers."""

import logging
import random
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from idpr.errors import BadInput
from idpr.policy.model import Floats
from idpr.records import Reply
from idpr.training.finetune.drafting import DraftCodec
from idpr.training.finetune.lessons import LEAST_LESSONS, Lesson
from idpr.training.finetune.prefix_tree import Tokens, mean_unshared, reply_logprobs
from idpr.training.finetune.rewards import GatedSystem, answer_reward
from idpr.training.finetune.rollouts import Rollout, roll_out
from idpr.training.finetune.trainers import TrainingRun
from idpr.workers.embedded.prompts import EncodedPrompt

log = logging.getLogger(__name__)

PROBLEMS_A_STEP, SAMPLES = 4, 8
GATE_PROBLEMS = 256


def refine(
    network: Any, codec: DraftCodec, lessons: Sequence[Lesson], prices: Floats, run: TrainingRun
) -> None:
    # TRL's rows are these ids: it would render and tokenise a conversation in its own way.
    by_id = {lesson.example.problem.id: lesson for lesson in lessons}
    prompts = _prompts(by_id, codec)

    def drafts(ids: Sequence[str], sampled: bool) -> list[Rollout]:
        asked = [(by_id[each].request, prompts[each]) for each in ids]
        return roll_out(network, codec, asked, sampled)

    def rollouts(ids: list[str], trainer: Any) -> dict[str, Any]:
        written = drafts(ids, sampled=True)
        return {
            "prompt_ids": [prompts[each].tokens for each in ids],
            "completion_ids": [each.tokens for each in written],
            "logprobs": None,
            "replies": [each.reply for each in written],
        }

    def for_trl(reward: Callable[[Lesson, Reply], float]) -> Any:
        def rewards(prompts: list[str], replies: list[Reply], **rest: Any) -> list[float]:
            return [
                reward(by_id[each], reply) for each, reply in zip(prompts, replies, strict=True)
            ]

        rewards.__name__ = reward.__name__
        return rewards

    chosen = random.Random(run.seed).sample(list(prompts), min(len(prompts), GATE_PROBLEMS))
    log.info(
        "Fitting a gate to %d drafts, then refining on %d problems.", len(chosen), len(prompts)
    )
    greedy: list[tuple[Lesson, Reply]] = []
    for start in range(0, len(chosen), SAMPLES):
        ids = chosen[start : start + SAMPLES]
        for each, rollout in zip(ids, drafts(ids, sampled=False), strict=True):
            greedy.append((by_id[each], rollout.reply))
    system = GatedSystem(greedy, prices)

    own_prompt = mean_unshared([each.tokens for each in prompts.values()])
    own_tokens = own_prompt + sum(reply.tokens for _, reply in greedy) / len(greedy)
    # Scaled by a group's spread, a token's cost would weigh as much as a right answer.
    own = {"num_generations": SAMPLES, "scale_rewards": "none"}
    config = run.config(GRPOConfig, network, PROBLEMS_A_STEP * SAMPLES, own_tokens, **own)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You are using `rollout_func`")
        trainer = _DraftTrainer(
            network,
            reward_funcs=[for_trl(answer_reward), for_trl(system.reward)],
            args=config,
            train_dataset=Dataset.from_dict({"prompt": list(prompts)}),
            processing_class=codec.tokenizer,
            rollout_func=rollouts,
        )
    run.train(trainer, PROBLEMS_A_STEP)


def _prompts(lessons: dict[str, Lesson], codec: DraftCodec) -> dict[str, EncodedPrompt]:
    prompts = {}
    for name, lesson in lessons.items():
        with suppress(BadInput):
            prompts[name] = codec.prompt(lesson.request)
    if len(prompts) < LEAST_LESSONS:
        raise BadInput(
            f"Only {len(prompts)} problems are left to refine on: the others are longer than "
            f"{codec.context:,} tokens, or refused by the model's chat template."
        )
    return prompts


class _DraftTrainer(GRPOTrainer):
    """TRL's own would compute a prompt again for each of its samples."""

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Tensor, attention_mask: Tensor, kept: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor, None]:
        """The last `kept` columns hold the replies, and those before them the prompts."""
        is_token = attention_mask.bool()
        prompts = _unpadded(input_ids[:, :-kept], is_token[:, :-kept])
        tokens, written = input_ids[:, -kept:], is_token[:, -kept:]
        logprobs = reply_logprobs(model, prompts, _unpadded(tokens, written))
        chosen = logprobs.gather(1, tokens[written][:, None])[:, 0]
        entropies = torch.special.entr(logprobs.detach().exp()).sum(dim=1)
        padded = logprobs.new_zeros(written.shape)
        return (
            padded.masked_scatter(written, chosen),
            padded.masked_scatter(written, entropies),
            None,
        )


def _unpadded(rows: Tensor, is_token: Tensor) -> list[Tokens]:
    return [row[mask].tolist() for row, mask in zip(rows, is_token, strict=True)]
