"""Runs the gate on simulated runs of 50 tasks with 1,000 items each, of which 2% flip each way by chance."""

import numpy as np

from lm_eval_ext.analysis.gate import compare
from lm_eval_ext.analysis.gate_config import GateConfig
from lm_eval_ext.analysis.measures import Measure, Snapshot

TASKS, ITEMS, FLIP_RATE = 50, 1000, 0.02
IDS = [str(number) for number in range(ITEMS)]


def snapshot(scores):
    measures = [
        Measure(f"task{n}", "score", row.mean(), None, ITEMS, fraction=True, aggregation="mean", ids=IDS, columns=[row])
        for n, row in enumerate(scores.astype(float))
    ]
    return Snapshot({}, {measure.task: {} for measure in measures}, measures)


def failed_tasks(seed, drop=0.0):
    """Returns the tasks that fail the gate. A further share `drop` of the first task's items goes wrong."""
    generator = np.random.default_rng(seed)
    draws, steady = generator.random((TASKS, ITEMS)), generator.random((TASKS, ITEMS)) < 0.6
    better, worse = draws < FLIP_RATE, draws > 1 - FLIP_RATE
    worse[0] = draws[0] > 1 - FLIP_RATE - drop
    before, after = (steady | worse) & ~better, (steady | better) & ~worse
    return [finding.task for finding in compare(snapshot(before), snapshot(after), GateConfig()).with_status("fail")]
