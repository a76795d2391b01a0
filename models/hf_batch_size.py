"""Chooses the size of `generate`'s batches for a model that the engine cannot run."""

from typing import Any

import torch

from lm_eval_ext.models.engine import memory

# The tokens in a batch, prompts and replies together. A card that runs out of memory gets fewer.
CPU_TOKENS, CARD_TOKENS = 1 << 13, 1 << 16
MAX_BATCH_SIZE = 64


def batch_size(device: torch.device, length: int) -> int:
    """Returns the size of a batch of requests with `length` tokens. It is a power of two, so like lengths share one."""
    fitting = (CARD_TOKENS if memory.is_card(device) else CPU_TOKENS) // length
    return min(1 << (max(fitting, 1).bit_length() - 1), MAX_BATCH_SIZE)


def ignores_padding(model: Any, tokens: list[int], pad_token_id: int, tolerance: float) -> bool:
    """Returns whether padding on the left leaves a prompt's logits as they are. Some recurrent layers read it."""

    def logits(rows: list[list[int]], masks: list[list[int]]) -> torch.Tensor:
        inputs, mask = (torch.tensor(it, device=model.device) for it in (rows, masks))
        settings = {"do_sample": False, "num_beams": 1, "max_new_tokens": 1, "pad_token_id": pad_token_id}
        output = model.generate(
            input_ids=inputs, attention_mask=mask, output_logits=True, return_dict_in_generate=True, **settings
        )
        first = output.logits[0][0].float()
        return first - first.mean()

    short, padding = tokens[:4], len(tokens[4:])
    alone = logits([short], [[1] * len(short)])
    padded = logits([[pad_token_id] * padding + short, tokens], [[0] * padding + [1] * len(short), [1] * len(tokens)])
    return bool((padded - alone).norm() <= tolerance * alone.norm())
