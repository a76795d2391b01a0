"""Starts one process for each rank. It does not import torch until then."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lm_eval_ext.errors import InputError

MAX_LOCAL_RANKS = 64
# How long ranks get to end by themselves, and then to obey SIGTERM, once one has failed.
GRACE_SECONDS = 3
_JOB_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "QUANT_CONFIG")


def rank_count(value: Any) -> int | None:
    """The checked value of `tensor_parallel`."""
    if value is not None and (type(value) is not int or value < 1):
        raise InputError(f"tensor_parallel must be a number of ranks, such as 8, not {value!r}.")
    return value


def run_ranks(command: list[str], count: int) -> int:
    """Run a command once per rank. The first to fail ends the others, and its status is returned."""
    import socket
    import subprocess

    if count > MAX_LOCAL_RANKS:
        raise InputError(f"tensor_parallel starts at most {MAX_LOCAL_RANKS} ranks. Use torchrun for several nodes.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    job = {"OMP_NUM_THREADS": max(1, cores // count), **os.environ, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    job |= {"WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    ranks: list[subprocess.Popen[bytes]] = []
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        for rank in range(count):
            variables = job | {"RANK": rank, "LOCAL_RANK": rank}
            ranks.append(subprocess.Popen(command, env={name: str(value) for name, value in variables.items()}))
        while None in (statuses := [process.poll() for process in ranks]) and not any(statuses):
            time.sleep(0.05)
        for rank, status in enumerate(statuses):
            if status:
                cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
                print(f"Rank {rank} {cause}.", file=sys.stderr)
                return status if status > 0 else 128 - status
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous)
        for stop in (subprocess.Popen.terminate, subprocess.Popen.kill):
            deadline = time.monotonic() + GRACE_SECONDS
            while any(process.poll() is None for process in ranks) and time.monotonic() < deadline:
                time.sleep(0.05)
            for process in ranks:
                stop(process)
        for process in ranks:
            process.wait()


@contextmanager
def alone() -> Iterator[None]:
    """A model built in this block, such as a judge, belongs to this process and not to the job."""
    hidden = {name: os.environ.pop(name) for name in _JOB_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
