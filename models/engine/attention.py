"""The attention function that transformers calls in place of its own, and the arithmetic behind it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from lm_eval_ext.models.engine.packing import Decoder

NAME = "lm_eval_ext"
NO_WINDOW = 1 << 30


@dataclass(frozen=True)
class Variant:
    """How one layer attends."""

    scale: float
    window: int
    softcap: float | None


def dispatch(
    module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    return module.config._engine_decoder.step(query, key, value, options | {"attention_mask": attention_mask}), None


AttentionInterface.register(NAME, dispatch)


@contextmanager
def engine_attention(decoder: Decoder) -> Iterator[None]:
    """Switch the text decoder, and no vision tower, to the function above. Modules may hold copies of its config.

    The config also leads to the current step, as not every model passes keyword arguments down to its attention.
    """
    model = decoder.model
    text = type(model.config.get_text_config())
    found = (vars(module).get("config") for module in model.modules())
    before = {id(config): (config, config._attn_implementation) for config in found if isinstance(config, text)}
    try:
        for config, _ in before.values():
            vars(config).update(_attn_implementation_internal=NAME, _engine_decoder=decoder)
        yield
    finally:
        for config, name in before.values():
            config._attn_implementation_internal = name
            vars(config).pop("_engine_decoder", None)


def mask(rows: Tensor, positions: Tensor, table: Tensor, window: int, dtype: torch.dtype) -> Tensor:
    """To add to scores, `[tiles, rows, length]`. `rows` and `positions` are `[tiles, rows]`; `table` is from `tree`."""
    _, places, low, high = table[:, :, None].unbind()
    rows, positions = rows[..., None], positions[..., None]
    hidden = (rows < low) | (rows >= high) | (places > positions) | (places <= positions - window)
    return hidden.to(dtype) * torch.finfo(dtype).min


def masked(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, variant: Variant) -> Tensor:
    """`query` and the result are `[tiles, rows, heads, width]`, keys and values `[tiles, key heads, length, width]`.

    Grouped heads count as more rows, so that keys and values are never repeated.
    """
    tiles, rows, heads, width = query.shape
    group = heads // keys.shape[1]
    query = query.transpose(1, 2).reshape(tiles, -1, group * rows, width)
    mask = mask[:, None].to(query.dtype).repeat(1, 1, group, 1)
    if variant.softcap is None:
        output = torch.nn.functional.scaled_dot_product_attention(query, keys, values, mask, scale=variant.scale)
    else:
        scores = (query * (variant.scale / variant.softcap) @ keys.mT).tanh_() * variant.softcap + mask
        output = scores.softmax(-1) @ values
    return output.reshape(tiles, heads, rows, -1).transpose(1, 2).contiguous()
