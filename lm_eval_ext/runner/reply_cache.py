"""Serves `--use_cache` for the pack's requests. They share lm-eval's file, under keys that include the model."""

from collections.abc import Callable, MutableMapping
from functools import cached_property
from typing import Any

from lm_eval_ext.runner.backends.request import Request
from lm_eval_ext.sources.digests import sha256

FORMAT = "lm_eval_ext/1"


class ReplyCache:
    """Holds completions as JSON by `request_key`. Unlike the journal, it outlives a run, and it has no sampled ones."""

    def __init__(self, store: MutableMapping[str, Any], identity: Callable[[], Any]) -> None:
        self._store, self._identity = store, identity

    def get(self, key: str) -> Any:
        return self._store.get(self._model + key)

    def put(self, key: str, completion: Any) -> None:
        self._store[self._model + key] = completion

    @cached_property
    def _model(self) -> str:
        return sha256([FORMAT, self._identity()])


def request_key(request: Request) -> str:
    """Returns a hash of all that the model is sent."""
    parts = [
        request.context,
        request.settings,
        request.tools,
        request.continuation,
        [image.key for image in request.images],
    ]
    return sha256(parts if request.seed is None else [*parts, request.seed])
