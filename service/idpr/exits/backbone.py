"""A frozen transformers model whose forward pass can be watched, thinned and cut short."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel

from idpr.errors import BadInput
from idpr.exits.records import TOKEN_LIMIT, Precision, Tokens
from idpr.exits.tokenizer import Tokenizer
from idpr.models import int8
from idpr.models.devices import best_device
from idpr.models.loading import load_network, model_folder
from idpr.models.packing import Packing

# Families in which only attention mixes tokens, and positions count from zero. Others are run
# through their own attention and masks, where no sequence can leave before the rest.
PACKED_FAMILIES = frozenset({"bert", "distilbert", "llama", "mistral", "qwen2", "qwen3"})

# Given the blocks run so far and the tokens' states, says which sequences go on.
Visitor = Callable[[int, Tensor, Packing], Sequence[bool]]


class _Finished(Exception):
    """Leaves the model's own loop over its blocks."""


@dataclass(slots=True)
class _Pass:
    checkpoints: Collection[int]
    visit: Visitor
    packing: Packing
    filled: Tensor | None  # in a padded batch, the positions that hold a token
    kept: Tensor | None = None  # in a packed one, the first block's tokens that are still here


class Backbone:
    """A decoder or an encoder; `precision` None takes the fastest that this machine has."""

    def __init__(self, name: str, precision: Precision | None = None) -> None:
        with model_folder(name) as folder:
            config = AutoConfig.from_pretrained(folder)
            window = getattr(config, "sliding_window", None) or TOKEN_LIMIT
            self.packs = config.model_type in PACKED_FAMILIES and window >= TOKEN_LIMIT
            network = load_network(AutoModel, folder, "float32", packed=self.packs)
            positions = getattr(config, "max_position_embeddings", None)
            # RoBERTa and its kin count positions from 2.
            usable = positions and positions - (0 if self.packs else 2)
            self.tokenizer = Tokenizer.of_model(folder, usable)
        self.name = name
        self.network: Any = network.get_encoder() if config.is_encoder_decoder else network
        self.blocks = _blocks(self.network, name)
        self.precision: Precision = precision or self._fastest()
        self.device = torch.device("cpu") if self.precision == "int8" else best_device()
        if self.precision == "int8":
            if not (self.packs and int8.available()):
                raise BadInput(f"{name} cannot run in int8 on this machine: use float32.")
            int8.quantise(self.blocks)
        self.network.to(self.device)
        for done, block in enumerate(self.blocks):
            block.register_forward_pre_hook(partial(self._before_block, done), with_kwargs=True)
        self._lock = threading.Lock()
        self._pass: _Pass

    @property
    def depth(self) -> int:
        return len(self.blocks)

    def run(
        self, sequences: Sequence[Tokens], checkpoints: Collection[int], visit: Visitor
    ) -> None:
        """Run blocks until `visit`, called at each checkpoint, lets no sequence go on.

        Checkpoint 0 is the embeddings, and the last one follows the model's final norm. Unless
        the backbone `packs`, all the sequences must leave together.
        """
        packing = Packing([len(tokens) for tokens in sequences])
        inputs = self._packed(sequences, packing) if self.packs else self._padded(sequences)
        with self._lock, torch.inference_mode(), suppress(_Finished):
            self._pass = _Pass(checkpoints, visit, packing, inputs.get("attention_mask"))
            self._visit(self.depth, self.network(**inputs).last_hidden_state)

    def _fastest(self) -> Precision:
        on_cpu = best_device().type == "cpu"
        return "int8" if on_cpu and self.packs and int8.available() else "float32"

    def _packed(self, sequences: Sequence[Tokens], packing: Packing) -> dict[str, Any]:
        tokens = [token for sequence in sequences for token in sequence]
        positions = [position for sequence in sequences for position in range(len(sequence))]
        both = torch.tensor([tokens, positions], device=self.device)
        return {"input_ids": both[:1], "position_ids": both[1:], "batch": packing}

    def _padded(self, sequences: Sequence[Tokens]) -> dict[str, Any]:
        rows = [torch.tensor(tokens, device=self.device) for tokens in sequences]
        return {
            "input_ids": pad_sequence(rows, batch_first=True),
            "attention_mask": pad_sequence([torch.ones_like(r) for r in rows], batch_first=True),
        }

    def _before_block(
        self, done: int, block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        state = self._pass
        if done in state.checkpoints:
            going_on = self._visit(done, args[0] if args else kwargs["hidden_states"])
            if not any(going_on):
                raise _Finished
            if not all(going_on):
                tokens = state.packing.keep(going_on).to(self.device)
                state.kept = tokens if state.kept is None else state.kept[tokens]
                args = (args[0][:, tokens], *args[1:])
        # The model hands every block the rotary angles of the whole batch.
        angles = kwargs.get("position_embeddings")
        if state.kept is not None and angles:
            kwargs["position_embeddings"] = tuple(part[:, state.kept] for part in angles)
        return args, kwargs

    def _visit(self, done: int, hidden: Tensor) -> Sequence[bool]:
        state = self._pass
        tokens = hidden[0] if state.filled is None else hidden[state.filled.bool()]
        return state.visit(done, tokens, state.packing)


def _blocks(network: Any, name: str) -> nn.ModuleList:
    count = getattr(network.config, "num_hidden_layers", None)
    for module in network.modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise BadInput(f"{name} has no list of blocks to exit from: choose another model.")
