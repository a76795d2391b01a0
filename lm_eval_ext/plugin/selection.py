"""Wraps lm-eval's `TaskManager`, and finds the pack's tasks among those that the user selected."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lm_eval.api.group import Group
from lm_eval.tasks._index import Entry, Kind
from lm_eval.tasks._yaml_loader import load_yaml

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.plugin.task import PackTask
from lm_eval_ext.runner.selected_task import SelectedTask, leave_out

# A misspelt name that is at least this like one of the pack's is taken to mean it.
CLOSE_NAME = 0.8


def match_tasks(original: Callable[..., list[str]], manager: Any, task_list: list[str]) -> list[str]:
    unlisted = [name for name in task_list if _index_unlisted(manager, name)]
    return sorted({*original(manager, task_list), *unlisted}) if unlisted else original(manager, task_list)


def load(original: Callable[..., Any], manager: Any, task_list: Any) -> Any:
    for spec in task_list if isinstance(task_list, list) else [task_list]:
        _index_unlisted(manager, spec)
    loaded = original(manager, task_list)
    for task in loaded["tasks"].values():
        _keep_list_targets_whole(task)
    return loaded


def check_duplicates(original: Callable[[list[Any]], None], built: list[Any]) -> None:
    """The pack's groups overlap by design, so a task of ours may be selected twice if both copies are alike."""
    first: dict[str, Any] = {}
    others: list[Any] = []
    named = {item.task_name for item in built if isinstance(item, PackTask)}
    for item in built:
        rest = Group(item.name if isinstance(item, Group) else item.task_name)
        for task in item.get_all_tasks() if isinstance(item, Group) else [item]:
            if not isinstance(task, PackTask):
                rest.add(task)
                continue
            task.optional = task.task_name not in named
            definition = dataclasses.replace(task.definition, alias=None)
            if first.setdefault(task.task_name, definition) != definition:
                raise InputError(f"{task.task_name} is selected twice with different settings. Rename one copy.")
        others.append(rest)
    original(others)


def is_ours(manager: Any, spec: Any) -> bool:
    """Whether `spec` holds only the pack's tasks. Building those costs nothing and has no side effects."""
    if isinstance(spec, Group):
        return all(isinstance(task, PackTask) for task in spec.get_all_tasks())
    if isinstance(spec, str):
        _index_unlisted(manager, spec)
        entry = manager.task_index.get(spec)
        return bool(entry and entry.cfg and is_ours(manager, entry.cfg))
    if not isinstance(spec, Mapping):
        return isinstance(spec, PackTask)
    if "class" in spec:
        return spec["class"] is PackTask or str(spec["class"]).endswith(f"{PackTask.__module__}.PackTask")
    members = spec.get("task")
    return isinstance(members, list) and all(is_ours(manager, member) for member in members)


def built_if_ours(manager: Any, spec: Any) -> Any:
    """Returns the task or group that a name or config stands for if it is all ours, and otherwise `spec` itself."""
    return (
        manager._load_spec(spec)
        if isinstance(spec, str | Mapping) and is_ours(manager, _config_of(manager, spec))
        else spec
    )


def pack_tasks_in(manager: Any, spec: Any) -> Iterator[PackTask]:
    """Yields the pack's tasks in `spec`, also where a group or tag mixes them with others. No other task is built."""
    if isinstance(spec, PackTask):
        yield spec
    elif isinstance(spec, Group | list):
        for member in spec if isinstance(spec, list) else spec.get_all_tasks():
            yield from pack_tasks_in(manager, member)
    elif (built := built_if_ours(manager, spec)) is not spec:
        yield from pack_tasks_in(manager, built)
    elif isinstance(spec, str) and (entry := manager.task_index.get(spec)):
        members = sorted(entry.tags) if entry.kind is Kind.TAG else entry.kind is Kind.GROUP and entry.cfg.get("task")
        yield from pack_tasks_in(manager, members if isinstance(members, list) else [])
    elif isinstance(config := _config_of(manager, spec), Mapping):
        members = config.get("task") or config.get("group")
        yield from pack_tasks_in(manager, members) if members != spec else ()


def refuse_misspelt(manager: Any, specs: Iterable[Any]) -> None:
    """Raises `InputError` for an unknown name that resembles one of ours. lm-eval would load the model first."""
    for name in specs:
        unknown = isinstance(name, str) and not _index_unlisted(manager, name) and name not in manager.task_index
        if (
            unknown
            and not Path(name).expanduser().is_file()
            and catalog.suggestion(name, catalog.task_files(), CLOSE_NAME)
        ):
            raise catalog.no_such_task(name, manager.all_tasks)


def select(tasks: Iterable[Any], limit: float | None, samples: Mapping[str, list[int]] | None) -> list[SelectedTask]:
    """Loads the pack's tasks among `tasks`. A group's member that cannot run is left out, with a warning."""
    ours = [task for task in tasks if isinstance(task, PackTask)]
    benchmarks = sorted({task.definition.benchmark.name for task in ours if task.shares_data_dir})
    if len(benchmarks) > 1:
        example = ", ".join(f'"{name}": {{"data_dir": "DIR"}}' for name in benchmarks)
        raise InputError(f"One data_dir cannot serve several benchmarks. Nest it: --metadata '{{{example}}}'")
    ready = []
    for task in ours:
        already_reported = task.unavailable and task.optional
        try:
            ready.append(task.select(limit, samples))
        except Unavailable as reason:
            if not already_reported:
                leave_out(task.task_name, task.optional, reason)
    if ours and not ready:
        raise Unavailable(str(ours[0].unavailable))
    return ready


def _config_of(manager: Any, spec: Any) -> Any:
    """Returns the keys of the file that `spec` names, if it is a path, and otherwise `spec` itself."""
    is_path = isinstance(spec, str) and spec not in manager.task_index and Path(spec).expanduser().is_file()
    return load_yaml(spec, resolve_func=False) if is_path else spec


def _index_unlisted(manager: Any, name: Any) -> bool:
    """Adds a task that has no file, but may exist in a benchmark's data, to the index. Returns whether it is one."""
    if not isinstance(name, str) or name in manager.all_tasks or name in catalog.task_files() or not catalog.find(name):
        return False
    config = {"task": name, "dataset_name": name, "class": PackTask}
    manager.task_index.setdefault(name, Entry(name, Kind.PY_TASK, None, config))
    return True


def _keep_list_targets_whole(task: Any) -> None:
    """lm-eval takes a list target for alternatives and rounds any credit up to 1. The pack's metrics need it whole."""
    functions = getattr(task, "_metric_fn_list", {}).values()
    ours = [getattr(function, "__module__", "").startswith("lm_eval_ext.") for function in functions]
    if any(ours) and task.multiple_target:
        if not all(ours):
            raise InputError(
                f"{task.task_name} has a list as its target, which its metrics read differently. Split it."
            )
        task.multiple_target = 0
