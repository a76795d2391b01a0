"""Shares requests among ranks. The first holds every conversation, and sends their requests to the others."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import msgspec

from lm_eval_ext.api import Image
from lm_eval_ext.runner.backends.base import Backend, decode_images
from lm_eval_ext.runner.backends.request import Completion, OnFinish, Request
from lm_eval_ext.runner.journal import Journal

# Data-parallel ranks exchange their completions after at most this many requests each.
BATCH_PER_RANK = 1024


@dataclass(frozen=True)
class PendingRequest:
    request: Request
    # The name of the journal that the completion belongs in, if any, and its key there.
    journal: str | None
    key: str


def is_worth_keeping(completion: Completion) -> bool:
    """A prompt that was too long may fit once the user raises the limit, and a server may lift a refusal."""
    return not completion.too_long and not completion.refusal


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
        journals: dict[str, Journal] = {}

        def write_down(batch: Sequence[PendingRequest], index: int, completion: Completion) -> None:
            if (name := batch[index].journal) and is_worth_keeping(completion):
                journal = journals.get(name) or journals.setdefault(name, Journal(name))
                journal.write(batch[index].key, msgspec.to_builtins(completion))

        while True:
            batch = self._broadcast(None)
            while journals:  # The first rank has written the last batch down by now.
                journals.popitem()[1].remove()
            if batch is None:
                return
            if self.replicas > 1:
                self._complete_share(batch, partial(write_down, batch))
            else:
                self.backend.complete(_requests(batch), lambda *_: None, lambda: _requests(self._broadcast(None)))

    def complete(
        self, batch: Sequence[PendingRequest], on_finish: OnFinish, more: Callable[[], Sequence[PendingRequest]]
    ) -> None:
        """On the first rank, has the model complete a batch, as `Backend.complete` does."""
        if self.replicas == 1 or self.size == 1:
            self.backend.complete(_requests(self._shared(batch)), on_finish, lambda: _requests(self._shared(more())))
            return
        step = BATCH_PER_RANK * self.replicas
        for start in range(0, len(batch), step):

            def report(index: int, completion: Completion, start: int = start) -> None:
                on_finish(start + index, completion)

            for index, completion in self._complete_share(self._shared(batch[start : start + step]), report).items():
                report(index, completion)

    def _complete_share(self, batch: Sequence[PendingRequest], on_finish: OnFinish) -> dict[int, Completion]:
        """Completes this data-parallel rank's share of a batch, and returns the other ranks' completions."""
        # Neighbours share prefixes and images, so ranks take runs of them, several each to even out the work.
        run = max(len(batch) // (4 * self.size), 1)
        mine = [index for index in range(len(batch)) if index // run % self.size == self.rank]
        done: dict[int, Completion] = {}

        def finish(position: int, completion: Completion) -> None:
            if mine:
                done[mine[position]] = completion
                on_finish(mine[position], completion)

        # A model may talk to its peers on every call, so a rank without a share repeats one request.
        self.backend.complete([batch[index].request for index in mine or [0]], finish)
        gathered: list[Any] = [None] * self.size
        self.distributed.all_gather_object(gathered, done, group=self.group)
        return {index: completion for share in gathered for index, completion in share.items() if index not in done}

    def _shared(self, batch: Sequence[PendingRequest]) -> Sequence[PendingRequest]:
        return batch if self.size == 1 else self._broadcast(_portable(batch))

    def _broadcast(self, value: Any) -> Any:
        box = [value]
        self.distributed.broadcast_object_list(box, src=0, group=self.group)
        return box[0]


def _requests(batch: Sequence[PendingRequest]) -> list[Request]:
    return [pending.request for pending in batch]


def _portable(batch: Sequence[PendingRequest]) -> list[PendingRequest]:
    """Returns the requests with their images decoded, since the functions that load them cannot be sent."""
    loaded = {key: Image(key, partial(_itself, image)) for key, image in decode_images(_requests(batch)).items()}
    return [
        replace(pending, request=replace(pending.request, images=[loaded[each.key] for each in pending.request.images]))
        for pending in batch
    ]


def _itself(value: Any) -> Any:
    return value
