"""Wraps lm-eval's `simple_evaluate` and `evaluate`. A run without the pack's tasks passes straight through."""

import copy
import inspect
import json
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from lm_eval import evaluator_utils
from lm_eval.api.group import Group
from lm_eval.tasks import TaskManager

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.plugin import selection
from lm_eval_ext.plugin.arguments import as_dict, check_arguments, check_files, check_samples, refuse_loose_options
from lm_eval_ext.plugin.command import UnsetBatchSize
from lm_eval_ext.plugin.model_check import refuse_unsuitable_model
from lm_eval_ext.plugin.output import CheckedTracker
from lm_eval_ext.plugin.task import PackTask
from lm_eval_ext.results.lm_eval_layout import to_lm_eval_results, with_marks
from lm_eval_ext.results.record import KEY
from lm_eval_ext.runner.backends import default_batch_size, is_a
from lm_eval_ext.runner.journal import RunJournal
from lm_eval_ext.runner.judge.connection import check_judge
from lm_eval_ext.runner.redaction import keys_hidden, keys_in, keys_in_environment, redact

Results = dict[str, Any]
# These arguments of `simple_evaluate` decide sampled replies. They stand here with their defaults.
_SEEDS = {"random_seed": 0, "torch_random_seed": 1234}


def simple_evaluate(original: Callable[..., Results | None], *args: Any, **kwargs: Any) -> Results | None:
    """Keeps keys out of the log and the results of every run, and looks after a run that uses the pack."""
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    model_args, metadata = as_dict(given.get("model_args")), given.get("metadata") or {}
    if given.get("task_manager") is None:
        given["task_manager"] = TaskManager(metadata=model_args | metadata)
    manager, specs = given["task_manager"], given.get("tasks") or []
    specs = specs if isinstance(specs, list) else [specs]
    keys = keys_in([model_args, as_dict(given.get("gen_kwargs")), metadata, manager.metadata])
    with keys_hidden(keys | keys_in_environment()):
        selection.refuse_misspelt(manager, specs)
        specs = [selection.built_if_ours(manager, spec) for spec in specs]
        ours = list(selection.pack_tasks_in(manager, specs))
        if ours or given["model"] == "gaudi_hf":
            results = _run_with_the_pack(original, {**given, "tasks": specs}, ours)
        else:
            results = original(**given)
    if results:
        results["config"] = redact(results["config"])
        for name, config in results["configs"].items():
            for line in results.get("samples", {}).get(name, ()) if keys_in(config.get("generation_kwargs")) else ():
                line["arguments"] = [
                    tuple(redact(x) if isinstance(x, dict) else x for x in each) for each in line["arguments"]
                ]
        benchmarks = {*catalog.pack_benchmark_names(), *(task.definition.benchmark.name for task in ours)}
        for config in results["configs"].values():
            # lm-eval gives every task all of --metadata. The pack's options stand in its own tasks' signatures.
            config |= {key: redact(config[key]) for key in ("metadata", "generation_kwargs") if key in config}
            for name in benchmarks if ours else ():
                (config.get("metadata") or {}).pop(name, None)
    return results


def _run_with_the_pack(
    original: Callable[..., Results | None], given: dict[str, Any], ours: list[PackTask]
) -> Results | None:
    """Checks all that it can before lm-eval loads the model, and keeps the journal until the results are stored."""
    check_files(given)
    journal = RunJournal()
    if ours:
        seeds = [given.get(name, default) for name, default in _SEEDS.items()]
        given["task_manager"] = _manager_for_this_run(
            given["task_manager"], given.get("metadata") or {}, journal, seeds
        )
        _check_our_tasks(given, ours)
        if isinstance(given.get("batch_size"), UnsetBatchSize | None) and "batch_size" not in as_dict(
            given.get("model_args")
        ):
            given["batch_size"] = default_batch_size(str(given["model"])) or given.get("batch_size")
    with journal.advising_on_failure():
        results = original(**given)
    if results and getattr(given.get("evaluation_tracker"), "output_path", None):
        CheckedTracker(given["evaluation_tracker"], on_saved=journal.remove)
    else:
        journal.remove()
    return results


def _check_our_tasks(given: Mapping[str, Any], ours: list[PackTask]) -> None:
    manager, model_args = given["task_manager"], as_dict(given.get("model_args"))
    check_arguments(given)
    metadata = {**(manager.metadata or {}), **(given.get("metadata") or {})}
    benchmarks = (task.definition.benchmark for task in ours)
    refuse_loose_options(benchmarks, {key: value for key, value in metadata.items() if key not in model_args})
    wholly_ours = [spec for spec in given["tasks"] if selection.is_ours(manager, spec)]
    built = list(manager.load(wholly_ours)["tasks"].values())
    refuse_unsuitable_model(given["model"], model_args, ours)
    for task in (task for task in ours if task.task_name not in {each.task_name for each in built}):
        # lm-eval builds a mixed group's members again later. This copy only shows early what would go wrong.
        task.add_options(given.get("metadata") or {})
        with suppress(Unavailable):
            task.select(given.get("limit"), given.get("samples"))
            built.append(task)
    for selected in selection.select(built, given.get("limit"), given.get("samples")):
        if not given.get("predict_only"):
            selected.task.check_scoring()
            check_judge(selected.task.judge)


