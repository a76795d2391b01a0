"""Masked attention through torch's `scaled_dot_product_attention`."""

import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention.interface import AttentionVariant


def additive_mask(rows: Tensor, positions: Tensor, table: Tensor, window: int, dtype: torch.dtype) -> Tensor:
    """Returns the mask to add to attention scores, `[tiles, rows, length]`.

    `rows` and `positions` are `[tiles, rows]`, and `table` comes from `prefix_tree.key_table`.
    """
    _, key_positions, low, high = table[:, :, None].unbind()
    rows, positions = rows[..., None], positions[..., None]
    hidden = (rows < low) | (rows >= high) | (key_positions > positions) | (key_positions <= positions - window)
    return hidden.to(dtype) * torch.finfo(dtype).min


def masked_attention(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, variant: AttentionVariant) -> Tensor:
    """Returns the attention output for `query`. Both are `[tiles, rows, heads, width]`.

    Keys and values are `[tiles, key heads, length, width]`. Query heads that share a key head are treated as more rows,
    so that keys and values are never repeated.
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
