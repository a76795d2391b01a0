"""Builds the measures that the pack's tasks have beside `score`: named metrics, lost replies and token counts."""

import math
from collections.abc import Iterator, Mapping

import msgspec

from lm_eval_ext.analysis.measures import Measure
from lm_eval_ext.analysis.other_tasks import finite, read_lm_eval_results
from lm_eval_ext.analysis.snapshot import task_measures, weighted_sum
from lm_eval_ext.api import Verdict
from lm_eval_ext.results.record import Run, TaskRecord
from lm_eval_ext.results.statistics import UPSTREAM, estimate

# The gate judges any other secondary measure only where its config names the metric.
GATED_BY_DEFAULT = ("unparsed", "too_long", "refused")
USAGE_METRICS = ("prompt_tokens", "output_tokens", "thinking_tokens", "requests")
LOWER_IS_BETTER = (*GATED_BY_DEFAULT, "cut_off", *USAGE_METRICS)


def secondary_measures(run: Run) -> list[Measure]:
    """Returns the secondary measures of the pack's tasks, followed by those of its groups."""
    directions = read_lm_eval_results(run).higher_is_better
    measures = []
    for name, task in run.record.tasks.items():
        declared = directions.get(name) or {}
        found = (*_lost_replies(name, task), *_usage(name, task), *_named_metrics(name, task))
        # A metric that the task itself reports keeps its name.
        for measure in {measure.key: measure for measure in found if measure.metric != "score"}.values():
            direction = declared.get(measure.metric, measure.metric not in LOWER_IS_BETTER)
            measures.append(msgspec.structs.replace(measure, secondary=True, higher_is_better=direction is not False))
    by_metric: dict[str, dict[str, Measure]] = {}
    for measure in measures:
        by_metric.setdefault(measure.metric, {})[measure.name] = measure
    for name, group in run.record.groups.items():
        for metric, members in by_metric.items():
            if group.weights and all(task in members and members[task].value is not None for task in group.weights):
                weights = _pooled_weights(group.weights, members) if metric in LOWER_IS_BETTER else group.weights
                measures.append(weighted_sum(name, [(members[task], w) for task, w in weights.items() if w]))
    return measures


def _pooled_weights(tasks: Mapping[str, float], members: Mapping[str, Measure]) -> dict[str, float]:
    """Lost replies and tokens are counted over all of a group's items, whatever the weights of its score."""
    sizes = {task: len(members[task].ids) or members[task].size for task in tasks}
    total = sum(sizes.values())
    return {task: size / total for task, size in sizes.items()}


def _named_metrics(name: str, task: TaskRecord) -> Iterator[Measure]:
    size = len(task.answers)
    for metric in dict.fromkeys(metric for verdict in task.verdicts for metric in verdict.metrics):
        verdicts = [verdict for verdict in task.verdicts if metric in verdict.metrics]
        if metric in task.metrics:
            continue
        if any(finite(verdict.metrics[metric]) is None for verdict in verdicts):
            yield Measure(name, metric, None, None, size)
        elif metric == UPSTREAM and any(verdict.counts is not None for verdict in verdicts):
            # Each verdict repeats upstream's pooled figure, so these are not the items' own scores.
            whole = estimate(verdicts, metric)
            yield Measure(name, metric, whole.value, whole.stderr, size, fraction=0 <= whole.value <= 1)
        else:
            scores = [Verdict(each.id, each.metrics[metric], each.item, each.part) for each in verdicts]
            yield from task_measures(name, scores, metric)
    yield from (Measure(name, metric, finite(value), None, size) for metric, value in task.metrics.items())


def _lost_replies(name: str, task: TaskRecord) -> Iterator[Measure]:
    yield from task_measures(name, [Verdict(v.id, float(not v.parsed), v.item) for v in task.verdicts], "unparsed")
    counts, items = task.replies, len(task.answers)
    if not counts.get("total"):
        return
    # Some saved runs count only the prompts that were too long, of which an item may have several.
    too_long = counts.get("too_long_items", counts.get("too_long", 0) * items / counts["total"])
    shares = {
        "too_long": too_long / items,
        "refused": counts.get("refused_items", 0) / items,
        "cut_off": counts.get("cut_off", 0) / counts["total"],
    }
    # Only the totals are saved, so these shares cannot be paired.
    for metric, share in shares.items():
        stderr = math.sqrt(max(share * (1 - share), 0) / max(items - 1, 1))
        yield Measure(name, metric, share, stderr, items, fraction=True)


def _usage(name: str, task: TaskRecord) -> Iterator[Measure]:
    """Yields the mean of each count per item."""
    if task.usage is None or not task.usage.requests:
        return
    ids = sorted(task.answers)
    for metric in USAGE_METRICS:
        if task.item_usage:
            column = [getattr(task.item_usage.get(item), metric, 0) for item in ids]
            mean = sum(column) / len(ids)
            yield Measure(name, metric, mean, None, len(ids), aggregation="mean", ids=ids, columns=[column])
        else:
            yield Measure(name, metric, getattr(task.usage, metric) / len(ids), None, len(ids))
