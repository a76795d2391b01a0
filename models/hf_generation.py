"""Generates on `hf`'s path: through transformers' own `generate`, one batch at a time."""

import time
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from lm_eval.models.utils import handle_stop_sequences, normalize_gen_kwargs
from transformers import LogitsProcessorList

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.engine.decoding.config import DecodingConfig
from lm_eval_ext.models.engine.decoding.grammar import GRAMMAR_KEYS
from lm_eval_ext.models.engine.decoding.sampler import SamplingParams, SeededLogitsProcessor
from lm_eval_ext.models.engine.decoding.stop_strings import StopStrings
from lm_eval_ext.models.generation_result import GenerationResult, reply_text

# lm-eval's arguments of one request: its context, its settings and perhaps its images.
Arguments = tuple[Any, ...]
# These settings are not passed to `generate` as they are.
OWN_SETTINGS = ("until", "max_gen_toks", "max_length", "seed")


class BatchQueue:
    """Holds the requests that wait for `hf`'s path, in groups that may share a batch. The last added leaves first."""

    def __init__(self) -> None:
        self._groups: OrderedDict[tuple[Hashable, int], deque[tuple[int, Arguments]]] = OrderedDict()
        self._last_key: tuple[Hashable, int] = (None, 0)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, index: int, arguments: Arguments, group: Hashable, batch_size: int) -> None:
        self._groups.setdefault((group, batch_size), deque()).appendleft((index, arguments))
        self._groups.move_to_end((group, batch_size), last=False)

    def put_back(self, batch: dict[int, Arguments]) -> None:
        """Takes back the last batch, which ran out of memory, and halves the batches of its group."""
        for index, arguments in reversed([*batch.items(), *self._groups.pop(self._last_key, ())]):
            self.add(index, arguments, self._last_key[0], len(batch) // 2)

    def pop_batch(self) -> dict[int, Arguments]:
        key, waiting = next(iter(self._groups.items()))
        self._last_key = key
        batch = dict(waiting.popleft() for _ in range(min(key[1], len(waiting))))
        if not waiting:
            del self._groups[key]
        return batch


def check_token_limit(max_new_tokens: int, max_length: int) -> None:
    if not 0 < max_new_tokens < max_length:
        raise InputError(f"max_gen_toks is {max_new_tokens}. It must be above 0 and below max_length, {max_length}.")


def sampling_params(lm: Any, settings: Mapping[str, Any]) -> SamplingParams | None:
    """Returns normalized settings for the engine's sampler, or None if only `generate` can sample with them."""
    known = {name: it for name, it in settings.items() if name not in (*OWN_SETTINGS, *GRAMMAR_KEYS)}
    config = DecodingConfig.resolve(lm.model, known)
    return None if config.unsupported or lm.backend != "causal" else config.params


def generate_from_text(lm: Any, batch: list[Arguments]) -> list[GenerationResult]:
    """Returns the results of `lm`, an `EngineLM`, for one batch. As in `hf`, a long context loses its beginning."""
    contexts, settings = [arguments[0] for arguments in batch], batch[0][1]
    options = normalize_gen_kwargs(dict(settings), lm.max_gen_toks)
    max_new_tokens, room = options["max_gen_toks"], lm.max_length
    if lm.backend == "causal":
        check_token_limit(max_new_tokens, lm.max_length)
        room -= max_new_tokens
    tokens, mask = lm.tok_batch_encode(contexts, left_truncate_len=room, truncation=lm.truncation)
    inputs = {"input_ids": tokens.to(lm.device), "attention_mask": mask.to(lm.device)}
    return generate(lm, inputs, batch, settings.get("max_length", tokens.shape[1] + max_new_tokens))


def generate(lm: Any, inputs: Mapping[str, Any], batch: list[Arguments], max_length: int) -> list[GenerationResult]:
    """Returns a result for each row of `inputs`. `max_length` is the greatest length of `generate`'s output."""
    options = dict(normalize_gen_kwargs(dict(batch[0][1]), lm.max_gen_toks))
    end = lm.tokenizer.decode(lm.eot_token_id, skip_special_tokens=False)
    stops = StopStrings(lm.tokenizer, handle_stop_sequences(options["until"], eos=end))
    seed = options.get("seed") if options["do_sample"] else None
    options = {name: it for name, it in options.items() if name not in OWN_SETTINGS}
    if seed is not None and (params := sampling_params(lm, options)):
        seeds = [arguments[1]["seed"] for arguments in batch]
        options["logits_processor"] = LogitsProcessorList([SeededLogitsProcessor(params, seeds)])
    rest = dict(inputs)
    context = rest.pop("input_ids")
    started_at = time.monotonic()
    with _seeded(seed, lm.device):
        output = lm._model_generate(context=context, max_length=max_length, stop=stops.strings, **rest, **options)

    has_grammar = any(options.get(key) is not None for key in GRAMMAR_KEYS)
    declared = options.get("eos_token_id", lm.model.generation_config.eos_token_id)
    eos_token_ids = (
        lm.vocabulary.eos_token_ids if has_grammar else declared if isinstance(declared, list) else [declared]
    )
    # An encoder-decoder model's output is the decoder's start token and the reply. `hf` decodes both.
    opening = [] if lm.backend == "causal" else output[0, :1].tolist()
    replies = output[:, len(opening) or context.shape[1] :].tolist()
    prompt_lengths = rest.get("attention_mask", torch.ones_like(context)).sum(1).tolist()
    results = []
    for row, prompt_length in zip(replies, prompt_lengths, strict=True):
        ends = (at for at, token in enumerate(row, 1) if token in eos_token_ids or stops.reached(row[:at]))
        tokens = row[: (length := next(ends, None))]
        cut_off = length is None and output.shape[1] >= max_length
        text = reply_text(lm, opening + tokens, stops.strings)
        results.append(GenerationResult(text, cut_off, prompt_length, 0, len(tokens), time.monotonic() - started_at))
    return results


@contextmanager
def _seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Seeds torch's generators for the block, and then puts back their state."""
    if seed is None:
        yield
        return
    with torch.random.fork_rng([] if device.type == "cpu" else [device.index or 0], device_type=device.type):
        torch.manual_seed(seed)
        yield
