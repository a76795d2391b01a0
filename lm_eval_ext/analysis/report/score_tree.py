"""Arranges the groups, tasks and parts of all runs as a tree."""

from collections.abc import Iterator, Sequence

from lm_eval_ext.analysis.measures import Measure, MeasureKey
from lm_eval_ext.analysis.report.comparisons import compare_all
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun


class ScoreTree:
    """The groups, tasks and parts of all runs, with the top-level ones as `roots`."""

    def __init__(self, runs: Sequence[LabelledRun]) -> None:
        self.runs = runs
        # For each name and metric, this holds the measure of the first run that has one.
        self.measures: dict[str, dict[MeasureKey, Measure]] = {}
        for run in runs:
            for name, measures in run.measures.items():
                for measure in measures:
                    self.measures.setdefault(name, {}).setdefault(measure.key, measure)
        self.children = {name: self._children(name) for name in self.measures}
        nested = {child for children in self.children.values() for child in children}
        self.roots = [name for name in self.measures if name not in nested]
        self.changes = compare_all(runs)
        self._by_key = [run.snapshot.by_key() for run in runs]

    def _children(self, name: str) -> list[str]:
        # A group lists its direct members, whereas its measure weighs the tasks at any depth below it.
        listed = [child for run in self.runs if name not in run.tasks for child in run.subtasks.get(name, ())]
        weighed = [member for run in self.runs for each in run.measures.get(name, ()) for member in each.members]
        return [child for child in dict.fromkeys(listed or weighed) if child in self.measures]

    def headline(self, name: str) -> Measure:
        return next(iter(self.measures[name].values()))

    def by_run(self, key: MeasureKey) -> list[Measure | None]:
        """Returns each run's measure, with None for a run that lacks it."""
        return [measures.get(key) for measures in self._by_key]

    def values(self, key: MeasureKey) -> dict[int, float]:
        """Returns the value of a measure, keyed by the position of each run that has one."""
        return {run: each.value for run, each in enumerate(self.by_run(key)) if each and each.value is not None}

    def comparable(self, key: MeasureKey) -> dict[int, float]:
        """Returns the `values` of the largest set of runs that had the same questions, or of the first such set."""
        values = self.values(key)
        sets = ({run: values[run] for run in values if run == one or (key, one, run) in self.changes} for one in values)
        return max(sets, key=len, default={})

    def subtree(self, name: str) -> list[str]:
        """Returns `name` and the names of all groups, tasks and parts below it."""
        names = {name: None}
        stack = [name]
        while stack:
            new = [child for child in self.children[stack.pop()] if child not in names]
            names |= dict.fromkeys(new)
            stack += new
        return list(names)

    def tasks(self, run: LabelledRun, name: str) -> list[str]:
        """Returns the tasks at or below `name` that a run took."""
        return [task for task in self.subtree(name) if task in run.snapshot.conditions]

    def walk(self) -> Iterator[tuple[str, int, bool]]:
        """Yields each name in depth-first order, with its depth and whether its children follow."""
        expanded = set()
        stack = [(root, 0) for root in reversed(self.roots)]
        while stack:
            name, depth = stack.pop()
            # A member of two groups has its own members listed under the first group only.
            children = [] if name in expanded else self.children[name]
            expanded.add(name)
            stack += [(child, depth + 1) for child in reversed(children)]
            yield name, depth, bool(children)
