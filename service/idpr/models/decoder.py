"""A language model in the precision that is fast on this hardware, with its paged cache."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from idpr.errors import WorkerError
from idpr.models import int8
from idpr.models.cache import PAGE, PagedCache, pages_for
from idpr.models.devices import best_device
from idpr.models.int8_files import Int8Files
from idpr.models.loading import load_network, model_folder
from idpr.models.paged import PagedStep, Span
from idpr.profiles import Precision

log = logging.getLogger(__name__)

CACHE_BYTES = 6 << 30
MOST_SEQUENCES = 256  # a small model needs no more cache than so many full contexts
EXACT = 1024  # positions; in int8 these are computed alike however a prompt is cut


class Decoder:
    """Weights, tokenizer and cache, and one forward pass over a packed batch."""

    def __init__(self, name: str, precision: Precision = "auto") -> None:
        self.device = best_device()
        self.precision = _fastest(self.device) if precision == "auto" else precision
        self.quantised = self.precision == "int8"
        if self.quantised and (self.device.type != "cpu" or not int8.available()):
            raise WorkerError('int8 needs an x86 CPU with AVX2: set precision = "auto".')
        with model_folder(name) as folder:
            log.info("Loading %s as %s on the %s.", name, self.precision, self.device.type.upper())
            self.folder: Path = folder
            self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            dtype = "auto" if self.quantised else self.precision
            self._network = load_network(AutoModelForCausalLM, folder, dtype, packed=True)
            if self.quantised:
                int8.quantise(self._network, files=Int8Files.of(folder))
            self._config = self._network.to(self.device).config
            self.cache = self._new_cache()
        # One page stays spare, for a prompt that starts from a part of another's page.
        self.context: int = min(self._config.max_position_embeddings, (self.cache.free - 1) * PAGE)
        self.vocabulary: int = self._config.vocab_size
        self.generation_config: Any = self._network.generation_config
        self.ends = end_tokens(self.tokenizer, self.generation_config)

    @torch.inference_mode()
    def logits(self, tokens: list[int], spans: list[Span], rows: list[int]) -> Tensor:
        """Run the spans' tokens, and return the next token's logits at each of `rows`."""
        heads = self._config.num_attention_heads
        step = PagedStep(self.cache, spans, heads, EXACT if self.quantised else 0)
        output = self._network(
            input_ids=torch.tensor([tokens], device=self.device),
            position_ids=step.positions[None],
            logits_to_keep=torch.tensor(rows or [0], device=self.device),
            batch=step,
        )
        logits: Tensor = output.logits[0, : len(rows)].float()
        return logits

    def works(self) -> bool:
        """Say whether one token runs; the cache must have a free page."""
        page = self.cache.allocate()
        try:
            return bool(self.logits([0], [Span([page], 0, 1)], [0]).isfinite().all())
        except Exception:
            return False
        finally:
            self.cache.release([page])

    def _new_cache(self) -> PagedCache:
        config = self._config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        channels = (
            getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        )
        shape = (config.num_hidden_layers, heads, channels)
        dtype = torch.float16 if self.quantised else self._network.dtype
        size = CACHE_BYTES
        if self.device.type == "cuda":
            size = min(size, torch.cuda.mem_get_info(self.device)[0] // 2)
        page_bytes = PagedCache(1, shape, dtype, self.device).page_bytes
        pages = min(size // page_bytes, MOST_SEQUENCES * pages_for(config.max_position_embeddings))
        return PagedCache(pages, shape, dtype, self.device)


def end_tokens(tokenizer: Any, generation_config: Any) -> set[int]:
    ends = generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
    return {token for token in ends if token is not None}


def _fastest(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    if device.type == "mps":
        return "float16"
    return "int8" if int8.available() else "float32"
