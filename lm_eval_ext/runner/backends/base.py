"""The back end for any lm-eval model. It uses only `generate_until` and `loglikelihood`."""

import inspect
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.backends.request import TOO_LONG, Completion, MoreRequests, OnFinish, Request, timed

# A tokenizer adds no more than this many tokens of its own to a text's bytes.
ADDED_TOKENS = 8
# Turns a generated text and its limit on new tokens into a completion.
ReadCompletion = Callable[[str, int], Completion]
_ABSENT = object()
# These arguments of vLLM and SGLang choose the weights and their precision.
_WEIGHT_ARGUMENTS = ("model_path", "revision", "dtype", "quantization", "kv_cache_dtype")


def decode_images(requests: Sequence[Request]) -> dict[str, Any]:
    """Returns the requests' images by key. An image that several requests share is decoded once."""
    images = {image.key: image for request in requests for image in request.images}
    return {key: image.load() for key, image in images.items()}


class BatchClock:
    """Times requests that a model reports in bursts, one burst for each batch that it has run."""

    # Reports that lie closer together than this come from the same batch.
    SAME_BATCH_SECONDS = 0.005

    def __init__(self) -> None:
        self._resumed_at, self._seconds = time.monotonic(), 0.0

    def stop(self) -> float:
        """Returns how long the batch took whose request has just been reported."""
        elapsed = time.monotonic() - self._resumed_at
        if elapsed > self.SAME_BATCH_SECONDS or not self._seconds:
            self._seconds = elapsed
        return self._seconds

    def resume(self) -> None:
        self._resumed_at = time.monotonic()


