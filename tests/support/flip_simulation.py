"""Runs the gate on simulated runs in which 2% of the items flip each way by chance."""

import numpy as np

from lm_eval_ext.analysis.gate import compare
from lm_eval_ext.analysis.gate_config import GateConfig
from lm_eval_ext.analysis.measures import Measure, Snapshot

FLIP_RATE = 0.02
# Each shape is a number of tasks and the number of items in each.
SHAPES = [(50, 1000), (50, 20), (1, 100), (1, 10)]


def snapshot(scores, fraction=True):
    ids = [str(number) for number in range(scores.shape[1])]
    measures = [
        Measure(
            f"task{n}",
            "score",
            row.mean(),
            None,
            len(ids),
            fraction=fraction,
            aggregation="mean",
            ids=ids,
            columns=[row],
        )
        for n, row in enumerate(scores.astype(float))
    ]
    return Snapshot({}, {measure.task: {} for measure in measures}, measures)


def simulated_comparison(seed, shape=SHAPES[0], drop=0.0, damaged=1, accuracy=0.6):
    """Returns the gate's comparison of two runs. In the first `damaged` tasks, a further share `drop` goes wrong."""
    generator = np.random.default_rng(seed)
    draws, steady = generator.random(shape), generator.random(shape) < accuracy
    better, worse = draws < FLIP_RATE, draws > 1 - FLIP_RATE
    worse[:damaged] = draws[:damaged] > 1 - FLIP_RATE - drop
    before, after = (steady | worse) & ~better, (steady | better) & ~worse
    return compare(snapshot(before), snapshot(after), GateConfig())


def false_alarms(seeds, shape, accuracy=0.6):
    """Returns how many comparisons of equal models exit with another status than 0."""
    return sum(simulated_comparison(seed, shape, accuracy=accuracy).exit_status != 0 for seed in seeds)


def drops_caught(seeds):
    """Returns how often a 5-point drop on one of 50 tasks of 1,000 items fails that task."""
    return sum(simulated_comparison(seed, drop=0.05).findings[0].status == "fail" for seed in seeds)
