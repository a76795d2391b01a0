"""Checks lm-eval's own arguments before the model loads. lm-eval would ignore these mistakes, or fail on them late."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lm_eval.utils import simple_parse_args_string

from lm_eval_ext import catalog
from lm_eval_ext.api import Benchmark
from lm_eval_ext.catalog.task_definition import SHARED_OPTIONS, field_names
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import require_writable
from lm_eval_ext.runner.generation import GenerationConfig


def as_dict(arguments: str | Mapping[str, Any] | None) -> dict[str, Any]:
    return simple_parse_args_string(arguments) if isinstance(arguments, str) else dict(arguments or {})


def check_arguments(given: Mapping[str, Any]) -> None:
    """`given` holds the arguments of `simple_evaluate`."""
    GenerationConfig(as_dict(given.get("gen_kwargs")))
    for name in ("limit", "num_fewshot"):
        if (given.get(name) or 0) < 0:
            raise InputError(f"--{name} cannot be negative.")


def check_samples(samples: Mapping[str, Any] | None, tasks: Collection[str]) -> None:
    if strangers := [name for name in samples or () if name not in tasks]:
        raise InputError(f"--samples names '{strangers[0]}', which is no task of this run. Name tasks, not groups.")


def check_files(given: Mapping[str, Any]) -> None:
    """Checks the output folder, of which lm-eval only warns after the run, and the file of `--use_cache`."""
    if output := getattr(given.get("evaluation_tracker"), "output_path", None):
        require_writable(
            Path(output).parent if Path(output).suffix == ".json" else Path(output), f"--output_path {output}"
        )
    if given.get("use_cache"):
        path = Path(f"{given['use_cache']}_rank{os.environ.get('LOCAL_RANK', '0')}.db")
        require_writable(path.parent, f"--use_cache {path}")
        if problem := path.exists() and _database_problem(path):
            raise InputError(f"The reply cache {path} cannot be used: {problem}. Delete it, or name another.")


def _database_problem(path: Path) -> str | None:
    try:
        with closing(sqlite3.connect(path)) as database:
            (found,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return None if found == "ok" else "it is damaged"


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
