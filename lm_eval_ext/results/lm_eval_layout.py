"""Arranges the results of tasks and groups in the layout of lm-eval's results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from lm_eval_ext import __version__
from lm_eval_ext.api import Verdict
from lm_eval_ext.catalog import GroupDefinition, leaves_among
from lm_eval_ext.results.groups import weigh
from lm_eval_ext.results.record import FORMAT, KEY, GroupRecord, Record, TaskRecord
from lm_eval_ext.results.samples import sample_log
from lm_eval_ext.results.statistics import UPSTREAM, by_part, estimate
from lm_eval_ext.results.task_result import TaskResult

# For each metric: its value and its standard error.
Figures = dict[str, tuple[float, float | None]]
SECTIONS = ("results", "group_subtasks", "configs", "versions", "n-shot", "higher_is_better", "n-samples")


def to_lm_eval_results(
    task_results: Sequence[TaskResult],
    groups: Mapping[str, GroupDefinition],
    model: Mapping[str, Any],
    with_samples: bool,
) -> dict[str, Any]:
    """Returns lm-eval's sections with a row for each task, subtask and group, and the pack's record under `KEY`."""
    results: dict[str, Any] = {section: {} for section in SECTIONS}
    by_name = {result.name: result for result in task_results}
    figures = {name: _task_figures(result) for name, result in by_name.items()}
    for name, result in by_name.items():
        _add_task(results, result, figures[name])
    sizes = {name: _full_size(result) for name, result in by_name.items()}
    weighed = {name: group for name in groups if (group := weigh(name, groups, sizes)).weights}
    for name, group in weighed.items():
        members = [by_name[task] for task in leaves_among(name, groups) if task in by_name]
        _add_group(results, name, group, members, figures)
        results["group_subtasks"][name] = list(groups[name].members)
    record = Record(FORMAT, __version__, dict(model), {name: each.record for name, each in by_name.items()}, weighed)
    results[KEY] = msgspec.to_builtins(record)
    if with_samples:
        results["samples"] = {name: sample_log(result) for name, result in by_name.items()}
    return results


def with_marks(alias: str, marks: Iterable[str]) -> str:
    """Returns a row's label with its marks, such as `(sample)`, after it."""
    return alias + "".join(f" ({mark})" for mark in dict.fromkeys(marks))


def _full_size(result: TaskResult) -> float:
    """Estimates how many verdicts the task has when all of its items run."""
    return len(result.positions) * (len(result.verdicts) / len(result.record.answers) or 1)


def _figures(verdicts: Sequence[Verdict], metrics: Iterable[str]) -> Figures:
    estimates = {metric: estimate(verdicts, metric) for metric in metrics}
    return {metric: (found.value, found.stderr) for metric, found in estimates.items()}


def _task_figures(result: TaskResult) -> Figures:
    verdicts = result.verdicts
    if not verdicts:
        return {}
    figures = _figures(verdicts, ["score", *dict.fromkeys(name for verdict in verdicts for name in verdict.metrics)])
    figures |= {name: (value, None) for name, value in result.record.metrics.items()}
    return figures | _losses([result])


def _losses(task_results: Sequence[TaskResult]) -> Figures:
    """Returns the share of replies that could not be read, and the shares of items that were too long or refused."""
    parsed = [verdict.parsed for result in task_results for verdict in result.verdicts]
    too_long = sum(_too_long_items(result.record) for result in task_results)
    items = sum(len(result.record.answers) for result in task_results)
    figures: Figures = {"unparsed": (parsed.count(False) / len(parsed), None)}
    refused = sum(result.record.replies.get("refused_items", 0) for result in task_results)
    return figures | {
        name: (lost / items, None) for name, lost in (("too_long", too_long), ("refused", refused)) if lost
    }


def _too_long_items(record: TaskRecord) -> float:
    """Some saved runs count only prompts. Each copy of an item has its own, and a dialogue ends at its first."""
    verdicts_per_item = len(record.verdicts) / len(record.answers) or 1
    estimated = min(record.replies.get("too_long", 0) / verdicts_per_item, len(record.answers))
    return record.replies.get("too_long_items", estimated)


def _add_row(
    results: dict[str, Any], name: str, alias: str, size: int, figures: Figures, members: Sequence[TaskResult]
) -> None:
    """`members` are the tasks that the row is made of."""
    filters = {member.filter_name for member in members}
    filter_name = filters.pop() if len(filters) == 1 else "none"
    row: dict[str, Any] = {"name": name, "alias": alias, "sample_len": size}
    for metric, (value, stderr) in figures.items():
        row[f"{metric},{filter_name}"] = float(value)
        row[f"{metric}_stderr,{filter_name}"] = "N/A" if stderr is None else stderr
    results["results"][name] = row
    lower = {"unparsed", "too_long", "refused"}.union(*(member.lower_is_better for member in members))
    results["higher_is_better"][name] = {metric: metric not in lower for metric in figures}
    results["versions"][name] = members[0].record.signature.version
    results["n-shot"][name] = members[0].record.signature.fewshot or 0


def _add_task(results: dict[str, Any], result: TaskResult, figures: Figures) -> None:
    name, record = result.name, result.record
    _add_row(results, name, with_marks(result.alias, record.marks), len(record.answers), figures, [result])
    results["n-samples"][name] = {"original": len(result.positions), "effective": len(record.answers)}
    results["configs"][name] = {
        "task": name,
        "dataset_name": record.signature.task,
        "output_type": "generate_until",
        "num_fewshot": record.signature.fewshot or 0,
        # lm-eval's loggers expect each of these in every line of the sample log.
        "metric_list": [
            {"metric": metric, "aggregation": "mean", "higher_is_better": metric not in result.lower_is_better}
            for metric in result.item_metrics
        ],
        "metadata": {"version": record.signature.version, "signature": str(record.signature)},
    }
    for part, verdicts in by_part(result.verdicts).items():
        if part is not None:
            # lm-eval's loggers split a row's name at slashes, so a division sign stands in for one.
            row = f"{name}::{part}".replace("/", "\N{DIVISION SLASH}")
            shown = ["score", *([UPSTREAM] if UPSTREAM in verdicts[0].metrics else [])]
            _add_row(results, row, part, len(verdicts), _figures(verdicts, shown), [result])
            results["group_subtasks"].setdefault(name, []).append(row)


def _add_group(
    results: dict[str, Any],
    name: str,
    group: GroupRecord,
    members: Sequence[TaskResult],
    figures: Mapping[str, Figures],
) -> None:
    weighted = [(weight, figures[task]) for task, weight in group.weights.items()]
    if any(UPSTREAM in found for _, found in weighted):
        # A task that never departs from upstream has no separate figure.
        weighted = [(weight, {UPSTREAM: found["score"], **found}) for weight, found in weighted]
    totals: Figures = {}
    for metric in weighted[0][1]:
        if all(metric in found for _, found in weighted):
            errors = [None if (error := found[metric][1]) is None else weight * error for weight, found in weighted]
            stderr = None if None in errors else math.hypot(*filter(None, errors))
            totals[metric] = math.fsum(weight * found[metric][0] for weight, found in weighted), stderr
    if totals:
        totals |= _losses(members)
    marks = [*(mark for member in members for mark in member.record.marks), *(["partial"] if group.missing else [])]
    size = sum(len(member.record.answers) for member in members)
    _add_row(results, name, with_marks(name, marks), size, totals, members)
    results.setdefault("groups", {})[name] = dict(results["results"][name])
