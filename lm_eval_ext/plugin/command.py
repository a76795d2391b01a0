"""Prepares a run of the `lm_eval` command, before torch is imported."""

import logging
import os
import sys
from argparse import Namespace

from lm_eval_ext.errors import require
from lm_eval_ext.models.distributed.launch import rank_count, run_ranks
from lm_eval_ext.models.hpu.environment import set_gaudi_environment
from lm_eval_ext.models.loading.default import default_model


def drop_local_rank(argv: list[str]) -> None:
    """Remove the `--local_rank=N` that `deepspeed` adds and lm-eval rejects. LOCAL_RANK says the same."""
    if "LOCAL_RANK" in os.environ:
        argv[:] = [word for word in argv if not word.startswith(("--local_rank=", "--local-rank="))]


def start(command: Namespace) -> None:
    """Act on lm-eval's parsed command line. With `tensor_parallel=N`, run it on N ranks and exit."""
    settings = {}
    if getattr(command, "config", None):
        from lm_eval.config.evaluate_config import EvaluatorConfig

        settings = EvaluatorConfig.load_yaml_config(command.config)
    settings |= {key: value for key, value in vars(command).items() if value}
    if settings.get("model") != "gaudi_hf":
        return
    arguments = settings.get("model_args") or {}
    if isinstance(arguments, str):
        from lm_eval.utils import simple_parse_args_string

        arguments = simple_parse_args_string(arguments)
    set_gaudi_environment(arguments.get("hpu_mode"))
    wanted = rank_count(arguments.get("tensor_parallel")) or 1
    if wanted > 1 and "WORLD_SIZE" not in os.environ:
        require("deepspeed", "deepspeed", "tensor_parallel")
        sys.exit(run_ranks("lm_eval", sys.argv[1:], wanted))
    if int(os.environ.get("RANK", "0")) > 0:
        _fall_silent(command)
    if "pretrained" not in arguments:
        # Named here, it reaches the table's heading and the results folder's name.
        command.model_args = {"pretrained": default_model(), **arguments}


def _fall_silent(command: Namespace) -> None:
    """Rank 0 speaks for the job. Errors and tracebacks still reach standard error."""
    logging.disable(logging.WARNING)
    os.environ["TQDM_DELAY"] = "1e9"  # Unlike TQDM_DISABLE, no caller overrides it.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    command.wandb_args = command.trackio_args = None
