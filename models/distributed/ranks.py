"""Connects this process to the other ranks of a job that a launcher started."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import distributed

from lm_eval_ext.errors import InputError, require
from lm_eval_ext.models.device import KINDS, device_count
from lm_eval_ext.models.distributed.launch import rank_count

T = TypeVar("T")

BACKENDS = {"hpu": "hccl", "cuda": "nccl", "cpu": "gloo", "xpu": "xccl"}
# Cards cannot tell a dead peer from a slow one, so their collectives must time out.
DEVICE_TIMEOUT = timedelta(minutes=30)
# Gloo notices a dead peer at once, so ranks may wait on it for any download or judge.
HOST_TIMEOUT = timedelta(weeks=4)
EXIT_SECONDS = 30


@dataclass(frozen=True)
class Ranks:
    """This process's place among the ranks. The default is a single process."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    # If true, each rank holds a shard of the weights and runs every request. If false, each holds all the weights and
    # runs a share of the requests.
    tensor_parallel: bool = False
    # The process group that carries Python objects and waiting. None is torch's default group.
    group: Any = None

    @property
    def shards(self) -> int:
        return self.size if self.tensor_parallel else 1

    def gather(self, value: T) -> list[T]:
        """Returns every rank's value, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self.group)
        return values

    def wait(self) -> None:
        self.gather(None)

    @contextmanager
    def first_on_each_node(self) -> Iterator[None]:
        """One rank of each node runs the block, and the others then find its downloads."""
        if self.local_rank:
            self.wait()
        yield
        if not self.local_rank:
            self.wait()

    def leave_writing_to_rank_zero(self) -> None:
        """Keeps other nodes from writing results under tensor parallelism. lm-eval writes wherever LOCAL_RANK is 0."""
        if self.tensor_parallel and self.rank != self.local_rank:
            os.environ["LOCAL_RANK"] = str(self.rank)


def join(kind: str, tensor_parallel: int | None) -> Ranks:
    """Connects to the other ranks.

    Unless `tensor_parallel` is given, `accelerate launch` means data parallelism and any other launcher means
    tensor parallelism.
    """
    wanted, size = rank_count(tensor_parallel), int(os.environ.get("WORLD_SIZE", "1"))
    if wanted not in (None, 1, size):
        raise InputError(
            f"tensor_parallel={wanted} needs {wanted} ranks, but this job has {size}. The lm_eval command starts "
            f"them itself when run without a launcher; start a script with `torchrun --nproc-per-node {wanted}`."
        )
    if size == 1:
        return Ranks()
    if kind not in BACKENDS:
        raise InputError(f"Several ranks cannot share {KINDS[kind]} devices. Run one process.")
    is_sharded = wanted == size if wanted else "ACCELERATE_MIXED_PRECISION" not in os.environ
    if is_sharded:
        require("deepspeed", "deepspeed", "Tensor parallelism")
    local_rank, group = _connect(kind)
    return Ranks(distributed.get_rank(), size, local_rank, is_sharded, group)


@cache
def _connect(kind: str) -> tuple[int, Any]:
    local_rank = int(os.environ.get("LOCAL_RANK", "0"))
    if kind != "cpu":
        if local_rank >= (found := device_count(kind)):
            raise InputError(f"This node has more ranks than its {found} {KINDS[kind]} devices. Start fewer.")
        getattr(torch, kind).set_device(local_rank)
    if kind == "hpu":
        import habana_frameworks.torch.distributed.hccl  # noqa: F401  (importing it registers the back end)
    if not distributed.is_initialized():
        distributed.init_process_group(BACKENDS[kind], timeout=DEVICE_TIMEOUT)
    report = sys.excepthook

    def report_and_end(*failure: Any) -> None:
        # Shutting down can block on a collective that the other ranks are still in.
        signal.alarm(EXIT_SECONDS)
        report(*failure)

    sys.excepthook = report_and_end
    return local_rank, distributed.new_group(backend="gloo", timeout=HOST_TIMEOUT)
