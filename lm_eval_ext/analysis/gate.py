"""The regression gate, which decides whether a run's scores fell by more than chance and the tolerance allow."""

from collections.abc import Container, Mapping
from difflib import get_close_matches

from lm_eval_ext.analysis import conditions
from lm_eval_ext.analysis.display import describe_diagnoses, list_topics
from lm_eval_ext.analysis.findings import Comparison, GateFinding, in_table_order, measure_change, start_finding
from lm_eval_ext.analysis.gate_config import GateConfig, GateRule
from lm_eval_ext.analysis.group_weights import same_weights, with_run_weights
from lm_eval_ext.analysis.judging import apply_demands, judge, judge_by_tolerance
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot
from lm_eval_ext.analysis.pairing import pair_all
from lm_eval_ext.analysis.secondary_measures import GATED_BY_DEFAULT
from lm_eval_ext.analysis.whole_run import TaskChange, lone_measures, pool_tasks
from lm_eval_ext.errors import InputError


def compare(before: Snapshot, after: Snapshot, config: GateConfig) -> Comparison:
    """Returns a finding for each gated measure of the baseline `before`, judged against the run `after`."""
    before, reweighted = with_run_weights(before, after)
    _check_patterns(before, config)
    new_measures, incomparable = after.by_key(), incomparable_reasons(before, after)
    rules = {
        old.key: _checked_rule(old, config)
        for old in before.measures
        if not old.secondary
        or config.names_metric(old)
        or (old.key not in incomparable and _has_lost_replies(old, new_measures[old.key], before))
    }
    lossless = _lossless_tasks(before, rules, incomparable, config)
    pairings = pair_all(before.narrowed_to([*rules, *(old.key for old in lossless)]), after)
    findings, tested, task_changes = {}, [], []
    skipped: set[MeasureKey] = set()
    group_tolerances = _group_tolerances(before, rules)
    for old in (measure for measure in before.measures if measure.key in rules):
        new, rule = new_measures.get(old.key), rules[old.key]
        finding = findings[old.key] = start_finding(old, new)
        finding.tolerance = rule.tolerance or 0
        if rule.skip or any((name, old.metric) in skipped for name in old.members):
            skipped.add(old.key)
        has_limits = rule.floor is not None or rule.ceiling is not None
        if rule.skip or (not has_limits and old.key in skipped):
            finding.status, finding.reason = "skip", "Skipped in the config." if rule.skip else "A member is skipped."
        elif new is None or old.key in incomparable:
            finding.status, finding.reason = "error", incomparable[old.key]
        elif old.key in skipped:
            finding.difference = (new.value or 0.0) - (old.value or 0.0)
            finding.reason = "A member is skipped, so only its limits are checked."
        elif change := measure_change(finding, old, new, pairings.get(old.key)):
            tested.append(change)
            if old.name in before.conditions:
                task_changes.append(TaskChange(old, new, max(finding.tolerance, group_tolerances.get(old.key, 0.0))))
        else:
            judge_by_tolerance(finding)
    if all(finding.status == "skip" for finding in findings.values()):
        raise InputError("The config skips every task, so nothing would be compared.")
    task_changes += [TaskChange(old, new_measures[old.key], config.rule(old).tolerance or 0) for old in lossless]
    whole_run = pool_tasks(task_changes, pairings)
    judge(tested, whole_run, lone_measures(task_changes, pairings), config.false_alarms)
    for key, finding in findings.items():
        apply_demands(finding, rules[key])
    ordered = in_table_order(list(findings.values()))
    return Comparison(
        before.title,
        after.title,
        config.false_alarms,
        ordered,
        _notes(before, after, ordered, reweighted),
        [pooled.finding for pooled in whole_run],
        describe_diagnoses({"The baseline": before.diagnoses, "The run": after.diagnoses}),
        tasks=list(dict.fromkeys(f.task for f in ordered if f.method and f.task in before.conditions)),
    )


def _has_lost_replies(old: Measure, new: Measure, before: Snapshot) -> bool:
    """Returns whether this is a task's count of lost replies that is not zero in both runs."""
    return old.metric in GATED_BY_DEFAULT and old.name in before.conditions and bool(old.value or new.value)


def _lossless_tasks(
    before: Snapshot, rules: Mapping[MeasureKey, GateRule], incomparable: Container[MeasureKey], config: GateConfig
) -> list[Measure]:
    """Returns the tasks' counts of lost replies that have no row, being zero, but belong in the whole run's share."""
    gated = {metric for (_, metric), rule in rules.items() if metric in GATED_BY_DEFAULT and not rule.skip}
    return [
        old
        for old in before.measures
        if old.metric in gated
        and old.name in before.conditions
        and not (old.key in rules or old.key in incomparable or config.rule(old).skip)
    ]


