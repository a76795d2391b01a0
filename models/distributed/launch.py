"""Starts one process for each rank. Importing this module does not import torch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from lm_eval_ext.errors import InputError

MAX_LOCAL_RANKS = 64
LOOPBACK = "127.0.0.1"
_JOB_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "QUANT_CONFIG")


def rank_count(value: Any) -> int | None:
    """Checks the value of `tensor_parallel`, and returns it."""
    if value is not None and (type(value) is not int or value < 1):
        raise InputError(f"tensor_parallel must be a number of ranks, such as 8, not {value!r}.")
    return value


def run_ranks(module: str, arguments: list[str], count: int) -> int:
    """Runs `python -m module` on `count` ranks of this machine, through the launcher behind `torchrun`.

    The first rank to fail ends the others. Returns its exit status, or 0 if none failed.
    """
    if count > MAX_LOCAL_RANKS:
        raise InputError(f"tensor_parallel starts at most {MAX_LOCAL_RANKS} ranks. Use torchrun for several nodes.")
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher import LaunchConfig, elastic_launch

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores // count)))
    # The launcher reads each argument as a `string.Template`, in which `$$` stands for `$`.
    escaped = [argument.replace("$", "$$") for argument in arguments]
    with TemporaryDirectory(prefix="lm-eval-ext-ranks-") as log_folder:
        config = LaunchConfig(
            min_nodes=1,
            max_nodes=1,
            nproc_per_node=count,
            run_id=module,
            rdzv_backend="c10d",
            rdzv_endpoint=f"{LOOPBACK}:0",
            local_addr=LOOPBACK,
            max_restarts=0,
            logs_specs=DefaultLogsSpecs(log_folder),
        )
        try:
            elastic_launch(config, sys.executable)("-m", module, *escaped)
        except SignalException as stopped:
            return 128 + stopped.sigval
        except ChildFailedError as error:
            rank, failure = error.get_first_failure()
            status = failure.exitcode
            cause = f"was killed by {failure.signal_name()}" if status < 0 else f"ended with status {status}"
            print(f"Rank {rank} {cause}.", file=sys.stderr)
            return status if status > 0 else 128 - status
    return 0


@contextmanager
def alone() -> Iterator[None]:
    """Hides the launcher's variables, so that a model built in the block, such as a judge, runs unsharded here."""
    hidden = {name: os.environ.pop(name) for name in _JOB_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
