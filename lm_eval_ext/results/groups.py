"""Works out a group's score as a weighted sum of its tasks' scores."""

from collections import defaultdict
from collections.abc import Mapping

from lm_eval_ext.catalog import GroupDefinition
from lm_eval_ext.results.record import GroupRecord


def weigh(name: str, groups: Mapping[str, GroupDefinition], sizes: Mapping[str, float]) -> GroupRecord:
    """Returns the weight of each task below the named group, and the tasks that are missing.

    `sizes` has an entry for each task that ran: the number of verdicts that the whole task would have. A run with
    `--limit` then weighs its tasks as a full run does.
    """
    group = groups.get(name)
    if group is None:
        return GroupRecord({name: 1.0}, []) if name in sizes else GroupRecord({}, [name])
    parts = {member: weigh(member, groups, sizes) for member, weight in group.weights.items() if weight}
    shares = {
        member: group.weights[member] * (sum(sizes[task] for task in part.weights) if group.pooled else 1)
        for member, part in parts.items()
        if part.weights or group.missing_as_zero
    }
    total = sum(shares.values())
    weights: dict[str, float] = defaultdict(float)
    for member, share in shares.items():
        for task, weight in parts[member].weights.items():
            weights[task] += weight * share / total
    return GroupRecord(dict(weights), list(dict.fromkeys(task for part in parts.values() for task in part.missing)))
