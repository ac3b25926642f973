"""Have the model that is being tuned write drafts, with the confidences that a gate reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import DynamicCache

from idpr.records import Reply
from idpr.training.finetune.drafting import DraftCodec, DraftInProgress
from idpr.training.finetune.prefix_tree import PrefixTree, Tokens
from idpr.workers.embedded.prompts import EncodedPrompt
from idpr.workers.protocol import Request

UNCAPPED_TOKENS = 1024  # of a draft whose stage sets no limit


@dataclass(frozen=True, slots=True)
class Rollout:
    tokens: Tokens
    reply: Reply


@torch.no_grad()
def roll_out(
    network: Any, codec: DraftCodec, asked: Sequence[tuple[Request, EncodedPrompt]], sampled: bool
) -> list[Rollout]:
    """Write a draft for each request: greedily, or from the model's own distribution."""
    drafts = [DraftInProgress(codec, *each, UNCAPPED_TOKENS) for each in asked]
    confidences: list[list[tuple[float, float]]] = [[] for _ in drafts]
    tree = PrefixTree(network, DynamicCache())
    leaves = {row: tree.add(draft.prompt)[-1] for row, draft in enumerate(drafts)}
    was_training = network.training
    network.eval()  # activation checkpointing would turn the cache off
    while leaves:
        logprobs = tree.logits(list(leaves.values())).log_softmax(dim=-1)
        best = logprobs.topk(2)
        tokens = torch.multinomial(logprobs.exp(), 1) if sampled else best.indices[:, :1]
        margins = (best.values[:, 0] - best.values[:, 1]).tolist()
        chosen = logprobs.gather(1, tokens)[:, 0].tolist()
        drawn = zip(list(leaves), tokens[:, 0].tolist(), chosen, margins, strict=True)
        for row, token, logprob, margin in drawn:
            drafts[row].add(token)
            confidences[row].append((logprob, margin))
            if drafts[row].reply:
                del leaves[row]
            else:
                leaves[row] = tree.add([token], after=leaves[row])[0]
    network.train(was_training)
    return [_rollout(*each) for each in zip(drafts, confidences, strict=True)]


def _rollout(draft: DraftInProgress, confidences: list[tuple[float, float]]) -> Rollout:
    assert draft.reply
    logprobs, margins = zip(*confidences, strict=True)
    return Rollout(draft.tokens, replace(draft.reply, logprobs=logprobs, margins=margins))
