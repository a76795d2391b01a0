"""Serves `--use_cache` for the pack's requests. They share lm-eval's file, under keys that include the model."""

from collections.abc import Callable, MutableMapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from lm_eval_ext.runner.backends.request import Completion, OnFinish, Request
from lm_eval_ext.sources.digests import sha256

FORMAT = "lm_eval_ext/1"
Store = MutableMapping[str, Any]


class ReplyCache:
    def __init__(self, store: Store | None, identity: Callable[[], Any]) -> None:
        self.store, self.identity = store, identity
        # Without a store, replies wait here by request, in case the run fails.
        self.unsaved: dict[str, Completion] = {}

    def complete(
        self, requests: Sequence[Request], model: Callable[[Sequence[Request], OnFinish], list[Completion]]
    ) -> list[Completion]:
        names = [None if request.settings.get("do_sample") else _name(request) for request in requests]
        known = {index: found for index, name in enumerate(names) if name and (found := self._stored(name))}
        new = [index for index in range(len(requests)) if index not in known]

        def on_finish(index: int, completion: Completion) -> None:
            # A prompt that was too long may fit once the user raises the limit.
            if (name := names[new[index]]) and not completion.too_long:
                self._keep(name, completion)

        known |= zip(new, model([requests[index] for index in new], on_finish) if new else (), strict=True)
        return [known[index] for index in range(len(requests))]

    def save_in(self, store: Store) -> None:
        """Writes the replies so far to `store`, and all later ones too."""
        self.store = store
        while self.unsaved:
            self._keep(*self.unsaved.popitem())

    def _stored(self, name: str) -> Completion | None:
        found = None if self.store is None else self.store.get(self._model + name)
        return found and msgspec.convert(found, Completion)

    def _keep(self, name: str, completion: Completion) -> None:
        if self.store is None:
            self.unsaved[name] = completion
        else:
            self.store[self._model + name] = msgspec.to_builtins(completion)

    @cached_property
    def _model(self) -> str:
        return sha256([FORMAT, self.identity()])


def _name(request: Request) -> str:
    images = [image.key for image in request.images]
    return sha256([request.context, request.settings, request.tools, request.continuation, images])
