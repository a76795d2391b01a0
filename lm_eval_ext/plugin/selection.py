"""From the names that a user gives to the pack's tasks, opened and checked."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from lm_eval.api.group import Group
from lm_eval.tasks._index import Entry, Kind

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.plugin.task import SHARED_OPTIONS, PackTask


def match_tasks(original: Callable[..., list[str]], manager: Any, task_list: list[str]) -> list[str]:
    discovered = [name for name in task_list if _discover(manager, name)]
    return sorted({*original(manager, task_list), *discovered})


def load(original: Callable[..., Any], manager: Any, task_list: Any) -> Any:
    for spec in task_list if isinstance(task_list, list) else [task_list]:
        _discover(manager, spec)
    loaded = original(manager, task_list)
    for task in loaded["tasks"].values():
        _keep_list_targets_whole(task)
    return loaded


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


def _discover(manager: Any, name: Any) -> bool:
    """Index a task that has no file but may exist in a benchmark's data."""
    if not isinstance(name, str) or not name.replace("-", "_").isidentifier() or not catalog.owner(name):
        return False
    config = {"task": name, "dataset_name": name, "class": PackTask}
    if catalog.group(name) is None:
        manager.task_index.setdefault(name, Entry(name, Kind.PY_TASK, None, config))
    return name in manager.task_index


def check_duplicates(original: Callable[[list[Any]], None], built: list[Any]) -> None:
    """The pack's groups overlap by design, so a task of ours may be named twice if it is configured alike."""
    first: dict[str, PackTask] = {}
    others: list[Any] = []
    named = {item.task_name for item in built if isinstance(item, PackTask)}
    for item in built:
        rest = Group(item.name if isinstance(item, Group) else item.task_name)
        for task in item.get_all_tasks() if isinstance(item, Group) else [item]:
            if not isinstance(task, PackTask):
                rest.add(task)
                continue
            task.optional = task.task_name not in named
            if first.setdefault(task.task_name, task).definition != task.definition:
                raise InputError(f"{task.task_name} is selected twice with different settings. Rename one copy.")
        others.append(rest)
    original(others)


def is_ours(manager: Any, spec: Any) -> bool:
    """Whether building `spec` builds only the pack's tasks, which costs nothing and has no side effects."""
    if isinstance(spec, Group):
        return all(isinstance(task, PackTask) for task in spec.get_all_tasks())
    if isinstance(spec, str):
        _discover(manager, spec)
        entry = manager.task_index.get(spec)
        return bool(entry and entry.cfg and is_ours(manager, entry.cfg))
    if not isinstance(spec, Mapping):
        return isinstance(spec, PackTask)
    if "class" in spec:
        return spec["class"] is PackTask or str(spec["class"]).endswith(f"{PackTask.__module__}.PackTask")
    members = spec.get("task")
    return isinstance(members, list) and all(is_ours(manager, member) for member in members)


def benchmarks_in(manager: Any, spec: Any) -> Iterator[str]:
    """Those that `spec` draws on, also where a group or tag mixes them with other tasks. Nothing is built."""
    if isinstance(spec, PackTask):
        yield spec.benchmark
    elif isinstance(spec, str):
        _discover(manager, spec)
        if entry := manager.task_index.get(spec):
            yield from benchmarks_in(manager, sorted(entry.tags) if entry.kind is Kind.TAG else entry.cfg)
    elif isinstance(spec, Group | list):
        for member in spec if isinstance(spec, list) else spec.get_all_tasks():
            yield from benchmarks_in(manager, member)
    elif isinstance(spec, Mapping):
        if "class" in spec and is_ours(manager, spec):
            yield catalog.benchmark_of(spec["dataset_name"])
        elif isinstance(members := spec.get("task"), list):
            yield from benchmarks_in(manager, members)
        elif name := catalog.owner(str(spec.get("task") or spec.get("group"))):
            yield name


def open_tasks(tasks: Iterable[Any]) -> list[PackTask]:
    """Those of the pack's tasks that can run. A group's member that cannot is left out, with a warning."""
    ours = [task for task in tasks if isinstance(task, PackTask)]
    benchmarks = sorted({task.benchmark for task in ours if task.shares_data_dir})
    if len(benchmarks) > 1:
        example = ", ".join(f'"{name}": {{"data_dir": "DIR"}}' for name in benchmarks)
        raise InputError(f"One data_dir cannot serve several benchmarks. Nest it: --metadata '{{{example}}}'")
    ready = []
    for task in ours:
        try:
            task.open()
            ready.append(task)
        except Unavailable as reason:
            leave_out(task, reason)
    if ours and not ready:
        raise Unavailable(str(ours[0].unavailable))
    return ready


def leave_out(task: PackTask, reason: Unavailable) -> None:
    if not task.optional:
        raise reason
    if task.unavailable is None:
        log.warning("%s is left out, so its groups' totals are partial: %s", task.task_name, reason)
    task.unavailable = reason


def refuse_loose_options(benchmarks: Sequence[str], metadata: Mapping[str, Any]) -> None:
    """An option outside its benchmark's object, or under a misspelt name, would be ignored in silence."""
    for key in metadata.keys() - {*catalog.benchmark_names(), *SHARED_OPTIONS}:
        plain = str(key).lower()
        for name in benchmarks:
            if key in (field.name for field in dataclasses.fields(catalog.benchmark(name).options)):
                raise InputError(f"""Options nest by benchmark: --metadata '{{"{name}": {{"{key}": ...}}}}'""")
        close = get_close_matches(plain, SHARED_OPTIONS, 1, cutoff=0.8)
        if isinstance(metadata[key], Mapping):
            close += [name for name in benchmarks if plain.startswith(name) or name.startswith(plain)]
            close += get_close_matches(plain, benchmarks, 1, cutoff=0.7)
        if close:
            raise InputError(f"--metadata has the key '{key}', which the pack would ignore. Write '{close[0]}'.")
