"""Outcomes in the layout of lm-eval's results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from lm_eval_ext import __version__, catalog
from lm_eval_ext.api import Verdict
from lm_eval_ext.results.groups import weigh
from lm_eval_ext.results.record import FORMAT, KEY, GroupRecord, Record
from lm_eval_ext.results.samples import sample_log
from lm_eval_ext.results.statistics import UPSTREAM, by_part, estimate
from lm_eval_ext.results.task_result import TaskResult

# By metric: the value and its standard error.
Figures = dict[str, tuple[float, float | None]]
SECTIONS = ("results", "group_subtasks", "configs", "versions", "n-shot", "higher_is_better", "n-samples")


def to_lm_eval_results(
    task_results: Sequence[TaskResult], groups: Iterable[str], model: Mapping[str, Any], with_samples: bool
) -> dict[str, Any]:
    results: dict[str, Any] = {section: {} for section in SECTIONS}
    figures = {result.name: _task_figures(result) for result in task_results}
    for result in task_results:
        _add_task(results, result, figures[result.name])
    by_name = {result.name: result for result in task_results}
    sizes = {name: max(len(result.verdicts), 1) for name, result in by_name.items()}
    weighed = {name: group for name in groups if (group := weigh(name, sizes)).weights}
    for name, group in weighed.items():
        _add_group(results, name, group, by_name, figures)
    record = Record(FORMAT, __version__, dict(model), {name: o.record for name, o in by_name.items()}, weighed)
    results[KEY] = msgspec.to_builtins(record)
    if with_samples:
        results["samples"] = {result.name: sample_log(result) for result in task_results}
    return results


def _figures(verdicts: Sequence[Verdict], metrics: Iterable[str]) -> Figures:
    estimates = {metric: estimate(verdicts, metric) for metric in metrics}
    return {metric: (found.value, found.stderr) for metric, found in estimates.items()}


def _task_figures(result: TaskResult) -> Figures:
    verdicts, record = result.verdicts, result.record
    if not verdicts:
        return {}
    figures = _figures(verdicts, ["score", *dict.fromkeys(name for verdict in verdicts for name in verdict.metrics)])
    figures |= {name: (value, None) for name, value in record.metrics.items()}
    return figures | _losses([result])


def _losses(task_results: Sequence[TaskResult]) -> Figures:
    """The shares of replies that could not be read, and of prompts that did not fit."""
    parsed = [verdict.parsed for result in task_results for verdict in result.verdicts]
    too_long, total = (sum(o.record.replies.get(name, 0) for o in task_results) for name in ("too_long", "total"))
    figures: Figures = {"unparsed": (parsed.count(False) / len(parsed), None)}
    return figures | ({"too_long": (too_long / total, None)} if too_long else {})


def _add_row(results: dict[str, Any], name: str, alias: str, size: int, figures: Figures, like: TaskResult) -> None:
    row: dict[str, Any] = {"name": name, "alias": alias, "sample_len": size}
    for metric, (value, stderr) in figures.items():
        row[f"{metric},none"] = float(value)
        row[f"{metric}_stderr,none"] = "N/A" if stderr is None else stderr
    results["results"][name] = row
    lower = {"unparsed", "too_long", *like.lower_is_better}
    results["higher_is_better"][name] = {metric: metric not in lower for metric in figures}
    results["versions"][name] = like.record.signature.version
    results["n-shot"][name] = like.record.signature.fewshot or 0


def _marked(alias: str, marks: Iterable[str]) -> str:
    return alias + "".join(f" ({mark})" for mark in dict.fromkeys(marks))


def _add_task(results: dict[str, Any], result: TaskResult, figures: Figures) -> None:
    name, record = result.name, result.record
    _add_row(results, name, _marked(result.alias, record.marks), len(record.answers), figures, result)
    results["n-samples"][name] = {"original": len(result.positions), "effective": len(record.answers)}
    results["configs"][name] = {
        "task": name,
        "dataset_name": record.signature.task,
        "output_type": "generate_until",
        "num_fewshot": record.signature.fewshot or 0,
        "metadata": {"version": record.signature.version, "signature": str(record.signature)},
    }
    for part, verdicts in by_part(result.verdicts).items():
        if part is not None:
            row = f"{name}::{part}"
            shown = ["score", *([UPSTREAM] if UPSTREAM in verdicts[0].metrics else [])]
            _add_row(results, row, part, len(verdicts), _figures(verdicts, shown), result)
            results["group_subtasks"].setdefault(name, []).append(row)


def _add_group(
    results: dict[str, Any],
    name: str,
    group: GroupRecord,
    task_results: Mapping[str, TaskResult],
    figures: Mapping[str, Figures],
) -> None:
    members = [task_results[task] for task in catalog.leaves(name) if task in task_results]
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
    _add_row(results, name, _marked(name, marks), size, totals, members[0])
    results.setdefault("groups", {})[name] = dict(results["results"][name])
    results["group_subtasks"][name] = list(getattr(catalog.group(name), "members", ()))