def _group_tolerances(before: Snapshot, rules: Mapping[MeasureKey, GateRule]) -> dict[MeasureKey, float]:
    """Returns the largest tolerance of each task's groups. The whole run must allow what a group is allowed."""
    tolerances: dict[MeasureKey, float] = {}
    for group in (measure for measure in before.measures if measure.key in rules):
        for key in ((name, group.metric) for name in group.members):
            tolerances[key] = max(tolerances.get(key, 0.0), rules[group.key].tolerance or 0.0)
    return tolerances


def _check_patterns(before: Snapshot, config: GateConfig) -> None:
    used = {pattern for measure in before.measures for pattern in config.matching_patterns(measure)}
    if unused := [pattern for pattern in config.tasks if pattern not in used]:
        names = {measure.name + f"/{measure.metric}" * ("/" in unused[0]) for measure in before.measures}
        close = get_close_matches(unused[0].lower(), names, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else "Mend or remove it."
        if "/" in unused[0] and _tasks_with_only_a_score(before):
            hint = "That baseline holds only `score`. Write it again with `lm-eval-ext baseline`."
        raise InputError(f"The config names '{unused[0]}', which matches nothing in the baseline. {hint}")


def _checked_rule(measure: Measure, config: GateConfig) -> GateRule:
    """Returns the measure's rule, and refuses one under which anything or nothing would pass."""
    rule = config.rule(measure)
    if measure.fraction and not rule.skip and (rule.tolerance or 0) > 0.5:
        raise InputError(
            f"{measure.name} scores from 0 to 1, so a tolerance of {rule.tolerance:g} lets "
            "anything pass. For two points, write 0.02."
        )
    if rule.require_power and not rule.skip and not rule.tolerance:
        raise InputError(f"require_power asks for enough items to detect the tolerance. Give {measure.name} one.")
    return rule


def incomparable_reasons(before: Snapshot, after: Snapshot) -> dict[MeasureKey, str]:
    """Returns the reason for each measure of `before` that cannot be compared with `after`."""
    old_measures, new_measures, incomparable = before.by_key(), after.by_key(), {}
    present = {measure.task for measure in after.measures}
    mismatches = {
        task: list(conditions.differences(settings, after.conditions.get(task, {})))
        for task, settings in before.conditions.items()
    }
    for old in before.measures:
        new = new_measures.get(old.key)
        # The model's replies decide which items have a metric such as `valid`, so only the scored items must agree.
        scored = (old.name, "score") if old.secondary else old.key
        both = scored in old_measures and scored in new_measures
        item_mismatch = conditions.describe_item_mismatch(old_measures[scored], new_measures[scored]) if both else None
        if old.task not in present:
            incomparable[old.key] = "The run lacks it. Run it, or skip it in the config."
        elif mismatch := ", ".join(mismatches.get(old.task, ())) or item_mismatch:
            incomparable[old.key] = (
                f"The runs differ in {mismatch}. Run both alike, or renew the baseline. "
                "To choose between two models or set-ups, add --models."
            )
        elif new is None:
            incomparable[old.key] = "The run lacks this part or metric. Run both alike, or renew the baseline."
        elif any((name, old.metric) in incomparable for name in old.members):
            incomparable[old.key] = "Some of its members cannot be compared."
        elif old.metric == "score" and not same_weights(old, new):
            incomparable[old.key] = "It has other members in the run. Run both alike, or renew the baseline."
        elif old.value is None or new.value is None:
            incomparable[old.key] = (
                f"The {'baseline' if old.value is None else 'run'} has no finite value for it: it is infinite (or "
                "beyond 1e100), NaN or not a number at all. Mend that run, or skip it in the config."
            )
    return incomparable


def _tasks_with_only_a_score(snapshot: Snapshot) -> list[str]:
    """Returns the pack's tasks that have no secondary measures, as in a baseline of format 1."""
    keys = snapshot.by_key()
    return [task for task in snapshot.conditions if (task, "score") in keys and (task, "unparsed") not in keys]


def _notes(before: Snapshot, after: Snapshot, findings: list[GateFinding], reweighted: list[str]) -> list[str]:
    """Returns notes on the tasks that were left out, reweighted, not paired, or compared with unchecked settings."""
    compared = dict.fromkeys(finding.task for finding in findings if finding.method)
    topics = {
        "Not in the baseline, so not compared": [task for task in after.conditions if task not in before.conditions],
        "The baseline's score is recomputed with the run's weights, which differ from its own": reweighted,
        "Compared by standard errors, which finds less than pairing (add --log_samples to both runs)": [
            finding.task for finding in findings if finding.method == "standard errors" and finding.is_score
        ],
        "Saved answers do not record how they were generated, so that is unchecked": [
            task
            for task, settings in before.conditions.items()
            if task in compared and conditions.unrecorded_settings(settings, after.conditions.get(task, {}))
        ],
        "The baseline holds only `score`, so unreadable replies are not gated (write it again)": [
            task for task in _tasks_with_only_a_score(before) if task in compared
        ],
    }
    return list(dict.fromkeys([*list_topics(topics), *before.notes, *after.notes]))
