"""lm-eval's own arguments, checked before the model loads. It would ignore these slips, or fail on them late."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from lm_eval.utils import simple_parse_args_string

from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.client import GenerationConfig


def as_dict(arguments: str | Mapping[str, Any] | None) -> dict[str, Any]:
    return simple_parse_args_string(arguments) if isinstance(arguments, str) else dict(arguments or {})


def check_arguments(given: Mapping[str, Any]) -> None:
    """`given` are those of `simple_evaluate`."""
    GenerationConfig(as_dict(given.get("gen_kwargs")))
    for name in ("limit", "num_fewshot"):
        if (given.get(name) or 0) < 0:
            raise InputError(f"--{name} cannot be negative.")
    if output := getattr(given.get("evaluation_tracker"), "output_path", None):
        _check_writable(Path(output))


def check_samples(samples: Mapping[str, Any] | None, tasks: Collection[str]) -> None:
    if strangers := [name for name in samples or () if name not in tasks]:
        raise InputError(f"--samples names '{strangers[0]}', which is no task of this run. Name tasks, not groups.")


def _check_writable(output: Path) -> None:
    """lm-eval only warns, after the run, when it cannot write the results."""
    folder = (output.parent if output.suffix == ".json" else output).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"--output_path {output} cannot be written: {nearest} is not a folder that you may write to.")
