"""The base of back ends that drive an inference engine in this process, which takes new requests while it runs."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.backends.request import TOO_LONG, Completion, MoreRequests, OnFinish, Request, timed

# With `batch_size=auto`, the engine holds this many requests and batches them as its memory allows.
MAX_IN_FLIGHT = 1024
# A waiting request keeps its processed images in memory, so an engine that takes images holds fewer.
MAX_IN_FLIGHT_WITH_IMAGES = 256


class ContinuousBackend(Backend):
    def __init__(self, lm: Any) -> None:
        super().__init__(lm)
        self.supports_grammar = True
        most = MAX_IN_FLIGHT_WITH_IMAGES if self.supports_images else MAX_IN_FLIGHT
        self.concurrency = most if lm.batch_size == "auto" else lm.batch_size

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "batch_size": self.lm.batch_size}

    def complete(self, requests: Sequence[Request], on_finish: OnFinish, more: MoreRequests = list) -> None:
        # A conversation's next request goes before any that has not started, while its prefix is still cached.
        waiting = list(enumerate(requests))[::-1]
        indices = count(len(requests))
        started_at: dict[int, float] = {}

        def finish(index: int, completion: Completion) -> None:
            on_finish(index, completion)
            waiting.extend([(next(indices), request) for request in more()][::-1])

        try:
            while waiting or started_at:
                if waiting and len(started_at) < self.concurrency:
                    index, request = waiting.pop()
                    if self._submit(index, request):
                        started_at[index] = time.monotonic()
                    else:
                        finish(index, TOO_LONG)
                    continue
                for index, completion in self._step():
                    finish(index, timed(completion, time.monotonic() - started_at.pop(index)))
        finally:
            self._abort()

    @abstractmethod
    def _submit(self, index: int, request: Request) -> bool:
        """Hands a request to the engine. Returns False if its prompt does not fit the context."""

    @abstractmethod
    def _step(self) -> Iterable[tuple[int, Completion]]:
        """Lets the engine work, and yields the requests that have ended."""

    @abstractmethod
    def _abort(self) -> None:
        """Takes back the requests that have not ended, so that the model can be used again after a failure."""

    def _tokens(self, request: Request) -> tuple[list[int], int]:
        """Returns the tokens of the request, and how many of the last of them are the continuation to score."""
        if request.continuation is None:
            context, continuation = self.lm.tok_encode(request.context), []
        else:
            context, continuation = self.lm._encode_pair(request.context, request.continuation)
        # lm-eval's SGLang class adds this token even if the chat template has written it.
        if context[:2] == [getattr(self.tokenizer, "bos_token_id", None)] * 2:
            context = context[1:]
        return context + continuation, len(continuation)


def new_token_limit(request: Request, prompt_length: int, context_length: int) -> int:
    """Returns the most new tokens that fit. One token stays spare, as engines refuse a request that fills it."""
    wanted = request.settings["max_gen_toks"] if request.continuation is None else 1
    return min(wanted, context_length - prompt_length - 1)
