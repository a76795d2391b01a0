"""One task's result while the program runs. It holds more than the results file keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.api import Verdict
from lm_eval_ext.results.record import TaskRecord


@dataclass(frozen=True)
class TaskResult:
    name: str
    alias: str
    record: TaskRecord
    # These have their text, which the record's verdicts leave out.
    verdicts: Sequence[Verdict]
    # The position of every item of the task by id, whether or not the run chose it.
    positions: Mapping[str, int]
    lower_is_better: frozenset[str]
    # What was sent and received for each item, under the keys of lm-eval's sample logs.
    logs: Mapping[str, Mapping[str, Any]]

    @property
    def filter_name(self) -> str:
        """The name of the task file's `filter_list` entry, which lm-eval writes after each metric's name."""
        return next(iter(self.record.signature.options.get("filter_list") or ["none"]))

    @property
    def item_metrics(self) -> list[str]:
        """The metrics that every verdict has a value for."""
        if not self.verdicts:
            return []
        return ["score", *(name for name in self.verdicts[0].metrics if all(name in v.metrics for v in self.verdicts))]
