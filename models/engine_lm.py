"""Extends lm-eval's `hf` model, so that requests go through the engine wherever that gives the same results.

The other requests take "`hf`'s path": the inherited methods of `HfPathLM`.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from lm_eval_ext import __version__
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models import fingerprint, hf_generation
from lm_eval_ext.models.engine import cuda, memory, self_check
from lm_eval_ext.models.engine.acceleration import Acceleration
from lm_eval_ext.models.engine.core import Engine, Stats
from lm_eval_ext.models.engine.decoding.generation import GenerationSequence, choose_next_tokens
from lm_eval_ext.models.engine.decoding.request_builder import RequestBuilder
from lm_eval_ext.models.engine.inspect_model import UnsupportedModel
from lm_eval_ext.models.engine.progress import ProgressBar, reuse_summary
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.scoring import ScoringSequence, accumulate_logprobs, scoring_sequences
from lm_eval_ext.models.eval_mode import in_eval_mode
from lm_eval_ext.models.generation_result import GenerationResult
from lm_eval_ext.models.hf_generation import Arguments
from lm_eval_ext.models.hf_path import HfPathLM, Score
from lm_eval_ext.models.loading.tokenizer import follow_tokenizer_file

LAYOUTS = ("exact", "static")


class EngineLM(HfPathLM):
    """An `HFLM` whose engine starts at the first request.

    Until then, a subclass may shard, quantize and move the model.
    """

    # The relative error in logits that the self-check accepts. By default it follows the weights' dtype.
    self_check_tolerance: float | None = None

    def __init__(
        self, *args: Any, engine: bool = True, layout: str | None = None, cache_tokens: int | None = None, **kwargs: Any
    ) -> None:
        if not isinstance(engine, bool):
            raise InputError(f"engine must be true or false, not {engine!r}.")
        if layout not in (None, *LAYOUTS):
            raise InputError(f"layout must be {' or '.join(LAYOUTS)}, not {layout!r}.")
        if cache_tokens is not None and (type(cache_tokens) is not int or cache_tokens < 1):
            raise InputError(f"cache_tokens must be a positive whole number, not {cache_tokens!r}.")
        self.use_engine, self._layout, self._cache_tokens = engine, layout, cache_tokens
        self._engine: Engine | None = None
        self._change_stamp: list[Any] = []
        self.stats = Stats()
        super().__init__(*args, **kwargs)

    # Subclasses extend the following methods.

    @property
    def layout(self) -> str:
        return self._layout or ("static" if self.device.type in ("hpu", "cuda") else "exact")

    def acceleration(self) -> Acceleration:
        """Returns the ways in which the device speeds the static layout up."""
        return cuda.acceleration() if self.device.type == "cuda" else Acceleration()

    def fingerprint(self) -> dict[str, Any]:
        """Returns all that a reply depends on besides its request. `--use_cache` has a table for each fingerprint."""
        return {
            "version": __version__,
            "weights": fingerprint.weights_digest(self.model),
            "config": fingerprint.config_digest(self.model.config),
            "generation": fingerprint.config_digest(getattr(self.model, "generation_config", None)),
            "tokenizer": self._tokenizer_digest,
            "route": [self.device.type, self.use_engine and self.layout, self.model.config._attn_implementation],
            "precision": [self.mixed_precision_dtype, self.softmax_dtype],
            "text": [self.max_length, self.truncation, self.add_bos_token, self.prefix_token_id, self.think_end_token],
        }

    def describe(self) -> dict[str, Any]:
        """Returns the model's settings, as the results file records them."""
        return {
            "device": self.device.type,
            "dtype": str(self.model.dtype).removeprefix("torch."),
            "tokenizer": {"class": type(self.tokenizer).__name__, "digest": self._tokenizer_digest},
            "engine": self.use_engine,
            "layout": self.layout if self.use_engine else None,
        }

    def release(self) -> None:
        """Drops the engine and frees its memory. The next request starts a new engine."""
        self._engine = None

    def encode_prompt(self, arguments: Arguments) -> TokenPrompt | None:
        """Returns a generation request's prompt, or None if the engine cannot run it."""
        return TokenPrompt(self.tok_batch_encode([arguments[0]], truncation=self.truncation)[0][0].numpy())

    def encode_pair(self, request: Instance) -> tuple[TokenPrompt, list[int]]:
        """Returns the context and the continuation's tokens of a log-likelihood request."""
        context, continuation = request.args[:2]
        if context:
            # This does what `HFLM._encode_pair` does, but encodes a context once for all its choices.
            head = self._encode_context(context.rstrip())
            return TokenPrompt(head), self.tok_encode(context + continuation)[len(head) :]
        tokens = self.tok_encode(continuation, add_special_tokens=False)
        return TokenPrompt([self.prefix_token_id]), tokens[1:] if tokens[:1] == [self.prefix_token_id] else tokens

    # lm-eval calls the following methods.

    def _create_tokenizer(self, pretrained: Any, tokenizer: Any, **options: Any) -> None:
        super()._create_tokenizer(pretrained, tokenizer, **options)
        if not tokenizer and not options.get("gguf_file"):
            name = pretrained if isinstance(pretrained, str) else self.model.name_or_path
            follow_tokenizer_file(self.tokenizer, name, options.get("revision"), options.get("subfolder"))

    def set_cache_hook(self, cache_hook: Any) -> None:
        if cache_hook.dbdict is not None:
            fingerprint.open_table(cache_hook.dbdict, self.fingerprint(), self.tensor_ranks)
        super().set_cache_hook(cache_hook)

    @in_eval_mode
    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Score]:
        # With thinking enabled, `hf` refuses log-likelihood requests, and raises its own error.
        if self.enable_thinking or not (engine := self.ensure_engine()):
            return self._hf_loglikelihood(requests)
        scores: dict[int, Score] = {}

        def record(index: int, score: Score) -> None:
            scores[index] = score
            self.cache_hook.add_partial("loglikelihood", requests[index].args, score)

        remaining = self._score(engine, map(self.encode_pair, requests), record, disable_tqdm)
        if remaining:
            scores.update(zip(remaining, self._hf_loglikelihood([requests[index] for index in remaining]), strict=True))
        return [scores[index] for index in range(len(requests))]

    @in_eval_mode
    def loglikelihood_rolling(self, requests: list[Instance], disable_tqdm: bool = False) -> list[float]:
        engine = self.ensure_engine()
        if not engine or engine.max_exact_length < self.max_length:
            return super().loglikelihood_rolling(requests, disable_tqdm)
        window_requests: list[int] = []
        missing, totals = [0] * len(requests), [0.0] * len(requests)

        def windows() -> Iterable[tuple[TokenPrompt, list[int]]]:
            for request_index, request in enumerate(requests):
                tokens = self.tok_encode(request.args[0])
                for window in get_rolling_token_windows(tokens, self.prefix_token_id, self.max_length, 1):
                    context, continuation = make_disjoint_window(window)
                    window_requests.append(request_index)
                    missing[request_index] += 1
                    yield TokenPrompt(context), continuation

        def record(index: int, score: Score) -> None:
            request_index = window_requests[index]
            totals[request_index] += score[0]
            missing[request_index] -= 1
            if not missing[request_index]:
                self.cache_hook.add_partial(
                    "loglikelihood_rolling", requests[request_index].args, totals[request_index]
                )

        self._score(engine, windows(), record, disable_tqdm)
        return totals

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        replies = [""] * len(requests)
        with self._progress("generate_until", len(requests), disable_tqdm) as progress:

            def record(index: int, result: GenerationResult) -> None:
                replies[index] = result.text
                self.cache_hook.add_partial("generate_until", requests[index].args, result.text)
                progress.advance(1)

            self.generate_stream([request.args for request in requests], record)
        self._log_reuse()
        return replies

    @in_eval_mode
    def generate_stream(
        self,
        arguments: Iterable[Arguments],
        on_finish: Callable[[int, GenerationResult], None],
        more: Callable[[], Iterable[Arguments]] = tuple,
    ) -> None:
        """Generates a reply to each request, and calls `on_finish` with its index and result as soon as it ends.

        After each step in which a request ended, `more` may return further requests. They take the next indices, and
        go ahead of those that have not started, so that a dialogue's next turn finds its prefix in the KV cache.
        Neither callback may use this model.
        """
        engine = self.ensure_engine()
        builder = engine and RequestBuilder(self, engine.max_exact_length)
        # Requests without a seed get one from torch's generator, which lm-eval seeds. All ranks use that of rank 0.
        seed = self.tensor_ranks.gather(int(torch.randint(1 << 62, ())))[0] if engine else 0
        next_index, hf_queue = count(), hf_generation.BatchQueue()
        indices: dict[GenerationSequence, int] = {}

        def submit(requests: Iterable[Arguments]) -> list[GenerationSequence]:
            """Returns the sequences of the requests that the engine can run, and queues the others."""
            seqs, others = [], []
            for request in requests:
                index = next(next_index)
                if builder and (seq := builder.build(request, seed + index)):
                    indices[seq] = index
                    seqs.append(seq)
                else:
                    others.append((index, request))
            if others and engine:
                log.info(f"{len(others)} requests take hf's path, for their length, images or generation settings.")
            # Prompts of like length share a batch, and the longest go first, so that a lack of memory shows early.
            for index, request in sorted(others, key=lambda other: len(other[1][0])):
                hf_queue.add(index, request, *self._hf_group(request))
            return seqs

        def on_finished(finished: list[GenerationSequence]) -> list[GenerationSequence]:
            for seq in finished:
                on_finish(indices.pop(seq), seq.result(self))
            return submit(more())

        seqs = submit(arguments)
        while seqs or hf_queue:
            if engine and seqs:
                engine.run(seqs, choose_next_tokens, on_finished)
                seqs = []
            else:
                batch = hf_queue.pop_batch()
                try:
                    results = self._hf_generate(list(batch.values()))
                except Exception as error:
                    # A rank that retried alone would leave the others waiting for ever.
                    if len(batch) == 1 or not memory.is_out_of_memory(error) or self.tensor_ranks.tensor_parallel:
                        raise
                    log.warning(f"Out of memory: going on with batches of {len(batch) // 2}.")
                    hf_queue.put_back(batch)
                    continue
                for index, result in zip(batch, results, strict=True):
                    on_finish(index, result)
                seqs = submit(more())

    # The following methods connect lm-eval's requests to the engine.

    def ensure_engine(self) -> Engine | None:
        """Returns the engine, after starting and checking it if need be, or None if the model takes `hf`'s path."""
        # A change to the model outdates the engine's prepacked weights and its KV cache.
        if self._engine and self._change_stamp != fingerprint.change_stamp(self.model):
            self.release()
        if self.use_engine and self._engine is None:
            acceleration = self.acceleration() if self.layout == "static" else None
            reason = None
            try:
                engine = Engine(
                    self.model,
                    self.device,
                    self.tensor_ranks,
                    acceleration,
                    self._cache_tokens,
                    self.mixed_precision_dtype,
                )
                self_check.run(engine, self.tok_encode(self_check.TEXT), self.max_length, self.self_check_tolerance)
                self._engine, engine.stats, self._change_stamp = (
                    engine,
                    self.stats,
                    fingerprint.change_stamp(self.model),
                )
            except InputError:
                raise
            except Exception as error:  # Model code that was not written for packed batches can raise anything.
                reason = (
                    str(error) if isinstance(error, UnsupportedModel) else f"it failed the self-check ({error!r:.300})"
                )
            if reason := next(filter(None, self.tensor_ranks.gather(reason)), None):
                log.warning(f"This model takes hf's path, because {reason}.")
                self.use_engine, self._engine, self._was_refused = False, None, True
        return self._engine if self.use_engine else None

    def _score(
        self,
        engine: Engine,
        pairs: Iterable[tuple[TokenPrompt, list[int]]],
        record: Callable[[int, Score], None],
        disable_tqdm: bool,
    ) -> list[int]:
        """Scores the pairs on the engine, and returns the indices of those that are too long for it to run exactly."""
        seqs = scoring_sequences(pairs, self.max_length)
        supported = [seq for seq in seqs if len(seq.tokens) <= engine.max_exact_length]
        with self._progress(
            "loglikelihood", sum(len(seq.continuations) for seq in supported), disable_tqdm
        ) as progress:

            def on_finished(finished: list[ScoringSequence]) -> None:
                for seq in finished:
                    for continuation in seq.continuations:
                        record(continuation.index, (continuation.logprob, continuation.is_greedy))
                    self.stats.prompt_tokens += (len(seq.continuations) - 1) * seq.prompt_length
                progress.advance(sum(len(seq.continuations) for seq in finished))

            engine.run(supported, accumulate_logprobs, on_finished)
        self._log_reuse()
        return [continuation.index for seq in seqs if not seq.finished for continuation in seq.continuations]

    @cached_property
    def _tokenizer_digest(self) -> str:
        return fingerprint.tokenizer_digest(self.tokenizer)

    @cached_property
    def _encode_context(self) -> Callable[[str], list[int]]:
        return lru_cache(8)(self.tok_encode)

    def _progress(self, request_type: str, requests: int, disable_tqdm: bool) -> ProgressBar:
        return ProgressBar(
            request_type, requests, self.stats, disable_tqdm or self.rank != 0 or self.tensor_ranks.rank != 0
        )

    def _log_reuse(self) -> None:
        if self.use_engine and self.rank == 0 and self.tensor_ranks.rank == 0:
            log.info(reuse_summary(self.stats))
