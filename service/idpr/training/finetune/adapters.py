"""Load a model with a LoRA adapter to train, and merge the two for serving."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from idpr.errors import BadInput
from idpr.models.devices import best_device
from idpr.models.loading import load_network, without_bars
from idpr.training.finetune.prefix_tree import FULL_ATTENTION, SLIDING_ATTENTION, attention_kinds

RANK = 16


@dataclass(frozen=True, slots=True)
class BaseWeights:
    """The untuned model; every round of tuning goes on with one adapter for it."""

    name: str
    folder: Path


def load_trainable(base: BaseWeights, adapter: Path | None, seed: int) -> Any:
    """Go on with an adapter, or start one that changes nothing yet."""
    device = best_device()
    dtype = "bfloat16" if _is_fast_in_bfloat16(device) else "float32"
    network = load_network(AutoModelForCausalLM, base.folder, dtype, packed=False)
    only_attends = attention_kinds(network.config) <= {FULL_ATTENTION, SLIDING_ATTENTION}
    if not (only_attends and network.is_backend_compatible()):
        raise BadInput(
            f"{base.name} cannot be tuned, as not all its layers are full or sliding attention. "
            "Name another model with --fast-model."
        )
    if adapter:
        return PeftModel.from_pretrained(network, adapter, is_trainable=True).to(device)
    torch.manual_seed(seed)
    lora = LoraConfig(
        r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    return get_peft_model(network, lora).to(device)


def save_adapter(network: Any, base: BaseWeights, folder: Path) -> None:
    """Write it whole or not at all."""
    if not all(each.isfinite().all() for each in network.parameters() if each.requires_grad):
        raise BadInput("The tuning diverged: start again with a lower --learning-rate.")
    partial = folder.with_name(f"{folder.name}.partial")
    network.active_peft_config.base_model_name_or_path = base.name
    network.save_pretrained(partial, save_embedding_layers=False)
    (partial / "README.md").unlink(missing_ok=True)  # a blank model card
    partial.rename(folder)


def merge(base: BaseWeights, adapter: Path, out: Path) -> None:
    """Write a folder that any engine loads as it does the base model."""
    network = load_network(AutoModelForCausalLM, base.folder, "auto", packed=False)
    merged: Any = PeftModel.from_pretrained(network, adapter, torch_device="cpu").merge_and_unload()
    merged.config.use_cache = True
    with without_bars():
        merged.save_pretrained(out)
    AutoTokenizer.from_pretrained(base.folder).save_pretrained(out)


def _is_fast_in_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
