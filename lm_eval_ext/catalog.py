"""The pack's tasks and groups, as the files under `tasks/` declare them. Needs no lm-eval."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.api import Benchmark, BenchmarkTask
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.source import PACKAGE, Source, locate

TASKS = (PACKAGE / "tasks").resolve()


@dataclass(frozen=True)
class Group:
    members: tuple[str, ...]
    # By member, or by any task or group below one. What is not named has no weight.
    weights: Mapping[str, float]
    # Each weight is multiplied by the number of verdicts.
    pooled: bool
    # A part that did not run counts as 0, instead of being left out of the mean.
    missing_as_zero: bool


@cache
def task_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(TASKS.glob("*/[!_]*.yaml"))}


def benchmark_names() -> list[str]:
    return sorted({path.parent.name for path in task_files().values()})


def benchmark(name: str) -> Benchmark:
    if name not in benchmark_names():
        raise InputError(f"There is no benchmark '{name}'. Choose from: {', '.join(benchmark_names())}.")
    return import_module(f"lm_eval_ext.benchmarks.{name}").BENCHMARK


def owner(task: str) -> str | None:
    """The benchmark of a task or group."""
    if task in task_files():
        return task_files()[task].parent.name
    candidates = (name for name in benchmark_names() if task.startswith(f"{name}_"))
    return next((name for name in candidates if benchmark(name).discovers_tasks), None)


def benchmark_of(task: str) -> str:
    if name := owner(task):
        return name
    close = get_close_matches(task, task_files())
    hint = f"Did you mean {' or '.join(close)}?" if close else "`lm-eval ls tasks` lists them."
    raise InputError(f"The pack has no task '{task}'. {hint}")


@cache
def group(name: str) -> Group | None:
    """None for a task."""
    import yaml

    if name not in task_files():
        return None
    config = yaml.load(task_files()[name].read_text(encoding="utf-8"), yaml.BaseLoader)
    if "group" not in config:
        return None
    rules = config.get("metadata", {})
    weights = {member: float(weight) for member, weight in rules.get("weights", {}).items()}
    members = tuple(config["task"])
    return Group(
        members,
        weights or dict.fromkeys(members, 1.0),
        pooled=rules.get("pooled") == "true",
        missing_as_zero=rules.get("missing_as_zero") == "true",
    )


def leaves(name: str) -> list[str]:
    found = group(name)
    return list(dict.fromkeys(leaf for member in found.members for leaf in leaves(member))) if found else [name]


def groups_in(name: str) -> list[str]:
    found = group(name)
    return [name, *(inner for member in found.members for inner in groups_in(member))] if found else []


def load_task(
    task: str, options: Mapping[str, Any] | None = None, answers: Path | None = None
) -> tuple[BenchmarkTask[Any], Source]:
    """Load and check a task. `options` are its benchmark's, with `data_dir` among them.

    `answers` is a file in upstream's format, where the exam is opened only to score it.
    """
    name = benchmark_of(task)
    declared = benchmark(name)
    given = dict(options or {})
    data_dir = given.pop("data_dir", None)
    if not isinstance(data_dir, str | Path | None):
        raise InputError(f"data_dir must be a path, not {data_dir!r}.")
    known = ["data_dir", *(field.name for field in dataclasses.fields(declared.options))]
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{name} has no option '{unknown[0]}'. Its options are: {', '.join(known)}.")
    try:
        parsed: Any = msgspec.convert(given, declared.options, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad option for {name}: {error}.") from None
    if answers and declared.open_answers and not data_dir:
        return declared.open_answers(task, answers, parsed), Source(name, "folder", answers.resolve())
    source = locate(name, data_dir)
    return declared.open(task, source, parsed), source