def evaluate(original: Callable[..., Results | None], *args: Any, **kwargs: Any) -> Results | None:
    """Hands the pack's tasks to its runner and all others to lm-eval, and merges the two sets of results."""
    bound = inspect.signature(original).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    model = getattr(given["lm"], "lm", given["lm"])
    if not is_a(model, "EngineLM"):
        return _evaluate(original, given)
    model.release()  # Its weights may have been edited since the last run, in ways that leave no trace.
    try:
        return _evaluate(original, given)
    finally:
        if str(model.device) != "cpu":  # The KV cache fills the card, which the caller may go on to train on.
            model.release()


def _evaluate(original: Callable[..., Results | None], given: dict[str, Any]) -> Results | None:
    loaded = given["task_dict"]
    groups, tasks = (loaded.get("groups", {}), loaded["tasks"]) if "tasks" in loaded else _flatten(loaded)
    if not any(isinstance(task, PackTask) for task in tasks.values()):
        return original(**given)
    if given["limit"] is not None and given["samples"] is not None:
        raise InputError("Give either --limit or --samples, not both.")
    check_samples(given["samples"], tasks)

    from lm_eval_ext.runner.rescue import save_other_results
    from lm_eval_ext.runner.runner import Runner

    # A direct call of `evaluate` brings neither a journal nor seeds.
    journal, seeds = loaded.get("journal") or RunJournal(), loaded.get("seeds", [None])
    seed = random.getrandbits(64) if None in seeds else seeds
    runner = Runner(
        given["lm"], selection.select(tasks.values(), given["limit"], given["samples"]), given, journal, seed
    )
    others = {name: task for name, task in tasks.items() if not isinstance(task, PackTask)}
    mixed = {name: group for name, group in groups.items() if _holds_ours(group)}
    results: Results = {}
    if others:
        rest = {"tasks": others, "groups": {name: group for name, group in groups.items() if name not in mixed}}
        results = original(**{**given, "task_dict": rest}) or {}
    try:
        task_results = runner.run()
    except BaseException:
        if results:
            save_other_results(results)
        raise
    if task_results is None:
        return None
    if "journal" not in loaded:
        journal.remove()

    weighted = {name: found for name, group in mixed.items() if (found := _installed_definition(group))}
    for key, section in to_lm_eval_results(
        task_results, weighted, runner.describe_model(), given["log_samples"]
    ).items():
        results[key] = {**results.get(key, {}), **_encodable(section)}
    for group in evaluator_utils._collect_groups_bottom_up(mixed):
        if group.name in mixed and group.name not in weighted:
            _add_users_group(results, group)
    if any(isinstance(results["versions"].get(name), str) for name in others):
        # lm-eval writes "Yaml" for a task without a version, and its W&B table takes versions of one type only.
        results["versions"] |= {
            name: str(results["versions"][name]) for name in results["versions"].keys() - set(others)
        }
    return results


def _manager_for_this_run(
    manager: TaskManager, metadata: Mapping[str, Any], journal: RunJournal, seeds: list[Any]
) -> TaskManager:
    """Returns a copy of the manager whose tasks of the pack also get the options in `metadata`.

    lm-eval ignores the `metadata` of a call that brings its own `task_manager`. What the copy loads reaches
    `evaluate` untouched, so it also carries the journal and the seeds there.
    """

    def load(task_list: Any) -> Any:
        loaded = manager.load(task_list)
        for task in loaded["tasks"].values():
            if isinstance(task, PackTask):
                task.add_options(metadata)
        return {**loaded, "journal": journal, "seeds": seeds}

    passing = copy.copy(manager)
    passing.load = load
    return passing


def _encodable(section: dict[str, Any]) -> dict[str, Any]:
    """Replaces any half of a surrogate pair in a reply, over which lm-eval would fail to write the whole file."""
    text = json.dumps(section, ensure_ascii=False, default=str)
    try:
        text.encode()
    except UnicodeEncodeError:
        return json.loads(text.encode(errors="replace"))
    return section


def _flatten(nested: Mapping[Any, Any]) -> tuple[dict[str, Group], dict[str, Any]]:
    """Returns the groups and tasks of the nested form that `get_task_dict` still returns."""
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


def _installed_definition(group: Group) -> catalog.GroupDefinition | None:
    """Returns the weights of an installed group of benchmark tasks. For any other group, lm-eval's rules hold."""
    if group.has_aggregation or not all(isinstance(task, PackTask) for task in group.get_all_tasks()):
        return None
    declared = catalog.group(group.name)
    return declared if declared and list(declared.members) == group.child_names else None


def _add_users_group(results: Results, group: Group) -> None:
    """Adds the row of a user's group as lm-eval would have, now that the rows of its members exist."""
    row = group.aggregate(results["results"])
    leaves = [task.task_name for task in group.get_all_tasks()]
    records = results[KEY]["tasks"]
    marks = [mark for name in leaves if name in records for mark in records[name]["marks"]]
    partial = any(name not in results["results"] for name in leaves)
    row["alias"] = with_marks(row["alias"], marks + ["partial"] * partial)
    results["results"][group.name] = row
    if group.has_aggregation:
        results.setdefault("groups", {})[group.name] = dict(row)
    results["group_subtasks"][group.name] = group.child_names
    results["versions"][group.name] = group.version
    evaluator_utils._propagate_higher_is_better([group], results["higher_is_better"])
    evaluator_utils._propagate_num_fewshot([group], results["n-shot"])
