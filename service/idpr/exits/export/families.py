"""Each family's embeddings and blocks, written from the weights of its transformers model."""

from collections.abc import Sequence
from typing import Any

import torch

from idpr.errors import BadInput
from idpr.exits.backbone import Backbone
from idpr.exits.export.graph import Value
from idpr.exits.export.layers import Layers

# The modules of an encoder's block, in the order of `_encoder_block`.
ENCODER_PARTS = {
    "bert": (
        *("attention.self.query", "attention.self.key", "attention.self.value"),
        *("attention.output.dense", "attention.output.LayerNorm"),
        *("intermediate.dense", "output.dense", "output.LayerNorm"),
    ),
    "distilbert": (
        *("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        *("attention.out_lin", "sa_layer_norm"),
        *("ffn.lin1", "ffn.lin2", "output_layer_norm"),
    ),
}
DECODERS = ("llama", "mistral", "qwen2", "qwen3")


def check_exportable(backbone: Backbone) -> None:
    family = backbone.network.config.model_type
    if not backbone.packs or family not in (*ENCODER_PARTS, *DECODERS):
        raise BadInput(
            f"{backbone.name} cannot be exported: fit on a --model that runs packed, which is a "
            "BERT, DistilBERT, Llama, Mistral, Qwen2 or Qwen3."
        )


def embeddings(layers: Layers, backbone: Backbone, tokens: Value) -> Value:
    graph, network = layers.graph, backbone.network
    hidden = layers.embed(tokens, network.get_input_embeddings())
    if network.config.model_type in DECODERS:
        return hidden
    offsets = network.embeddings.position_embeddings.weight[: backbone.tokenizer.limit]
    if network.config.model_type == "bert":
        offsets = offsets + network.embeddings.token_type_embeddings.weight[0]
    placed = graph("Add", hidden, graph("Gather", offsets, layers.positions()))
    return layers.layer_norm(placed, network.embeddings.LayerNorm)


def blocks(layers: Layers, backbone: Backbone, hidden: Value, numbers: range) -> Value:
    """Write these blocks, and after the model's last block its final norm."""
    if not numbers:
        return hidden
    network = backbone.network
    if network.config.model_type not in DECODERS:
        for number in numbers:
            hidden = _encoder_block(layers, network.config, backbone.blocks[number], hidden)
        return hidden
    angles = _rotary_angles(layers, backbone)
    for number in numbers:
        hidden = _decoder_block(layers, network.config, backbone.blocks[number], hidden, angles)
    return layers.rms_norm(hidden, network.norm) if numbers.stop == backbone.depth else hidden


def _encoder_block(layers: Layers, config: Any, block: Any, hidden: Value) -> Value:
    graph, heads = layers.graph, config.num_attention_heads
    parts = map(block.get_submodule, ENCODER_PARTS[config.model_type])
    query, key, value, output, attention_norm, up, down, output_norm = parts
    projected = layers.linears(hidden, query, key, value, padded=True)
    mixed = layers.attend(projected, heads, heads, causal=False)
    hidden = layers.layer_norm(graph("Add", layers.linear(mixed, output), hidden), attention_norm)
    activation = config.hidden_act if config.model_type == "bert" else config.activation
    wide = layers.activation(layers.linear(hidden, up), activation)
    return layers.layer_norm(graph("Add", layers.linear(wide, down), hidden), output_norm)


def _decoder_block(
    layers: Layers, config: Any, block: Any, hidden: Value, angles: Sequence[Value]
) -> Value:
    graph, attention, mlp = layers.graph, block.self_attn, block.mlp
    channels, (cosines, sines) = attention.head_dim, angles

    def rotated(part: Value, norm_name: str) -> Value:
        part = graph("Reshape", part, [0, -1, channels])
        if config.model_type == "qwen3":
            part = layers.rms_norm(part, attention.get_submodule(norm_name))
        first, second = graph.split(part, [channels // 2] * 2)
        swapped = graph("Concat", graph("Neg", second), first, axis=-1)
        turned = graph("Add", graph("Mul", part, cosines), graph("Mul", swapped, sines))
        return layers.pad(graph("Flatten", turned))

    normed = layers.rms_norm(hidden, block.input_layernorm)
    query, key, value = layers.linears(normed, attention.q_proj, attention.k_proj, attention.v_proj)
    projected = rotated(query, "q_norm"), rotated(key, "k_norm"), layers.pad(value)
    heads, key_heads = config.num_attention_heads, config.num_key_value_heads
    mixed = layers.attend(projected, heads, key_heads, causal=True)
    hidden = graph("Add", hidden, layers.linear(mixed, attention.o_proj))
    normed = layers.rms_norm(hidden, block.post_attention_layernorm)
    gate, up = layers.linears(normed, mlp.gate_proj, mlp.up_proj)
    wide = graph("Mul", layers.activation(gate, config.hidden_act), up)
    return graph("Add", hidden, layers.linear(wide, mlp.down_proj))


def _rotary_angles(layers: Layers, backbone: Backbone) -> list[Value]:
    """Each token's cosines and sines as [token, 1, channel], from the model's own tables."""
    positions = torch.arange(backbone.tokenizer.limit, device=backbone.device)[None]
    tables = backbone.network.rotary_emb(positions.float(), positions)
    own = layers.positions()
    return [layers.graph("Gather", table[0, :, None], own) for table in tables]
