"""Checks lm-eval's own arguments before the model loads. lm-eval would ignore these mistakes, or fail on them late."""

import os
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lm_eval.utils import simple_parse_args_string

from lm_eval_ext import catalog
from lm_eval_ext.api import Benchmark
from lm_eval_ext.catalog.task_definition import SHARED_OPTIONS, field_names
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.generation import GenerationConfig


def as_dict(arguments: str | Mapping[str, Any] | None) -> dict[str, Any]:
    return simple_parse_args_string(arguments) if isinstance(arguments, str) else dict(arguments or {})


def check_arguments(given: Mapping[str, Any]) -> None:
    """`given` holds the arguments of `simple_evaluate`."""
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


def refuse_loose_options(benchmarks: Iterable[Benchmark], metadata: Mapping[str, Any]) -> None:
    """Refuses an option that stands outside its benchmark's object or under a misspelt name, as it would be ignored."""
    options = {benchmark.name: field_names(benchmark.options) for benchmark in benchmarks}
    for key in metadata.keys() - {*catalog.pack_benchmark_names(), *options, *SHARED_OPTIONS}:
        plain = str(key).lower()
        if name := next((name for name in sorted(options) if key in options[name]), None):
            raise InputError(f"""Options nest by benchmark: --metadata '{{"{name}": {{"{key}": ...}}}}'""")
        close = get_close_matches(plain, SHARED_OPTIONS, 1, cutoff=0.8)
        if isinstance(metadata[key], Mapping):
            close += [name for name in sorted(options) if plain.startswith(name) or name.startswith(plain)]
            close += get_close_matches(plain, options, 1, cutoff=0.7)
        if close:
            raise InputError(f"--metadata has the key '{key}', which the pack would ignore. Write '{close[0]}'.")
