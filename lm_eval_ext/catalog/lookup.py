"""Finds task and group files by name: the pack's, those of other installed packages, and those on an include path."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Benchmark, BenchmarkTask
from lm_eval_ext.catalog.task_definition import TaskDefinition, define
from lm_eval_ext.catalog.yaml_files import merge, read_config
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log

TASKS = (Path(__file__).parents[1] / "tasks").resolve()
# The value of such an entry point is a package whose folder holds task files.
ENTRY_POINT_GROUP = "lm_eval_ext.tasks"
# A folder of the pack that has this file runs any name `FOLDER_NAME`, with NAME as the value of `dataset_kwargs.name`.
UNLISTED_TEMPLATE = "_unlisted_yaml"


@dataclass(frozen=True)
class GroupDefinition:
    """What a group file says."""

    members: tuple[str, ...]
    # The keys are members, or any tasks or groups below them. What is not named has no weight.
    weights: Mapping[str, float]
    # Each weight is multiplied by the number of verdicts that the whole task has.
    pooled: bool
    # A part that did not run counts as 0, instead of being left out of the mean.
    missing_as_zero: bool
    description: str
    # lm-eval works out this group's row in a run, because it is a user's group or has an `aggregate_metric_list`.
    aggregated_by_lm_eval: bool


@cache
def pack_files() -> dict[str, Path]:
    """Returns the pack's own task and group files by name. Each is named after its task, so none has to be read."""
    return {path.stem: path for path in sorted(TASKS.glob("*/[!_]*.yaml"))}


def pack_benchmark_names() -> set[str]:
    """Returns the names of the pack's own benchmarks without importing them. Each has a folder of its name."""
    return {path.parent.name for path in pack_files().values()}


@cache
def extension_folders() -> tuple[Path, ...]:
    """Returns the folders of task files that other installed packages declare. The packages are not imported."""
    from importlib.metadata import entry_points
    from importlib.util import find_spec

    folders = []
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            spec: Any = find_spec(point.module)
            folders.append(Path(next(iter(spec.submodule_search_locations))))
        except Exception as error:  # Another package's fault must not stop lm-eval.
            log.warning(
                "The tasks of '%s' are left out: %s is no package that loads (%s).", point.name, point.module, error
            )
    return tuple(folders)


def task_files(include_path: Sequence[Path] = ()) -> dict[str, Path]:
    """Returns every task and group file by name. As in lm-eval, a later folder overrides an earlier one."""
    return {**pack_files(), **_extension_files(), **_files_in(include_path)}


def find(name: str, include_path: Sequence[Path] = ()) -> dict[str, Any] | None:
    """Returns the keys of the named task or group, or None if there is none."""
    path = _files_in(include_path).get(name) or pack_files().get(name) or _extension_files().get(name)
    if path:
        return read_config(path)
    for template in _unlisted_templates():
        prefix = f"{template.parent.name}_"
        if name.startswith(prefix) and name.replace("-", "_").isidentifier():
            own = {"task": name, "dataset_name": name, "dataset_kwargs": {"name": name.removeprefix(prefix)}}
            return merge(read_config(template), own)
    return None


def definition(name: str, include_path: Sequence[Path] = ()) -> TaskDefinition:
    """Returns the definition of the named task."""
    config = find(name, include_path)
    if config is None:
        raise no_such_task(name, task_files(include_path))
    if "group" in config:
        raise InputError(f"{name} is a group. Name one of its tasks, such as {leaves(name, include_path)[0]}.")
    return definition_of(config, _files_in(include_path).get(name))


def definition_of(config: Mapping[str, Any], file: Path | None = None) -> TaskDefinition:
    """Returns the definition of a task from its keys, which lm-eval may have read from `file`.

    A file that includes an installed task's inherits its `dataset_name`, and so counts as a copy of that task.
    """
    base_name = str(config.get("dataset_name") or config["task"])
    own_file = None if not file or file in task_files().values() else file
    installed = find(base_name) if "dataset_name" in config or base_name in _extension_files() else None
    if installed and "group" not in installed:
        return define(installed, config, base_name in pack_files() or base_name not in _extension_files(), own_file)
    return define(read_config(file) if file else config, config, False, own_file)


