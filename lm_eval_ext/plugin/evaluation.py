"""Around lm-eval's `simple_evaluate` and `evaluate`. A run without the pack's tasks passes straight through."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

from lm_eval import evaluator_utils
from lm_eval.api.group import Group
from lm_eval.tasks import TaskManager

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError
from lm_eval_ext.plugin import patches as registration
from lm_eval_ext.plugin import selection
from lm_eval_ext.plugin.arguments import as_dict, check_arguments, check_samples
from lm_eval_ext.plugin.task import PackTask
from lm_eval_ext.results.record import KEY
from lm_eval_ext.runner.backends import is_a
from lm_eval_ext.runner.judge.review import check_judge
from lm_eval_ext.runner.redaction import keys_in, log_without_keys, redact

Results = dict[str, Any]


def simple_evaluate(original: Callable[..., Results | None], *args: Any, **kwargs: Any) -> Results | None:
    """lm-eval loads the model before the tasks. Check ours first, so that bad input costs no time."""
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    model_args = as_dict(given.get("model_args"))
    if given.get("task_manager") is None:
        given["task_manager"] = TaskManager(metadata=model_args | (given.get("metadata") or {}))
    manager, specs = given["task_manager"], given.get("tasks") or []
    specs = specs if isinstance(specs, list) else [specs]
    if benchmarks := sorted(set(selection.benchmarks_in(manager, specs))):
        check_arguments(given)
        metadata = {key: value for key, value in (manager.metadata or {}).items() if key not in model_args}
        selection.refuse_loose_options(benchmarks, metadata)
    if ours := [index for index, spec in enumerate(specs) if selection.is_ours(manager, spec)]:
        given["tasks"] = specs = list(specs)
        for index in ours:
            if isinstance(specs[index], str | Mapping):
                specs[index] = manager._load_spec(specs[index])
        tasks = manager.load([specs[index] for index in ours])["tasks"].values()
        for task in selection.open_tasks(tasks):
            if task.exam.judge and not given.get("predict_only"):
                check_judge(task.exam.judge)
    keys = keys_in(model_args) | keys_in(as_dict(given.get("gen_kwargs")))
    with log_without_keys("lm_eval.evaluator", lambda: keys) if benchmarks else nullcontext():
        results = original(**given)
    if results and KEY in results:
        # The command goes on to print these very objects. A Python caller's are left alone.
        for name in ("model_args", "gen_kwargs") if registration.in_command else ():
            if isinstance(given.get(name), dict):
                given[name].update(redact(given[name]))
        results["config"] = redact(results["config"])
        results["configs"] = redact(results["configs"])
        for config in results["configs"].values():
            # lm-eval gives every task all of --metadata. Our options stand in our own tasks' signatures.
            for name in catalog.benchmark_names():
                (config.get("metadata") or {}).pop(name, None)
    return results


def evaluate(original: Callable[..., Results | None], *args: Any, **kwargs: Any) -> Results | None:
    bound = inspect.signature(original).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    model = getattr(given["lm"], "lm", given["lm"])
    if is_a(model, "EngineLM"):
        model.release()  # Its weights may have been edited since the last run, in ways that leave no trace.
    loaded = given["task_dict"]
    groups, tasks = (loaded.get("groups", {}), loaded["tasks"]) if "tasks" in loaded else _flatten(loaded)
    if not any(isinstance(task, PackTask) for task in tasks.values()):
        return original(*args, **kwargs)
    if given["limit"] is not None and given["samples"] is not None:
        raise InputError("Give either --limit or --samples, not both.")
    check_samples(given["samples"], tasks)
    from lm_eval_ext.results.lm_eval_layout import to_lm_eval_results
    from lm_eval_ext.runner.rescue import save_other_results
    from lm_eval_ext.runner.runner import Runner

    session = Runner(given["lm"], selection.open_tasks(tasks.values()), given)
    others = {name: task for name, task in tasks.items() if not isinstance(task, PackTask)}
    mixed = {name: group for name, group in groups.items() if _holds_ours(group)}
    results: Results = {}
    if others:
        rest = {"tasks": others, "groups": {name: group for name, group in groups.items() if name not in mixed}}
        results = original(**{**given, "task_dict": rest}) or {}
    try:
        task_results = session.run()
    except BaseException:
        if results:
            save_other_results(results)
        raise
    if task_results is None:
        return None
    pack_groups = [name for name, group in mixed.items() if _is_pack_group(group)]
    for key, section in to_lm_eval_results(task_results, pack_groups, session.model_side, given["log_samples"]).items():
        results[key] = {**results.get(key, {}), **_encodable(section)}
    for group in evaluator_utils._collect_groups_bottom_up(mixed):
        if group.name in mixed and group.name not in pack_groups:
            _add_users_group(results, group)
    return results


def _encodable(section: dict[str, Any]) -> dict[str, Any]:
    """A reply can hold half a surrogate pair, over which lm-eval would drop the whole file."""
    text = json.dumps(section, ensure_ascii=False, default=str)
    try:
        text.encode()
    except UnicodeEncodeError:
        return json.loads(text.encode(errors="replace"))
    return section


def _flatten(nested: Mapping[Any, Any]) -> tuple[dict[str, Group], dict[str, Any]]:
    """The groups and tasks of the nested form that `get_task_dict` still returns."""
    groups: dict[str, Group] = {}
    tasks: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(key, Group):
            groups[key.name] = key
        inner_groups, inner_tasks = _flatten(value) if isinstance(value, Mapping) else ({}, {key: value})
        groups |= inner_groups
        tasks |= inner_tasks
    return groups, tasks


def _holds_ours(group: Group) -> bool:
    return any(isinstance(task, PackTask) for task in group.get_all_tasks())


def _is_pack_group(group: Group) -> bool:
    declared = catalog.group(group.name)
    return declared is not None and list(declared.members) == group.child_names


def _add_users_group(results: Results, group: Group) -> None:
    """As lm-eval would have, now that the members' rows exist."""
    row = group.aggregate(results["results"])
    leaves = [task.task_name for task in group.get_all_tasks()]
    records = results[KEY]["tasks"]
    marks = dict.fromkeys(mark for name in leaves if name in records for mark in records[name]["marks"])
    if any(name not in results["results"] for name in leaves):
        marks["partial"] = None
    row["alias"] += "".join(f" ({mark})" for mark in marks)
    results["results"][group.name] = row
    if group.has_aggregation:
        results.setdefault("groups", {})[group.name] = dict(row)
    results["group_subtasks"][group.name] = group.child_names
    results["versions"][group.name] = group.version
    evaluator_utils._propagate_higher_is_better([group], results["higher_is_better"])
    evaluator_utils._propagate_num_fewshot([group], results["n-shot"])
