"""Runs requests with images through transformers' own `generate`, for models that the engine cannot run."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lm_eval.models.utils import handle_stop_sequences, normalize_gen_kwargs, postprocess_generated_text
from transformers import LogitsProcessorList


def generate(lm: Any, inputs: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """Returns the reply of `lm`, an `HFLM`, to the processor's `inputs`."""
    options = normalize_gen_kwargs(dict(settings), lm.max_gen_toks)
    eos = lm.tok_decode(lm.eot_token_id, skip_special_tokens=False)
    stop = handle_stop_sequences(options.pop("until", None), eos=eos)
    rest = dict(inputs)
    context = rest.pop("input_ids")
    # An encoder-decoder model's output is the decoder's start token and the reply.
    prompt_length = context.shape[1] if lm.backend == "causal" else 0
    length = (prompt_length or 1) + options.pop("max_gen_toks")
    options.pop("max_length", None)
    tokens = lm._model_generate(context=context, max_length=length, stop=stop, **rest, **options)[
        0, prompt_length:
    ].tolist()
    think_end = lm.think_end_token
    if isinstance(think_end, int):
        think_end = lm.tokenizer.decode([think_end])
    return postprocess_generated_text(lm.tok_decode(tokens), stop, think_end)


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
