"""Wraps the `lm_eval` command: it prepares `gaudi_hf` before torch is imported, and turns bad input into a message."""

import dataclasses
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from lm_eval_ext.errors import InputError, exit_on_bad_input, require
from lm_eval_ext.gc_tuning import tune_gc
from lm_eval_ext.models.distributed.launch import rank_count, run_ranks
from lm_eval_ext.models.hpu.environment import set_gaudi_environment
from lm_eval_ext.models.loading.default import default_model
from lm_eval_ext.runner.backends import default_batch_size
from lm_eval_ext.runner.redaction import keys_hidden, keys_in, redact, without_keys

_NOT_FOUND = "Tasks not found: "


class PrintableArguments(dict[str, Any]):
    """Arguments whose keys and tokens are blanked when they are printed, as the command does above its table."""

    def __repr__(self) -> str:
        return repr(redact(dict(self)))


class UnsetBatchSize(int):
    """lm-eval's default batch size. `simple_evaluate` replaces it if a user's group holds one of the pack's tasks."""


def parse_args(original: Callable[..., Namespace], parser: Any) -> Namespace:
    """Removes the `--local_rank=N` that `deepspeed` adds and lm-eval rejects. LOCAL_RANK holds the same number."""
    if "LOCAL_RANK" in os.environ:
        sys.argv[:] = [word for word in sys.argv if not word.startswith(("--local_rank=", "--local-rank="))]
    return original(parser)


def execute(original: Callable[..., None], parser: Any, args: Namespace) -> None:
    with exit_on_bad_input():
        try:
            original(parser, args)
        except ValueError as error:
            if not str(error).startswith(_NOT_FOUND):
                raise
            raise _unknown_tasks(str(error).removeprefix(_NOT_FOUND).split(", "), args) from None


def from_cli(original: Callable[..., Any], config_class: type, args: Namespace) -> Any:
    """Acts on the run's settings, once lm-eval has merged the command line with any `--config` file."""
    # With `--config`, lm-eval logs the command line and prints all settings, keys included.
    with keys_hidden(keys_in(vars(args))), redirect_stdout(io.StringIO()) as printed:
        config = original(config_class, args)
    if config.model == "gaudi_hf":
        _prepare_gaudi_hf(config)
    if config.model == "gaudi_hf" or _names_our_tasks(config.tasks):
        tune_gc()
    if (batch_size := default_batch_size(config.model)) and not _sets_batch_size(args, config):
        config.batch_size = batch_size if _names_our_tasks(config.tasks) else UnsetBatchSize(config.batch_size)
    settings = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    print(without_keys(printed.getvalue(), keys_in(settings)), end="")
    for name in ("model_args", "gen_kwargs"):
        if isinstance(getattr(config, name), dict):
            setattr(config, name, PrintableArguments(getattr(config, name)))
    return config


def _prepare_gaudi_hf(config: Any) -> None:
    """With `tensor_parallel=N` and no launcher, this runs the whole command on N ranks and exits."""
    set_gaudi_environment(config.model_args.get("hpu_mode"))
    wanted = rank_count(config.model_args.get("tensor_parallel")) or 1
    if wanted > 1 and "WORLD_SIZE" not in os.environ:
        require("deepspeed", "deepspeed", "tensor_parallel")
        sys.exit(run_ranks("lm_eval", sys.argv[1:], wanted))
    if int(os.environ.get("RANK", "0")) > 0:
        _silence_this_rank(config)
    if "pretrained" not in config.model_args:
        # Named here, the model reaches the table's heading and the name of the results folder.
        config.model_args = {"pretrained": default_model(), **config.model_args}


def _silence_this_rank(config: Any) -> None:
    """Leaves all output to rank 0. Errors and tracebacks still reach standard error."""
    logging.disable(logging.WARNING)
    os.environ["TQDM_DELAY"] = "1e9"  # Unlike TQDM_DISABLE, no caller overrides it.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    config.wandb_args = config.trackio_args = None


def _sets_batch_size(args: Namespace, config: Any) -> bool:
    in_file = config.load_yaml_config(args.config) if getattr(args, "config", None) else {}
    return any("batch_size" in settings for settings in (vars(args), in_file, config.model_args))


def _names_our_tasks(tasks: Any) -> bool:
    from lm_eval_ext import catalog

    names = [tasks] if isinstance(tasks, str) else [name for name in tasks if isinstance(name, str)]
    return any(name in catalog.pack_files() for name in ",".join(names).split(","))


def _unknown_tasks(names: list[str], args: Namespace) -> InputError:
    from lm_eval.tasks import TaskManager

    from lm_eval_ext import catalog

    known = TaskManager(include_path=getattr(args, "include_path", None)).all_tasks
    return InputError("\n".join(str(catalog.no_such_task(name, known)) for name in names))
