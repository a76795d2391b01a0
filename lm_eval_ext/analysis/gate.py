"""The regression gate, which decides whether a run's scores fell by more than chance and the tolerance allow."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal

from lm_eval_ext.analysis import conditions
from lm_eval_ext.analysis.display import join_truncated
from lm_eval_ext.analysis.gate_config import GateConfig, GateRule
from lm_eval_ext.analysis.group_weights import same_weights, with_run_weights
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot
from lm_eval_ext.analysis.pairing import ROUNDING, Pairing, pair_all, significance_of
from lm_eval_ext.analysis.significance import Significance, holm, min_testable_size
from lm_eval_ext.errors import InputError

Status = Literal["pass", "better", "too small", "fail", "error", "skip"]
TOO_FEW = "Too few items to detect a drop."


@dataclass
class GateFinding:
    """The gate's result for one measure. A difference is the run's value minus the baseline's.

    The names of the fields are keys in the output of `compare --json`.
    """

    task: str
    name: str
    metric: str
    baseline: float | None
    run: float | None = None
    difference: float | None = None
    status: Status = "pass"
    reason: str = ""
    higher_is_better: bool | None = True
    size: int = 0
    tolerance: float = 0.0
    method: Literal["paired", "standard errors", "tolerance only"] | None = None
    interval: tuple[float, float] | None = None
    # This is the p-value of a change for the worse, adjusted for the number of findings tested.
    p_value: float | None = None
    # This is the smallest drop that would be caught four times in five, or None if the measure was not tested.
    detectable: float | None = None
    # These lists hold the ids of the items that changed, starting with those that moved the score most.
    worse: list[str] = field(default_factory=list)
    better: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    """All findings on one pair of runs. The names of the fields are keys in the output of `compare --json`."""

    baseline: str
    run: str
    false_alarms: float
    findings: list[GateFinding]
    notes: list[str]

    def with_status(self, *statuses: Status) -> list[GateFinding]:
        return [finding for finding in self.findings if finding.status in statuses]

    @property
    def exit_status(self) -> int:
        return 2 if self.with_status("error") else 1 if self.with_status("fail") else 0

    def by_task(self) -> dict[str, list[GateFinding]]:
        tasks = defaultdict(list)
        for finding in self.findings:
            tasks[finding.task].append(finding)
        return dict(tasks)


def compare(before: Snapshot, after: Snapshot, config: GateConfig) -> Comparison:
    """Returns a finding for each measure of the baseline `before`, judged against the run `after`."""
    before, reweighted = with_run_weights(before, after)
    rules = _rules(before, config)
    new_measures, incomparable, pairings = after.by_key(), incomparable_reasons(before, after), pair_all(before, after)
    findings, tested = {}, []
    skipped: set[MeasureKey] = set()
    for old in before.measures:
        new, rule = new_measures.get(old.key), rules[old.key]
        finding = findings[old.key] = GateFinding(old.task, old.name, old.metric, old.value, new.value if new else None)
        finding.size, finding.higher_is_better, finding.tolerance = old.size, old.higher_is_better, rule.tolerance or 0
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
        elif significance := _measure_change(finding, old, new, pairings.get(old.key)):
            tested.append((finding, significance, old.fraction))
    if all(finding.status == "skip" for finding in findings.values()):
        raise InputError("The config skips every task, so nothing would be compared.")
    _judge_significance(tested, config.false_alarms)
    for key, finding in findings.items():
        _apply_limits(finding, rules[key])
    # Each task's total is listed above its parts.
    task_order = {task: position for position, task in enumerate(dict.fromkeys(f.task for f in findings.values()))}
    ordered = sorted(findings.values(), key=lambda finding: (task_order[finding.task], finding.name != finding.task))
    notes = _notes(before, after, ordered, reweighted)
    return Comparison(before.title, after.title, config.false_alarms, ordered, notes)


def _rules(before: Snapshot, config: GateConfig) -> dict[MeasureKey, GateRule]:
    """Returns the rule for each baseline measure, and refuses unmatched patterns and tolerances that pass anything."""
    used = {pattern for measure in before.measures for pattern in config.matching_patterns(measure)}
    if unused := [pattern for pattern in config.tasks if pattern not in used]:
        close = get_close_matches(unused[0].lower(), {measure.name for measure in before.measures}, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else "Mend or remove it."
        raise InputError(f"The config names '{unused[0]}', which matches nothing in the baseline. {hint}")
    rules = {measure.key: config.rule(measure) for measure in before.measures}
    for measure in before.measures:
        if measure.fraction and not rules[measure.key].skip and (rules[measure.key].tolerance or 0) > 0.5:
            raise InputError(
                f"{measure.name} scores from 0 to 1, so a tolerance of {rules[measure.key].tolerance:g} lets "
                "anything pass. For two points, write 0.02."
            )
    return rules


def incomparable_reasons(before: Snapshot, after: Snapshot) -> dict[MeasureKey, str]:
    """Returns the reason for each measure of `before` that cannot be compared with `after`."""
    new_measures, incomparable = after.by_key(), {}
    present = {measure.task for measure in after.measures}
    mismatches = {
        task: list(conditions.differences(settings, after.conditions.get(task, {})))
        for task, settings in before.conditions.items()
    }
    for old in before.measures:
        new = new_measures.get(old.key)
        item_mismatch = conditions.describe_item_mismatch(old, new) if new else None
        if old.task not in present:
            incomparable[old.key] = "The run lacks it. Run it, or skip it in the config."
        elif mismatch := ", ".join(mismatches.get(old.task, ())) or item_mismatch:
            incomparable[old.key] = f"The runs differ in {mismatch}. Run both alike, or renew the baseline."
        elif new is None:
            incomparable[old.key] = "The run lacks this part or metric. Run both alike, or renew the baseline."
        elif any((name, old.metric) in incomparable for name in old.members):
            incomparable[old.key] = "Some of its members cannot be compared."
        elif old.metric == "score" and not same_weights(old, new):
            incomparable[old.key] = "It has other members in the run. Run both alike, or renew the baseline."
        elif old.value is None or new.value is None:
            incomparable[old.key] = "One run has no finite value for it. Mend that run, or skip it in the config."
    return incomparable


def _measure_change(finding: GateFinding, old: Measure, new: Measure, pairing: Pairing | None) -> Significance | None:
    """Fills in a finding's difference, method, interval and changed items, and returns its significance.

    Where there are neither paired items nor standard errors, the tolerance alone sets the status, and the result is
    None.
    """
    finding.difference = (new.value or 0.0) - (old.value or 0.0)
    significance = significance_of(old, new, pairing)
    finding.method = "paired" if pairing else "standard errors" if significance else "tolerance only"
    if pairing:
        direction = -1 if old.higher_is_better is False else 1
        finding.worse, finding.better = pairing.items_moving(-direction), pairing.items_moving(direction)
    if significance:
        finding.interval = significance.low, significance.high
    elif _beyond_tolerance(finding) and finding.tolerance:
        finding.status, finding.reason = "fail", f"{_change(finding)}, beyond the tolerance of {finding.tolerance:g}."
    elif _beyond_tolerance(finding):
        finding.status = "error"
        finding.reason = (
            f"{_change(finding)}, with no standard error or paired items to judge that by. "
            "Run both with --log_samples, or give it a tolerance in the config."
        )
    return significance


def _beyond_tolerance(finding: GateFinding) -> bool:
    difference = finding.difference or 0.0
    drop = {True: -difference, False: difference, None: abs(difference)}[finding.higher_is_better]
    return drop > finding.tolerance + ROUNDING


def _change(finding: GateFinding) -> str:
    return f"{'Changed' if finding.higher_is_better is None else 'Worse'} by {abs(finding.difference or 0):.4g}"


def _p_values(significance: Significance, higher_is_better: bool | None) -> tuple[float, float]:
    """Returns the p-values of a change for the worse and of a change for the better.

    Where a task does not say which direction is better, a change in either direction counts as worse.
    """
    if higher_is_better is None:
        return min(2 * significance.p_lower, 2 * significance.p_higher, 1.0), 1.0
    return (
        (significance.p_lower, significance.p_higher)
        if higher_is_better
        else (significance.p_higher, significance.p_lower)
    )


def _judge_significance(candidates: list[tuple[GateFinding, Significance, bool]], false_alarms: float) -> None:
    """Sets the status of each finding, with p-values adjusted for the number of findings that are large enough to test.

    Each candidate is a finding, its significance, and whether its metric is a fraction.
    """
    min_size = min_testable_size([significance.size for _, significance, _ in candidates], false_alarms)
    tested = [entry for entry in candidates if entry[1].size >= min_size]
    for finding, significance, _ in candidates:
        if significance.size < min_size:
            finding.status, finding.reason = "too small", TOO_FEW
    p_values = [_p_values(significance, finding.higher_is_better) for finding, significance, _ in tested]
    for (finding, significance, fraction), worse, better in zip(
        tested, holm([p for p, _ in p_values]), holm([p for _, p in p_values]), strict=True
    ):
        level = false_alarms / len(tested)
        finding.p_value, finding.detectable = worse, min(significance.detectable(level), 1.0 if fraction else math.inf)
        if worse <= false_alarms and _beyond_tolerance(finding):
            finding.status, finding.reason = "fail", f"{_change(finding)}, more than chance explains."
        elif worse <= false_alarms:
            finding.reason = f"{_change(finding)}, within the tolerance of {finding.tolerance:g}."
        elif better <= false_alarms:
            finding.status = "better"
        elif fraction and finding.detectable == 1:
            finding.status, finding.reason = "too small", TOO_FEW
        elif 0 < finding.tolerance < finding.detectable:
            finding.status, needed = "too small", significance.size_for(finding.tolerance, level)
            finding.reason = (
                f"Too small to detect a drop of {finding.tolerance:g}: "
                f"it has {significance.size:,} of about {needed:,} items needed."
            )


def _apply_limits(finding: GateFinding, rule: GateRule) -> None:
    """Fails a finding whose score in the run is below the rule's floor or above its ceiling."""
    if finding.difference is None or finding.run is None:
        return
    if rule.floor is not None and finding.run < rule.floor - ROUNDING:
        finding.status, finding.reason = "fail", f"{finding.run:.4g} is below the floor of {rule.floor:g}."
    elif rule.ceiling is not None and finding.run > rule.ceiling + ROUNDING:
        finding.status, finding.reason = "fail", f"{finding.run:.4g} is above the ceiling of {rule.ceiling:g}."


def _notes(before: Snapshot, after: Snapshot, findings: list[GateFinding], reweighted: list[str]) -> list[str]:
    """Returns notes on the tasks that were left out, reweighted, not paired, or compared with unchecked settings."""
    compared = dict.fromkeys(finding.task for finding in findings if finding.method)
    topics = {
        "Not in the baseline, so not compared": [task for task in after.conditions if task not in before.conditions],
        "The baseline's score is recomputed with the run's weights, which differ from its own": reweighted,
        "Compared by standard errors, which finds less than pairing (add --log_samples to both runs)": [
            finding.task for finding in findings if finding.method == "standard errors"
        ],
        "Saved answers do not record how they were generated, so that is unchecked": [
            task
            for task, settings in before.conditions.items()
            if task in compared and conditions.unrecorded_settings(settings, after.conditions.get(task, {}))
        ],
    }
    listed = [f"{topic}: {join_truncated(list(dict.fromkeys(tasks)))}." for topic, tasks in topics.items() if tasks]
    return list(dict.fromkeys([*listed, *before.notes, *after.notes]))