def load_task(name: str, options: Mapping[str, Any] | None = None) -> BenchmarkTask[Any]:
    """Loads the named task with the given options, among which may be `data_dir`."""
    return definition(name).with_options(options or {}).load()


def group(name: str, include_path: Sequence[Path] = ()) -> GroupDefinition | None:
    """Returns the definition of the named group, or None if the name is not a group's."""
    config = find(name, include_path)
    if not config or "group" not in config:
        return None
    members, rules = config["task"], config["metadata"]
    weights = {member: float(weight) for member, weight in rules.get("weights", {}).items()}
    return GroupDefinition(
        tuple(members),
        weights or dict.fromkeys(members, 1.0),
        pooled=bool(rules.get("pooled")),
        missing_as_zero=bool(rules.get("missing_as_zero")),
        description=rules.get("description", ""),
        aggregated_by_lm_eval="aggregate_metric_list" in config or name in _files_in(include_path),
    )


def groups_in(name: str, include_path: Sequence[Path] = ()) -> dict[str, GroupDefinition]:
    """Returns the named group and all groups below it. For a task it returns none."""
    groups: dict[str, GroupDefinition] = {}
    waiting = [name]
    while waiting:
        current = waiting.pop()
        if current not in groups and (found := group(current, include_path)):
            groups[current] = found
            waiting += reversed(found.members)
    return groups


def leaves(name: str, include_path: Sequence[Path] = ()) -> list[str]:
    """Returns the tasks below the named group, or the name itself if it is a task's."""
    return leaves_among(name, groups_in(name, include_path))


def leaves_among(name: str, groups: Mapping[str, GroupDefinition]) -> list[str]:
    """Does what `leaves` does, with groups that are already read."""
    if name not in groups:
        return [name]
    others = {key: value for key, value in groups.items() if key != name}
    return list(dict.fromkeys(leaf for member in groups[name].members for leaf in leaves_among(member, others)))


def tasks_of(benchmark_name: str) -> dict[str, TaskDefinition]:
    """Returns the installed tasks of one benchmark by name."""
    own = [name for name, path in pack_files().items() if path.parent.name == benchmark_name]
    found = (definition(name) for name in own or _extension_files() if not group(name))
    return {each.name: each for each in found if each.benchmark.name == benchmark_name}


def benchmarks(names: Sequence[str] = ()) -> dict[str, Benchmark]:
    """Returns the named benchmarks, or without names all that are installed."""
    found = (definition(name).benchmark for name in task_files() if not group(name))
    installed = {each.name: each for each in found}
    if unknown := [name for name in names if name not in installed]:
        raise InputError(f"There is no benchmark '{unknown[0]}'. Choose from: {', '.join(installed)}.")
    return {name: installed[name] for name in names or installed}


def no_such_task(name: str, known: Iterable[str]) -> InputError:
    """Returns the error for an unknown name, with the known names that it most resembles."""
    return InputError(f"There is no task '{name}'. {suggestion(name, known) or '`lm-eval-ext tasks` lists them.'}")


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Returns a sentence that offers the closest of the known names, or "" if none is close."""
    by_lower_case = {each.lower(): each for each in known}
    close = [by_lower_case[each] for each in get_close_matches(name.lower(), by_lower_case, cutoff=cutoff)]
    return f"Did you mean {' or '.join(close)}?" if close else ""


@cache
def _unlisted_templates() -> tuple[Path, ...]:
    return tuple(TASKS.glob(f"*/{UNLISTED_TEMPLATE}"))


@cache
def _extension_files() -> dict[str, Path]:
    return _files_in(extension_folders())


def _files_in(folders: Sequence[Path]) -> dict[str, Path]:
    """Returns the files of tasks that name a `benchmark`, and of groups that list their members by name alone."""
    files = {}
    for path in (path for folder in folders for path in sorted(folder.rglob("*.yaml"))):
        with suppress(InputError):
            config = read_config(path)
            members = config.get("task")
            by_name = isinstance(members, list) and all(isinstance(member, str) for member in members)
            if isinstance(name := members if "benchmark" in config else by_name and config.get("group"), str):
                files[name] = path
    return files
