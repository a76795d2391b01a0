"""Puts a baseline's groups under a run's weights, so that a difference in weights is not taken for a change in score.

The same items can have other weights in two runs. For example, an older baseline may weigh a pooled group's tasks by
the items that ran under `--limit`, and a newer run by the tasks' full sizes.
"""

import math

import msgspec

from lm_eval_ext.analysis.measures import Measure, Snapshot
from lm_eval_ext.analysis.snapshot import weighted_sum


def same_weights(old: Measure, new: Measure) -> bool:
    """Returns whether two measures have the same members with the same weights."""
    return old.members.keys() == new.members.keys() and all(
        math.isclose(weight, new.members[name]) for name, weight in old.members.items()
    )


def only_weights_differ(old: Measure, new: Measure) -> bool:
    """Returns whether two `score` measures have the same members and number of items, but other weights."""
    same_members = old.members.keys() == new.members.keys() and old.size == new.size
    return old.metric == "score" and same_members and not same_weights(old, new)


def with_run_weights(baseline: Snapshot, run: Snapshot) -> tuple[Snapshot, list[str]]:
    """Returns the baseline with its groups' scores recomputed under the run's weights, and those groups' names."""
    measures, run_measures, reweighted = baseline.by_key(), run.by_key(), []
    for old in baseline.measures:
        new = run_measures.get(old.key)
        if new is not None and only_weights_differ(old, new):
            members = [(measures[name, old.metric], weight) for name, weight in new.members.items()]
            total = weighted_sum(old.name, members)
            measures[old.key] = msgspec.structs.replace(
                old, value=total.value, stderr=total.stderr, members=total.members
            )
            reweighted.append(old.name)
    return msgspec.structs.replace(baseline, measures=list(measures.values())), reweighted
