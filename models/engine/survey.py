"""What a model's attention is like, and whether the engine can stand in for it."""

from typing import Any

import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention import NO_WINDOW, Variant, engine_attention
from lm_eval_ext.models.engine.packing import Decoder
from lm_eval_ext.models.engine.pool import Layer

# Arguments of an attention call that the engine either honours or has no use for.
KNOWN = {"scaling", "sliding_window", "softcap", "dropout", "is_causal", "position_ids", "cache_position"}
KNOWN |= {"use_cache", "return_dict", "logits_to_keep"}


class Unsupported(Exception):
    """The engine could not give this model's exact results. The message says why."""


def attention_layers(decoder: Decoder, device: torch.device) -> list[Layer]:
    """Watch a forward pass. Shapes come from the tensors: a sharded model's config still counts all heads."""
    model = decoder.model
    config = model.config.get_text_config()
    _refuse_by_declaration(model, config)
    # transformers' sdpa leaves out the cap on scores, and `hf`'s results are the reference.
    caps = config._attn_implementation != "sdpa"
    layers = []

    def watch(query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        # Some models build the usual causal mask themselves. One for each head carries more than that.
        if (mask := options.pop("attention_mask")) is not None and (mask.ndim != 4 or mask.shape[1] > 1):
            raise Unsupported("its attention takes a mask of its own")
        unknown = sorted(
            name for name, it in options.items() if name not in KNOWN and it is not None and it is not False
        )
        if unknown or options.get("is_causal") is False:
            raise Unsupported(f"its attention takes {', '.join(unknown) or 'both directions'}")
        scale = options.get("scaling") or query.shape[-1] ** -0.5
        window = options.get("sliding_window") or NO_WINDOW
        variant = Variant(float(scale), window, options.get("softcap") if caps else None)
        layers.append(Layer(key.shape[1], key.shape[-1], value.shape[-1], value.dtype, variant))
        return value.new_zeros(1, query.shape[2], query.shape[1], value.shape[-1])

    positions = torch.arange(2, device=device)
    with engine_attention(decoder):
        decoder(positions, positions, positions, watch)
    if len(layers) < config.num_hidden_layers:
        raise Unsupported("not all of its layers use transformers' attention interface")
    return layers


def _refuse_by_declaration(model: torch.nn.Module, config: Any) -> None:
    if getattr(model.config, "is_encoder_decoder", False):
        raise Unsupported("it is an encoder-decoder model")
    if getattr(model, "_is_stateful", False):
        raise Unsupported("it has recurrent or state-space layers")
    if other := set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        raise Unsupported(f"it has layers of type {', '.join(sorted(other))}")
    if not getattr(config, "is_causal", True) or getattr(config, "use_bidirectional_attention", None) in (True, "all"):
        raise Unsupported("its attention takes both directions")
    if len(set((getattr(model, "hf_device_map", None) or {}).values())) > 1:
        raise Unsupported("its layers are spread over several devices")
    for adapter in getattr(model, "peft_config", {}).values():
        if adapter.is_prompt_learning or getattr(adapter, "alora_invocation_tokens", None):
            raise Unsupported("its adapter depends on where a prompt begins")


def reach(model: torch.nn.Module, layers: list[Layer]) -> float:
    """The longest sequence that the engine runs exactly. A short trial cannot show what changes beyond it."""
    config = model.config.get_text_config()
    limits = [float("inf")]
    window, kinds = getattr(config, "sliding_window", None), getattr(config, "layer_types", None)
    declared = [window if kind == "sliding_attention" else None for kind in kinds] if kinds else [window] * len(layers)
    for expected, layer in zip(declared, layers, strict=False):
        # Where they differ, the window lives in the mask alone, which the engine does not see.
        if len(sizes := {expected or NO_WINDOW, layer.variant.window}) > 1:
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
