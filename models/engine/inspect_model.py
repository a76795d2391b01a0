"""Finds out how a model's layers attend, and whether the engine can reproduce that exactly."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from lm_eval_ext.models.engine.attention.interface import (
    NO_WINDOW,
    AttentionVariant,
    QueryTemperature,
    Reach,
    engine_attention,
)
from lm_eval_ext.models.engine.kv_cache import LayerSpec
from lm_eval_ext.models.engine.model_runner import ModelRunner

# The engine either honours these arguments of an attention call or has no use for them.
KNOWN_ARGUMENTS = {"scaling", "sliding_window", "softcap", "dropout", "is_causal", "position_ids", "cache_position"}
KNOWN_ARGUMENTS |= {"use_cache", "return_dict", "logits_to_keep", "s_aux", "module"}
LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention"}


class UnsupportedModel(Exception):
    """The engine could not give this model's exact results. The message says why."""


def attention_layers(runner: ModelRunner, device: torch.device) -> list[LayerSpec]:
    """Runs a forward pass and returns the shape of each attention call, or raises `UnsupportedModel`.

    The shapes come from the tensors, because a sharded model's config still counts all heads.
    """
    model = runner.model
    config = model.config.get_text_config()
    _check_config(model, config)
    # transformers' sdpa attention ignores the soft cap on scores, and the engine must match `hf`'s results.
    applies_softcap = config._attn_implementation != "sdpa"
    kinds = getattr(config, "layer_types", None) or []
    layers: list[LayerSpec] = []

    def record_layer(query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        # Some models build the usual causal mask themselves. A mask for each head holds more, such as a bias.
        if (mask := options.pop("attention_mask")) is not None and (mask.ndim != 4 or mask.shape[1] > 1):
            raise UnsupportedModel("its attention takes a mask of its own")
        unknown = sorted(
            name for name, it in options.items() if name not in KNOWN_ARGUMENTS and it is not None and it is not False
        )
        if unknown or options.get("is_causal") is False:
            raise UnsupportedModel(f"its attention takes {', '.join(unknown) or 'both directions'}")
        scale = options.get("scaling") or query.shape[-1] ** -0.5
        window = options.get("sliding_window") or NO_WINDOW
        is_chunked = kinds[len(layers) : len(layers) + 1] == ["chunked_attention"]
        reach = Reach(window, (is_chunked and config.attention_chunk_size) or NO_WINDOW)
        module, sinks = options["module"], options.get("s_aux")
        is_tuned = getattr(config, "attn_temperature_tuning", False) and not module.use_rope
        variant = AttentionVariant(
            float(scale),
            reach,
            options.get("softcap") if applies_softcap else None,
            None if sinks is None else sinks.detach(),
            QueryTemperature(module.floor_scale, module.attn_scale) if is_tuned else None,
        )
        layers.append(LayerSpec(key.shape[1], key.shape[-1], value.shape[-1], value.dtype, variant))
        return value.new_zeros(1, query.shape[2], query.shape[1], value.shape[-1])

    positions = torch.arange(2, device=device)
    with engine_attention(runner):
        runner(positions, positions, positions, record_layer)
    if len(layers) < config.num_hidden_layers:
        raise UnsupportedModel("not all of its layers use transformers' attention interface")
    return layers


class _LongPast(DynamicCache):
    """An empty cache that claims to hold `length` tokens."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self._claimed_length = length

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return self._claimed_length


def check_far_positions(runner: ModelRunner, device: torch.device, max_length: float) -> None:
    """Raises `UnsupportedModel` if the model takes a token's position from anything but `position_ids`.

    It runs two tokens at the far end of the context: once as the engine does, and once behind a cache that claims that
    many tokens, as `generate` would. No short prompt shows a difference between the two, as it may begin at any length.
    """
    last = int(min(max_length, getattr(runner.model.config.get_text_config(), "max_position_embeddings", None) or 2))
    rows = torch.arange(2, device=device)

    def attention_inputs(**arguments: Any) -> Tensor:
        seen = []

        def record(query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
            seen.extend([query.flatten(), key.flatten()])
            return value.new_ones(1, query.shape[2], query.shape[1], value.shape[-1])

        with engine_attention(runner):
            runner(rows + 1, rows + (last - 2), rows, record, **arguments)
        return torch.cat(seen).float()

    name = "cache" if "cache" in runner.parameters else "past_key_values"
    packed = cached = attention_inputs()
    with suppress(AttributeError, IndexError, TypeError, ValueError):  # The model needs a cache class of its own.
        cached = attention_inputs(**{name: _LongPast(last - 2)})
    if ((packed - cached).abs() > 0.01 * cached.abs() + 1e-3).any():
        raise UnsupportedModel("it takes a token's position from its place in the batch")


def _check_config(model: torch.nn.Module, config: Any) -> None:
    """Raises `UnsupportedModel` for what the model's config and adapters already rule out."""
    if getattr(model.config, "is_encoder_decoder", False):
        raise UnsupportedModel("it is an encoder-decoder model")
    if getattr(model, "_is_stateful", False):
        raise UnsupportedModel("it has recurrent or state-space layers")
    if other := set(getattr(config, "layer_types", None) or ()) - LAYER_TYPES:
        raise UnsupportedModel(f"it has layers of type {', '.join(sorted(other))}")
    if not getattr(config, "is_causal", True) or getattr(config, "use_bidirectional_attention", None) in (True, "all"):
        raise UnsupportedModel("its attention takes both directions")
    if len(set((getattr(model, "hf_device_map", None) or {}).values())) > 1:
        raise UnsupportedModel("its layers are spread over several devices")
    for adapter in getattr(model, "peft_config", {}).values():
        if adapter.is_prompt_learning or getattr(adapter, "alora_invocation_tokens", None):
            raise UnsupportedModel("its adapter depends on where a prompt begins")


def max_exact_length(model: torch.nn.Module, layers: list[LayerSpec]) -> float:
    """Returns the length of the longest sequence that the engine runs exactly.

    It is read from the config, because the short self-check cannot show what changes in long sequences.
    """
    config = model.config.get_text_config()
    limits = [float("inf")]
    window, kinds = getattr(config, "sliding_window", None), getattr(config, "layer_types", None)
    declared = [window if kind == "sliding_attention" else None for kind in kinds] if kinds else [window] * len(layers)
    for expected, layer in zip(declared, layers, strict=False):
        # If the config and the attention call disagree, the window exists only in the mask, which the engine ignores.
        if len(sizes := {expected or NO_WINDOW, layer.variant.reach.window}) > 1:
            limits += sizes
    # These rotary embeddings change with the longest position in the batch, or with the place in the row.
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    for part in [rope, *(it for it in rope.values() if isinstance(it, dict))]:
        kind = part.get("rope_type") or part.get("type") or ""
        if kind == "longrope" or part.get("llama_4_scaling_beta"):
            original = "original_max_position_embeddings"
            limits.append(part.get(original) or getattr(config, original, config.max_position_embeddings))
        elif "dynamic" in kind:
            limits.append(config.max_position_embeddings)
    return min(limits)
