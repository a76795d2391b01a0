"""Says which of two models or set-ups is better on the same questions, however they were asked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from lm_eval_ext.analysis.conditions import differences
from lm_eval_ext.analysis.display import describe_diagnoses, list_topics
from lm_eval_ext.analysis.findings import Comparison, Tested, in_table_order, measure_change, start_finding
from lm_eval_ext.analysis.measures import Measure, Snapshot
from lm_eval_ext.analysis.pairing import pair_all
from lm_eval_ext.analysis.secondary_measures import GATED_BY_DEFAULT
from lm_eval_ext.analysis.shared_items import on_shared_items
from lm_eval_ext.analysis.significance import holm, min_testable_size
from lm_eval_ext.analysis.whole_run import TaskChange, pool_tasks
from lm_eval_ext.errors import InputError

LEVEL = 0.05
# These conditions say which questions were asked and how they are scored. All others may differ.
QUESTION_CONDITIONS = ("version", "data", "dataset", "documents", "limit")
# These conditions follow from the number of items, as well as from the data and the prompts.
ITEM_CONDITIONS = ("items", "documents", "prompts", "task hash")
MODEL_TRAITS = ("class", "device", "dtype", "fp8", "world_size")
SHOWN_METRICS = (*GATED_BY_DEFAULT, "cut_off", "output_tokens")


def compare_models(first: Snapshot, second: Snapshot) -> Comparison:
    """Returns a finding for each score that both runs have. `first` is called A, and `second` is called B."""
    topics: dict[str, list[str]] = defaultdict(list)
    tasks = _tasks_with_the_same_questions(first, second, topics)
    wanted = [m for m in first.measures if m.task in tasks or m.task not in first.conditions]
    a, b = on_shared_items(msgspec.structs.replace(first, measures=wanted), second)
    others, originals = b.by_key(), (first.by_key(), second.by_key())
    pairs = [(old, others[old.key]) for old in a.measures if _is_shown(old, others[old.key], tasks)]
    pairings = pair_all(a.narrowed_to({old.key for old, _ in pairs}), b)
    findings, tested, task_changes = [], [], []
    for old, new in pairs:
        if old.value is None or new.value is None:
            topics["Not compared, as a run's value is infinite, NaN or missing"].append(old.name)
            continue
        findings.append(start_finding(old, new))
        findings[-1].status = "unclear"
        if change := measure_change(findings[-1], old, new, pairings.get(old.key)):
            tested.append(change)
        if old.name in tasks and not old.secondary:
            task_changes.append(TaskChange(old, new))
        if old.part is None and any(run[old.key].size != old.size for run in originals):
            topics["Scored on only the items that both runs have"].append(old.name)
    listed = {old.task for old, _ in pairs}
    compared = list(dict.fromkeys(finding.task for finding in findings if finding.task in tasks))
    topics["Not compared, as the runs have no items in common, or other numbers of items and no sample logs"] = [
        task for task in tasks if task not in listed
    ]
    notes = [*list_topics(topics), *first.notes, *second.notes]
    if not findings:
        raise InputError(" ".join(["The runs have no scores on the same questions.", *notes]))
    whole_run = pool_tasks(task_changes, pairings)
    # The whole run, or the only task, answers the main question, so it is not adjusted for the other rows.
    headline = whole_run or [
        change for change in tested if [change.finding.name] == compared and change.finding.is_score
    ]
    _name_winners(headline)
    _name_winners([change for change in tested if change not in headline])
    if traits := list(differences(*({name: run.model.get(name) for name in MODEL_TRAITS} for run in (first, second)))):
        notes.insert(0, f"The models differ in {', '.join(traits)}.")
    return Comparison(
        first.title,
        second.title,
        LEVEL,
        in_table_order(findings),
        list(dict.fromkeys(notes)),
        [pooled.finding for pooled in whole_run],
        describe_diagnoses({"A": first.diagnoses, "B": second.diagnoses}),
        mode="models",
        tasks=compared,
    )


def _tasks_with_the_same_questions(first: Snapshot, second: Snapshot, topics: dict[str, list[str]]) -> dict[str, None]:
    """Returns the tasks to compare. Adds to `topics` why others are left out, and how the runs' settings differ."""
    tasks: dict[str, None] = {}
    for task in first.conditions | second.conditions:
        if task not in first.conditions or task not in second.conditions:
            topics[f"Only in {'A' if task in first.conditions else 'B'}, so not compared"].append(task)
            continue
        one, other = first.conditions[task], second.conditions[task]
        ignored = ITEM_CONDITIONS if one.get("items") != other.get("items") else ("task hash",)
        one, other = (_without(settings, ignored) for settings in (one, other))
        questions = {name: value for name, value in one.items() if name in QUESTION_CONDITIONS}
        if mismatch := ", ".join(differences(questions, other)):
            topics[f"Not compared, as the questions differ in {mismatch}"].append(task)
            continue
        tasks[task] = None
        for difference in differences(one, other):
            topics[f"The runs differ in {difference}"].append(task)
    return tasks


def _without(settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}


def _is_shown(old: Measure, new: Measure, tasks: Mapping[str, None]) -> bool:
    if old.secondary:
        return old.metric in SHOWN_METRICS and old.name in tasks and bool(old.value or new.value)
    # A group whose members are unknown may hold a task that has other questions.
    return old.task in tasks or bool(old.members)


def _name_winners(family: Sequence[Tested]) -> None:
    """Sets each finding's status by a two-sided test, adjusted for the findings that are large enough to test."""
    min_size = min_testable_size([change.significance.size for change in family], LEVEL / 2)
    testable = [change for change in family if change.significance.size >= min_size]
    p_values = [min(2 * change.significance.p_lower, 2 * change.significance.p_higher, 1.0) for change in testable]
    for finding, _, _ in family:
        finding.status = "unclear"
    for (finding, _, _), p_value in zip(testable, holm(p_values), strict=True):
        finding.p_value = p_value
        if p_value <= LEVEL and finding.higher_is_better is None:
            finding.reason = "The runs differ, but the task does not say whether higher is better."
        elif p_value <= LEVEL:
            finding.status = "A better" if finding.drop > 0 else "B better"
