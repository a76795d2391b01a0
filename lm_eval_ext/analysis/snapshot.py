"""Reduces a saved run to the snapshot that comparisons and baselines work on."""

import math
from collections.abc import Sequence

import msgspec

from lm_eval_ext.analysis.measures import Measure, Snapshot, compact
from lm_eval_ext.analysis.other_tasks import snapshot_other_tasks
from lm_eval_ext.api import Verdict
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.diagnosis import diagnose
from lm_eval_ext.results.record import Run
from lm_eval_ext.results.statistics import by_part, estimate


def take_snapshot(run: Run) -> Snapshot:
    """Returns the scores and conditions of every task and group in a run, whether or not it is the pack's."""
    conditions, measures, totals = {}, [], {}
    for name, task in run.record.tasks.items():
        if not task.verdicts:
            raise InputError(f"{run.path}: {name} has no scores. Run it without --predict_only, or score its answers.")
        if len({verdict.id for verdict in task.verdicts}) < len(task.verdicts):
            raise InputError(f"{run.path}: {name} scores an item twice. Run the evaluation again.")
        if not all(math.isfinite(verdict.score) for verdict in task.verdicts):
            raise InputError(f"{run.path}: {name} has a score that is not a number. Run the evaluation again.")
        conditions[name] = msgspec.structs.asdict(task.signature)
        measures += task_measures(name, task.verdicts, "score")
        totals[name] = measures[-1]
    for name, group in run.record.groups.items():
        if members := [(totals[task], weight) for task, weight in group.weights.items() if weight and task in totals]:
            measures.append(weighted_sum(name, members))
    others = snapshot_other_tasks(run, totals)
    model = run.record.model if run.record.model.get("name") else {**run.record.model, **others.model}
    if not measures and not others.measures:
        raise InputError(f"{run.path} holds no scores. Run lm_eval without --predict_only.")
    diagnoses = {name: found for name, task in run.record.tasks.items() if (found := task.diagnoses or diagnose(task))}
    return Snapshot(model, conditions | others.conditions, measures + others.measures, others.notes, diagnoses)


def task_measures(name: str, verdicts: Sequence[Verdict], metric: str) -> list[Measure]:
    """Returns a measure for each part of a task, if it has several, and lastly the task's total.

    The verdicts' `score` holds the value of `metric`.
    """
    parts = by_part(sorted(verdicts, key=lambda verdict: verdict.id))
    if len(parts) == 1:
        return [_item_measure(name, metric, None, *parts.values())]
    leaves = sorted(
        (_item_measure(name, metric, part or "", members) for part, members in parts.items()),
        key=lambda leaf: leaf.name,
    )
    whole = estimate(verdicts)
    total = weighted_sum(name, [(leaf, 1 / len(leaves)) for leaf in leaves])
    # An item may have verdicts in several parts, so their errors do not simply add.
    return [*leaves, msgspec.structs.replace(total, stderr=whole.stderr, size=len(whole.influence))]


def _item_measure(task: str, metric: str, part: str | None, verdicts: Sequence[Verdict]) -> Measure:
    """Returns the score of a task or of one of its parts, with its per-item values."""
    score = estimate(verdicts)
    pooled = any(verdict.counts is not None for verdict in verdicts)
    return Measure(
        task,
        metric,
        score.value,
        score.stderr,
        len(score.influence),
        part,
        fraction=pooled or all(0 <= verdict.score <= 1 for verdict in verdicts),
        aggregation="pooled_f1" if pooled else "mean",
        ids=[verdict.id for verdict in verdicts],
        items=[verdict.unit for verdict in verdicts] if any(verdict.unit != verdict.id for verdict in verdicts) else [],
        columns=[] if pooled else [[compact(verdict.score) for verdict in verdicts]],
        counts=[verdict.counts or {} for verdict in verdicts] if pooled else [],
    )


def weighted_sum(name: str, members: Sequence[tuple[Measure, float]]) -> Measure:
    """Returns the score of a group or of a task with parts, given each member and its weight."""
    errors = [weight * member.stderr for member, weight in members if member.stderr is not None]
    first = members[0][0]
    return Measure(
        name,
        first.metric,
        math.fsum(weight * (member.value or 0.0) for member, weight in members),
        math.hypot(*errors) if len(errors) == len(members) else None,
        sum(member.size for member, _ in members),
        higher_is_better=first.higher_is_better,
        secondary=first.secondary,
        fraction=all(member.fraction for member, _ in members),
        members={member.name: weight for member, weight in members},
    )
