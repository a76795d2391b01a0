"""Shares requests among ranks. The first holds every conversation, and sends each batch to the others."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, cast

from lm_eval_ext.api import Image
from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.backends.request import Completion, OnFinish, Request

# Other ranks' replies reach the cache when a batch ends, so a killed run loses at most this many on each.
BATCH_PER_RANK = 1024


class RequestDistributor:
    def __init__(self, backend: Backend, single_process: bool = False) -> None:
        self.backend = backend
        self.distributed = cast(Any, sys.modules.get("torch.distributed"))
        # gaudi_hf has a group of its own for Python objects, which waits as long as a tool call takes.
        self.group = getattr(getattr(backend.lm, "ranks", None), "group", None)
        # Data-parallel ranks share the requests. Tensor-parallel ranks, whose `world_size` is 1, each run them all.
        self.replicas = backend.lm.world_size
        joined = self.distributed and self.distributed.is_available() and self.distributed.is_initialized()
        self.size = self.distributed.get_world_size() if joined and not single_process and backend.spans_ranks else 1
        self.rank = self.distributed.get_rank() if self.size > 1 else 0
        self.is_first_rank = self.rank == 0

    @contextmanager
    def leading(self) -> Iterator[None]:
        """On the first rank, lets the other ranks leave `serve` once the block has ended."""
        yield
        # After a failure there is no such message: the launcher ends the other ranks.
        if self.size > 1:
            self._broadcast(None)

    def serve(self) -> None:
        """On every other rank, takes part in each batch until the first rank has no more."""
        while (requests := self._broadcast(None)) is not None:
            self._take_part(requests, lambda index, completion: None)

    def complete(self, requests: Sequence[Request], on_finish: OnFinish) -> list[Completion]:
        if self.size == 1:
            return self._collected(requests, on_finish)
        completions: list[Completion] = []
        step = BATCH_PER_RANK * self.replicas if self.replicas > 1 else len(requests)
        for start in range(0, len(requests), step):
            batch = self._broadcast(_portable(requests[start : start + step]))
            completions += self._take_part(batch, lambda i, completion, start=start: on_finish(start + i, completion))  # type: ignore[misc]
        return completions

    def _take_part(self, requests: Sequence[Request], on_finish: OnFinish) -> list[Completion]:
        if self.replicas == 1:
            return self._collected(requests, on_finish)
        # Neighbours share prefixes and images, so ranks take runs of them, several each to even out the work.
        run = max(len(requests) // (4 * self.size), 1)
        mine = [index for index in range(len(requests)) if index // run % self.size == self.rank]
        # A model may talk to its peers on every call, so a rank without a share repeats one request.
        done = self._collected([requests[index] for index in mine or [0]], lambda index, completion: None)
        gathered: list[Any] = [None] * self.size
        self.distributed.all_gather_object(gathered, dict(zip(mine, done, strict=False)), group=self.group)
        completions = {index: completion for share in gathered for index, completion in share.items()}
        for index, completion in completions.items():
            on_finish(index, completion)
        return [completions[index] for index in range(len(requests))]

    def _collected(self, requests: Sequence[Request], on_finish: OnFinish) -> list[Completion]:
        done: dict[int, Completion] = {}
        self.backend.complete(requests, lambda index, completion: on_finish(index, done.setdefault(index, completion)))
        return [done[index] for index in range(len(requests))]

    def _broadcast(self, value: Any) -> Any:
        box = [value]
        self.distributed.broadcast_object_list(box, src=0, group=self.group)
        return box[0]


def _portable(requests: Sequence[Request]) -> list[Request]:
    """Returns the requests with their images decoded, since the functions that load them cannot be sent."""
    images = {image.key: image for request in requests for image in request.images}
    loaded = {key: Image(key, partial(_itself, image.load())) for key, image in images.items()}
    return [replace(request, images=[loaded[image.key] for image in request.images]) for request in requests]


def _itself(value: Any) -> Any:
    return value