class Backend:
    chat = False
    # `identity` holds a hash of the weights, so a run may go on from earlier replies without being asked to.
    verifies_weights = False
    # A model class may report its replies only when a call returns, so this bounds what a killed run can lose.
    max_call_size: int | None = 256

    def __init__(self, lm: Any) -> None:
        self.lm = lm
        # Asking lm-eval's `dummy` model for its tokenizer downloads an unrelated one.
        self.tokenizer: Any = None if type(lm).__name__ == "DummyLM" else getattr(lm, "tokenizer", None)
        self.supports_grammar = bool(getattr(lm, "SUPPORTS_GRAMMAR", False))
        self.supports_images = bool(getattr(lm, "MULTIMODAL", False))
        self.spans_ranks = lm.world_size > 1

    @property
    def name(self) -> str:
        arguments = getattr(self.lm, "model_args", None)
        return str(arguments.get("model")) if isinstance(arguments, dict) else type(self.lm).__name__

    def describe(self) -> dict[str, Any]:
        """Returns what the results record about the model."""
        described = {"name": self.name, "class": type(self.lm).__name__, "world_size": self.lm.world_size}
        return described | ({"tokenizer": name} if (name := getattr(self.tokenizer, "name_or_path", None)) else {})

    def identity(self) -> Any:
        """Returns what must be equal for a cached reply to be used."""
        arguments = getattr(self.lm, "model_args", None)
        weights = [arguments.get(name) for name in _WEIGHT_ARGUMENTS] if isinstance(arguments, dict) else []
        adapter = getattr(getattr(self.lm, "lora_request", None), "lora_path", None)
        return [self.name, type(self.lm).__name__, self._context_length, weights, adapter]

    def check_tools(self) -> None:
        """Before a run that passes tools, raises `InputError` if they would not reach the model."""

    def count_tokens(self, text: str) -> int:
        """Returns the number of tokens in a text, or 0 if the model has no tokenizer here."""
        if self.tokenizer is None or not hasattr(self.lm, "tok_encode"):
            return 0
        return len(self.lm.tok_encode(text.encode(errors="replace").decode(), **self._plain_encoding))

    def without_special_tokens(self, text: str) -> str:
        return self._special_tokens.sub("", text) if self._special_tokens else text

    def complete(self, requests: Sequence[Request], on_finish: OnFinish, more: MoreRequests = list) -> None:
        """Completes every request. This class sends them as one batch, and so never asks for `more`."""
        decoded = decode_images(requests)
        calls: dict[tuple[str, bool], dict[int, tuple[Any, ...]]] = defaultdict(dict)
        for index, request in enumerate(requests):
            visual = [decoded[image.key] for image in request.images]
            if (arguments := self._arguments(request, visual)) is None:
                on_finish(index, TOO_LONG)
            else:
                method = "generate_until" if request.continuation is None else "loglikelihood"
                calls[method, bool(visual)][index] = arguments
        for (method, _), batch in calls.items():
            entries = list(batch.items())
            size = self.max_call_size or len(entries)
            for start in range(0, len(entries), size):
                self._call(method, dict(entries[start : start + size]), on_finish)

    def _arguments(self, request: Request, visual: list[Any]) -> tuple[Any, ...] | None:
        """Returns lm-eval's arguments with the new tokens capped to fit the context, or None if none fit."""
        extra = ({"visual": visual},) if visual else ()
        if request.continuation is not None:
            fits = self._new_token_limit(request.context + request.continuation, visual, 1) > 0
            return (request.context, request.continuation, *extra) if fits else None
        limit = self._new_token_limit(request.context, visual, request.settings["max_gen_toks"])
        settings = {**request.settings, "until": list(request.settings["until"]), "max_gen_toks": limit}
        return (request.context, settings, *extra) if limit > 0 else None

    def _new_token_limit(self, text: str, visual: list[Any], wanted: int) -> int:
        limit = self._context_length
        if limit is None or (not visual and len(text.encode(errors="replace")) + ADDED_TOKENS + wanted <= limit):
            return wanted
        return min(wanted, limit - self._prompt_length(text, visual))

    def _prompt_length(self, text: str, visual: list[Any]) -> int:
        return len(self.lm.tok_encode(text))

    def _call(self, method: str, batch: dict[int, tuple[Any, ...]], finish: OnFinish) -> None:
        waiting = defaultdict(list)
        for index, arguments in batch.items():
            if len(arguments) == 2:  # lm-eval reports a finished request without its images.
                waiting[arguments[0]].append(index)
        unread, clock = set(batch), BatchClock()

        def read(index: int, result: Any) -> None:
            context, second, *extra = batch[index]
            unread.remove(index)
            seconds = clock.stop()
            if method == "generate_until":
                completion = read_completion(result, second["max_gen_toks"])
            else:
                completion = Completion(logprob=float(result[0]), tokens=self._continuation_length(context, second))
            usage = completion.usage
            if not usage.prompt_tokens and self.tokenizer is not None and hasattr(self.lm, "tok_encode"):
                prompt = self._prompt_length(context, extra[0]["visual"] if extra else []) + completion.tokens
                usage = Usage(prompt, output_tokens=usage.output_tokens or self.count_tokens(completion.text))
            finish(index, timed(replace(completion, usage=usage), seconds))
            clock.resume()

        def add_partial(_: str, arguments: Sequence[Any], result: Any) -> None:
            # Requests with equal arguments are interchangeable, so each report goes to one of them.
            alike = (index for index in waiting.get(arguments[0], ()) if index in unread)
            if (index := next((index for index in alike if batch[index][1] == arguments[1]), None)) is not None:
                read(index, result)

        instances = [Instance(method, {}, arguments, 0, (None, index, 1)) for index, arguments in batch.items()]
        hook = SimpleNamespace(add_partial=add_partial, dbdict=None)
        with self._generating() as read_completion, self._adapted(cache_hook=hook):
            try:
                call = getattr(self.lm, method)
                quiet = {"disable_tqdm": True} if "disable_tqdm" in inspect.signature(call).parameters else {}
                results = call(instances, **quiet)
            except NotImplementedError as error:
                raise InputError(f"This task needs `{method}`, which this model class lacks. Use gaudi_hf.") from error
        for index, result in zip(batch, results, strict=True):
            if index in unread:
                read(index, result)

    @contextmanager
    def _generating(self) -> Iterator[ReadCompletion]:
        """Prepares the model for one call, and yields the function that reads the texts which the call returns."""
        # lm-eval would strip the thinking, and the client must see whether it was finished.
        thinks = getattr(self.lm, "think_end_token", None) is not None
        with self._adapted(**{"think_end_token": None} if thinks else {}):
            yield self._completion

    def _completion(self, text: str, limit: int) -> Completion:
        if not isinstance(text, str):
            raise InputError(f"The model returned {text!r} instead of a reply.")
        # Only the text comes back, so a cut-off shows by its length.
        long_enough = hasattr(self.lm, "tok_encode") and len(text.encode(errors="replace")) >= limit
        return Completion(text, long_enough and len(self.lm.tok_encode(text, **self._plain_encoding)) >= limit)

    def _continuation_length(self, context: str, continuation: str) -> int:
        encode = getattr(self.lm, "tok_encode", None)
        return max(len(encode(continuation, **self._plain_encoding)), 1) if encode else 1

    @contextmanager
    def _adapted(self, **attributes: Any) -> Iterator[None]:
        """Replaces some attributes of the model for the length of the block."""
        before = {name: vars(self.lm).get(name, _ABSENT) for name in attributes}
        vars(self.lm).update(attributes)
        try:
            yield
        finally:
            for name, value in before.items():
                vars(self.lm).pop(name) if value is _ABSENT else vars(self.lm).update({name: value})

    @cached_property
    def _plain_encoding(self) -> dict[str, bool]:
        """The arguments that keep `tok_encode` from adding special tokens. Some model classes take none."""
        takes_options = len(inspect.signature(self.lm.tok_encode).parameters) > 1
        return {"add_special_tokens": False} if takes_options else {}

    @cached_property
    def _context_length(self) -> int | None:
        return getattr(self.lm, "max_length", None) if hasattr(self.lm, "tok_encode") else None

    @cached_property
    def _special_tokens(self) -> re.Pattern[str] | None:
        added = getattr(self.tokenizer, "added_tokens_decoder", {}).values()
        tokens = sorted({token.content for token in added if token.special}, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, tokens))) if tokens else None
