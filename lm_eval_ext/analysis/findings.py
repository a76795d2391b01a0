"""The records that a comparison of two runs gives, and the change in one measure."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lm_eval_ext.analysis.measures import Measure
from lm_eval_ext.analysis.pairing import Pairing, significance_of
from lm_eval_ext.analysis.significance import Significance

GateStatus = Literal["pass", "better", "too small", "inconclusive", "fail", "error", "skip"]
Status = GateStatus | Literal["A better", "B better", "unclear"]
# The first of these statuses that any finding has decides the exit status.
EXIT_STATUSES: dict[Status, int] = {"error": 2, "fail": 1, "inconclusive": 3}


@dataclass
class GateFinding:
    """The result for one measure. A difference is the run's value minus the baseline's.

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
    # This is adjusted for the number of findings tested. In the gate, it is the p-value of a change for the worse.
    p_value: float | None = None
    # This is the smallest drop that would be caught four times in five, or None if the measure was not tested.
    detectable: float | None = None
    # This estimates how many items would settle an inconclusive finding, or would detect the tolerance.
    items_needed: int | None = None
    # These lists hold the ids of the items that changed, starting with those that moved the score most.
    worse: list[str] = field(default_factory=list)
    better: list[str] = field(default_factory=list)

    @property
    def is_score(self) -> bool:
        """Whether the metric is the `score` of one of the pack's tasks, or any `METRIC,FILTER` of another task."""
        return self.metric == "score" or "," in self.metric

    @property
    def drop(self) -> float:
        """The change for the worse. Where the task declares no direction, a change either way counts."""
        difference = self.difference or 0.0
        return {True: -difference, False: difference, None: abs(difference)}[self.higher_is_better]


class Tested(NamedTuple):
    """A finding that has paired items or standard errors to judge it by."""

    finding: GateFinding
    significance: Significance
    # This is true if the metric lies between 0 and 1 in both runs.
    fraction: bool


@dataclass(frozen=True)
class Comparison:
    """All findings on one pair of runs. The names of the fields are keys in the output of `compare --json`."""

    baseline: str
    run: str
    false_alarms: float
    findings: list[GateFinding]
    notes: list[str]
    # These findings pool the items of all tasks. A run of one task has none.
    whole_run: list[GateFinding] = field(default_factory=list)
    # Each of these names a run and its tasks, and says how they are degenerate.
    diagnoses: list[str] = field(default_factory=list)
    mode: Literal["gate", "models"] = "gate"
    # These are the tasks that were compared. Any other finding is on a group.
    tasks: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[GateFinding]:
        return [*self.findings, *self.whole_run]

    @property
    def headline(self) -> GateFinding | None:
        """The finding that best sums up the run: the first on the whole run, or else that of the only task."""
        only_task = [finding for finding in self.findings if finding.method and [finding.task] == self.tasks]
        return next((f for f in [*self.whole_run, *only_task] if f.is_score), None)

    def with_status(self, *statuses: Status) -> list[GateFinding]:
        return [finding for finding in self.rows if finding.status in statuses]

    @property
    def exit_status(self) -> int:
        return next((code for status, code in EXIT_STATUSES.items() if self.with_status(status)), 0)

    def by_task(self) -> dict[str, list[GateFinding]]:
        tasks = defaultdict(list)
        for finding in self.rows:
            tasks[finding.task].append(finding)
        return dict(tasks)


def start_finding(old: Measure, new: Measure | None) -> GateFinding:
    """Returns a finding with the two values, before anything is compared."""
    value = new.value if new else None
    return GateFinding(
        old.task, old.name, old.metric, old.value, value, higher_is_better=old.higher_is_better, size=old.size
    )


def measure_change(finding: GateFinding, old: Measure, new: Measure, pairing: Pairing | None) -> Tested | None:
    """Fills in a finding's difference, method, interval and changed items.

    The result is None where there are neither paired items nor standard errors.
    """
    finding.difference = (new.value or 0.0) - (old.value or 0.0)
    significance = significance_of(old, new, pairing)
    finding.method = "paired" if pairing else "standard errors" if significance else "tolerance only"
    if pairing:
        direction = -1 if old.higher_is_better is False else 1
        finding.worse, finding.better = pairing.items_moving(-direction), pairing.items_moving(direction)
    if significance is None:
        return None
    finding.interval = significance.low, significance.high
    return Tested(finding, significance, old.fraction and new.fraction)


def in_table_order(findings: list[GateFinding]) -> list[GateFinding]:
    """Returns the findings task by task, with each task's total above its parts."""
    positions = {task: position for position, task in enumerate(dict.fromkeys(f.task for f in findings))}
    return sorted(findings, key=lambda finding: (positions[finding.task], finding.name != finding.task))
