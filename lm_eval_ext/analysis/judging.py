"""Gives the gate's findings their statuses, within one rate of false alarms for all of them."""

import math
from collections.abc import Container, Sequence

from lm_eval_ext.analysis.findings import GateFinding, Tested
from lm_eval_ext.analysis.gate_config import GateRule
from lm_eval_ext.analysis.large_losses import is_large_loss
from lm_eval_ext.analysis.measures import MeasureKey
from lm_eval_ext.analysis.pairing import ROUNDING
from lm_eval_ext.analysis.significance import holm, min_testable_size

TOO_FEW = "Too few items to detect a drop."
# The tests of the whole run get this share of the false alarms, and the rows get the rest.
WHOLE_RUN_SHARE = 0.2
# Stray flips may make some row inconclusive this often, as a share of the false alarms.
INCONCLUSIVE_SHARE = 0.2


def judge(
    rows: Sequence[Tested], whole_run: Sequence[Tested], lone: Container[MeasureKey], false_alarms: float
) -> None:
    """Sets the status of each finding. The rows in `lone` stand for the whole run."""
    share = WHOLE_RUN_SHARE if whole_run else 0.0
    for family, family_share in ((rows, 1 - share), (whole_run, share)):
        level = _test_family(family, false_alarms, family_share)
        for tested in family:
            finding = tested.finding
            # A value near zero can halve by chance, so a relative loss must be more than stray flips, as a row's must.
            is_whole = (family is whole_run and tested.fraction) or (finding.name, finding.metric) in lone
            chance = None if is_whole else false_alarms * INCONCLUSIVE_SHARE / len(rows)
            if finding.status != "fail" and _beyond_tolerance(finding) and is_large_loss(tested, chance):
                finding.status = "inconclusive"
                finding.items_needed = max(tested.significance.size_for(finding.drop, level), finding.size + 1)
                finding.reason = (
                    f"{_change(finding)}, which {finding.size:,} items are too few to confirm. "
                    f"About {finding.items_needed:,} would settle it."
                )


def _test_family(family: Sequence[Tested], false_alarms: float, share: float) -> float:
    """Tests the findings that are large enough, and returns the level that the smallest p-value must reach."""
    min_size = min_testable_size([tested.significance.size for tested in family], false_alarms * share)
    testable = [tested for tested in family if tested.significance.size >= min_size]
    level = false_alarms * share / (len(testable) or len(family) or 1)
    for finding, significance, _ in family:
        if finding.tolerance:
            finding.items_needed = significance.size_for(finding.tolerance, level)
        if significance.size < min_size:
            finding.status, finding.reason = "too small", TOO_FEW
    p_values = [_p_values(tested) for tested in testable]
    for (finding, significance, fraction), worse, better in zip(
        testable, holm([p for p, _ in p_values]), holm([p for _, p in p_values]), strict=True
    ):
        finding.p_value = min(worse / share, 1.0)
        finding.detectable = min(significance.detectable(level), 1.0 if fraction else math.inf)
        if finding.p_value <= false_alarms and _beyond_tolerance(finding):
            finding.status, finding.reason = "fail", f"{_change(finding)}, more than chance explains."
        elif finding.p_value <= false_alarms:
            finding.reason = f"{_change(finding)}, within the tolerance of {finding.tolerance:g}."
        elif better / share <= false_alarms:
            finding.status = "better"
        elif fraction and finding.detectable == 1:
            finding.status, finding.reason = "too small", TOO_FEW
        elif 0 < finding.tolerance < finding.detectable:
            finding.status, finding.reason = "too small", _too_small_for_tolerance(finding)
    return level


def _p_values(tested: Tested) -> tuple[float, float]:
    """Returns the p-values of a change for the worse and of a change for the better.

    Where a task does not say which direction is better, a change in either direction counts as worse.
    """
    lower, higher = tested.significance.p_lower, tested.significance.p_higher
    if tested.finding.higher_is_better is None:
        return min(2 * lower, 2 * higher, 1.0), 1.0
    return (lower, higher) if tested.finding.higher_is_better else (higher, lower)


def judge_by_tolerance(finding: GateFinding) -> None:
    """Sets the status of a finding that has neither paired items nor standard errors."""
    if _beyond_tolerance(finding) and finding.tolerance:
        finding.status, finding.reason = "fail", f"{_change(finding)}, beyond the tolerance of {finding.tolerance:g}."
    elif _beyond_tolerance(finding):
        finding.status = "error"
        finding.reason = (
            f"{_change(finding)}, with no standard error or paired items to judge that by. "
            "Give it a tolerance in the config, or for tasks that are not the pack's, run both with --log_samples."
        )


def apply_demands(finding: GateFinding, rule: GateRule) -> None:
    """Holds a finding to the rule's floor and ceiling, and to its demand for enough items."""
    if finding.difference is None or finding.run is None:
        return
    if rule.floor is not None and finding.run < rule.floor - ROUNDING:
        finding.status, finding.reason = "fail", f"{finding.run:.4g} is below the floor of {rule.floor:g}."
    elif rule.ceiling is not None and finding.run > rule.ceiling + ROUNDING:
        finding.status, finding.reason = "fail", f"{finding.run:.4g} is above the ceiling of {rule.ceiling:g}."
    elif rule.require_power and finding.status in ("pass", "too small") and (finding.items_needed or 0) > finding.size:
        finding.status, finding.reason = "inconclusive", _too_small_for_tolerance(finding)


def _beyond_tolerance(finding: GateFinding) -> bool:
    return finding.drop > finding.tolerance + ROUNDING


def _change(finding: GateFinding) -> str:
    return f"{'Changed' if finding.higher_is_better is None else 'Worse'} by {abs(finding.difference or 0):.4g}"


def _too_small_for_tolerance(finding: GateFinding) -> str:
    return (
        f"Too small to detect a drop of {finding.tolerance:g}: "
        f"it has {finding.size:,} of about {finding.items_needed:,} items needed."
    )
