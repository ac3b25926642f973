"""Run many sequences as one row with no padding, in which a common start is computed once.

A stage's prompt is often most of every sequence, and samples of one problem share all of theirs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

Tokens = list[int]

FULL_ATTENTION, SLIDING_ATTENTION = "full_attention", "sliding_attention"


class PrefixTree:
    """A node is a place in the row; it attends to itself and its ancestors alone."""

    def __init__(self, network: Any, cache: Any = None) -> None:
        self._network = network
        self._cache = cache  # with one, the tree may grow after it has run
        self._tokens: Tokens = []
        self._positions: list[int] = []
        self._ancestors: list[int] = []  # of each node and with it, as bits
        self._waiting: dict[tuple[int | None, int], int] = {}  # nodes to run, by parent and token

    def add(self, tokens: Sequence[int], after: int | None = None) -> list[int]:
        """Give the tokens' nodes, from the root or `after` a node."""
        nodes = []
        for token in tokens:
            node = self._waiting.setdefault((after, token), len(self._tokens))
            if node == len(self._tokens):
                self._append(token, after)
            nodes.append(node)
            after = node
        return nodes

    def logits(self, nodes: Sequence[int]) -> Tensor:
        """Run the nodes that wait, and give the next token's logits at some of them."""
        start, device = len(self._tokens) - len(self._waiting), self._network.device
        self._waiting = {}
        positions = torch.tensor(self._positions, device=device)
        rows, repeats = torch.tensor(nodes, device=device).unique(return_inverse=True)
        output = self._network(
            input_ids=torch.tensor([self._tokens[start:]], device=device),
            position_ids=positions[None, start:],
            attention_mask=self._masks(start, positions),
            cache=self._cache,
            use_cache=self._cache is not None,
            logits_to_keep=rows - start,
        )
        logits: Tensor = output.logits[0].float()[repeats]
        return logits

    def _append(self, token: int, parent: int | None) -> None:
        itself = 1 << len(self._tokens)
        self._tokens.append(token)
        if parent is None:
            self._positions.append(0)
            self._ancestors.append(itself)
        else:
            self._positions.append(self._positions[parent] + 1)
            self._ancestors.append(self._ancestors[parent] | itself)

    def _visible(self, start: int) -> Tensor:
        """Say which nodes each node from `start` on may attend to."""
        width = len(self._tokens)
        packed = b"".join(
            bits.to_bytes(width // 8 + 1, "little") for bits in self._ancestors[start:]
        )
        rows = np.frombuffer(packed, np.uint8).reshape(width - start, -1)
        unpacked = np.unpackbits(rows, axis=1, count=width, bitorder="little")
        return torch.from_numpy(unpacked).to(self._network.device, torch.bool)

    def _masks(self, start: int, positions: Tensor) -> Tensor | dict[str, Tensor]:
        """A model with two kinds of layer takes a mask for each kind, and any other takes one."""
        config, visible = self._network.config, self._visible(start)
        masks = {}
        for kind in attention_kinds(config):
            seen = visible
            if kind == SLIDING_ATTENTION:
                seen = visible & (positions[start:, None] - positions < config.sliding_window)
            mask = torch.zeros_like(seen, dtype=self._network.dtype)
            masks[kind] = mask.masked_fill_(~seen, torch.finfo(mask.dtype).min)[None, None]
        return masks if len(masks) > 1 else masks.popitem()[1]


def attention_kinds(config: Any) -> set[str]:
    kinds = getattr(config, "layer_types", None)
    if kinds:
        return set(kinds)
    return {SLIDING_ATTENTION if getattr(config, "sliding_window", None) else FULL_ATTENTION}


def mean_unshared(sequences: Sequence[Tokens]) -> float:
    """Give the mean length of sequences after the start that they all share."""
    shared = 0
    for column in zip(*sequences, strict=False):
        if len(set(column)) > 1:
            break
        shared += 1
    return sum(map(len, sequences)) / len(sequences) - shared


def reply_logprobs(network: Any, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> Tensor:
    """Give the distribution from which each token of each reply is drawn, a row a token."""
    tree, nodes = PrefixTree(network), []
    for prompt, reply in zip(prompts, replies, strict=True):
        nodes += tree.add([*prompt, *reply[:-1]])[len(prompt) - 1 :]
    return tree.logits(nodes).log_softmax(dim=-1)
