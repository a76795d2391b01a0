"""Scores requests with images through transformers' own `generate`, for models that the engine cannot run."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import LogitsProcessorList


def loglikelihood(lm: Any, inputs: Mapping[str, Any], continuation: Sequence[int]) -> tuple[float, bool]:
    """Returns a continuation's log-probability, and whether it is the greedy one.

    `generate` is forced to write it token by token, so that each architecture extends its own masks and positions.
    """
    remaining = iter(continuation)

    def force(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        forced = torch.full_like(scores, -torch.inf)
        forced[:, next(remaining)] = 0
        return forced

    if not continuation:
        return 0.0, True
    output = lm.model.generate(
        **inputs,
        max_new_tokens=len(continuation),
        do_sample=False,
        num_beams=1,
        eos_token_id=None,
        pad_token_id=lm.tokenizer.pad_token_id,
        logits_processor=LogitsProcessorList([force]),
        output_logits=True,
        return_dict_in_generate=True,
    )
    logprobs = torch.cat(output.logits).float().log_softmax(-1).cpu()
    wanted = torch.tensor(continuation)
    return logprobs.gather(1, wanted[:, None]).sum().item(), bool((logprobs.argmax(-1) == wanted).all())
