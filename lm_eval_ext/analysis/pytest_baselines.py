"""Turns each baseline file that pytest collects under `--lm-eval-run` into tests of its tasks and of the whole run."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from lm_eval_ext.analysis.baseline import is_baseline, read_snapshot
from lm_eval_ext.analysis.display import printable
from lm_eval_ext.analysis.findings import EXIT_STATUSES, GateFinding
from lm_eval_ext.analysis.formats import explain
from lm_eval_ext.analysis.gate import compare
from lm_eval_ext.analysis.gate_config import read_gate_config
from lm_eval_ext.errors import InputError

BASELINE_FOUND = pytest.StashKey[bool]()


class TooSmall(UserWarning):
    """Warns that a task has too few items to detect a drop as small as its tolerance."""


class TaskTest(pytest.Item):
    """Fails if any finding on one task, one group or the whole run is a failure, an error or inconclusive."""

    findings: list[GateFinding]

    def runtest(self) -> None:
        if bad := [finding for finding in self.findings if finding.status in EXIT_STATUSES]:
            pytest.fail("\n".join(map(explain, bad)), pytrace=False)
        if all(finding.status == "skip" for finding in self.findings):
            pytest.skip(self.findings[0].reason)
        if small := next((finding for finding in self.findings if finding.status == "too small"), None):
            warnings.warn_explicit(printable(f"{small.name}: {small.reason}"), TooSmall, str(self.path), 1)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class BaselineFile(pytest.File):
    def collect(self) -> Iterator[TaskTest]:
        # The whole run is judged at once, so that `-k` and `-n` do not change any task's result.
        try:
            run = read_snapshot(self.config.getoption("lm_eval_run"))
            comparison = compare(
                read_snapshot(self.path), run, read_gate_config(self.config.getoption("lm_eval_config"))
            )
        except InputError as error:
            raise self.CollectError(str(error)) from None
        for task, findings in comparison.by_task().items():
            test = TaskTest.from_parent(self, name=printable(task))
            test.findings = findings
            yield test


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Any:
    if file_path.suffix != ".json" or not is_baseline(file_path):
        return None
    parent.config.stash[BASELINE_FOUND] = True
    return BaselineFile.from_parent(parent, path=file_path)


def pytest_collection_modifyitems(config: pytest.Config) -> None:
    if not config.stash.get(BASELINE_FOUND, False):
        raise pytest.UsageError("--lm-eval-run found no baseline. Name the .json file of `lm-eval-ext baseline`.")
