"""The tree of scores with their intervals, and the leaderboard."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from lm_eval_ext.analysis.conditions import differences, item_difference
from lm_eval_ext.analysis.gate import some
from lm_eval_ext.analysis.inference import score_interval
from lm_eval_ext.analysis.measures import Key, Measure
from lm_eval_ext.analysis.other_tasks import finite
from lm_eval_ext.analysis.pairing import ROUNDING, pair_all, same_weights, weigh_evidence
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun

# Models have their own templates, and may be ranked under different settings, but not on different questions.
QUESTIONS = ("version", "data", "items", "dataset", "documents")


@dataclass(frozen=True)
class Cell:
    value: float
    interval: tuple[float, float] | None
    # From the first run, where both had the same questions.
    change: float | None = None
    change_interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Line:
    name: str
    depth: int
    folds: bool
    measure: Measure
    marks: list[str]
    cells: list[Cell | None]

    @property
    def scale(self) -> tuple[float, float]:
        """The ends of the line's plot."""
        ends = [end for cell in self.cells if cell for end in cell.interval or [cell.value]]
        return (0.0, 1.0) if self.measure.fraction else (min(0.0, *ends), max(1.0, *ends))


@dataclass(frozen=True)
class Standing:
    entrant: LabelledRun
    average_rank: float
    firsts: int
    # For each top-level row: the run's score, and its average rank over that row's direct members.
    totals: list[tuple[float | None, float | None]]


class Scores:
    def __init__(self, entrants: Sequence[LabelledRun]) -> None:
        self.entrants = entrants
        self.keys: dict[str, dict[Key, Measure]] = {}
        self.children: dict[str, list[str]] = {}
        for entrant in entrants:
            for name, measures in entrant.measures.items():
                for measure in measures:
                    self.keys.setdefault(name, {}).setdefault(measure.key, measure)
        for name, found in self.keys.items():
            listed = [child for entrant in entrants for child in entrant.layout.group_subtasks.get(name, ())]
            members = listed or [member for measure in found.values() for member in measure.members]
            self.children[name] = [child for child in dict.fromkeys(members) if child in self.keys]
        nested = {child for children in self.children.values() for child in children}
        self.roots = [name for name in self.keys if name not in nested]
        self._measures = [entrant.snapshot.by_key() for entrant in entrants]
        self._alike = [self._same_questions(entrant) for entrant in entrants]
        self._pairings = [{}, *(pair_all(entrants[0].snapshot, entrant.snapshot) for entrant in entrants[1:])]

    def _same_questions(self, entrant: LabelledRun) -> set[Key]:
        """The measures that a run took on the same questions as the first run."""
        first, alike = self.entrants[0].snapshot, set[Key]()
        for new in entrant.snapshot.measures:
            old = self._measures[0].get(new.key)
            asked = {name: value for name, value in first.conditions.get(new.task, {}).items() if name in QUESTIONS}
            if (
                old is not None
                and not any(differences(asked, entrant.snapshot.conditions.get(new.task, {})))
                and old.size == new.size
                and not item_difference(old, new)
                and (old.metric != "score" or same_weights(old, new))
                and all((member, old.metric) in alike for member in old.members)
            ):
                alike.add(new.key)
        return alike

    def below(self, name: str) -> list[str]:
        """The row and all rows under it."""
        names = {name: None}
        waiting = [name]
        while waiting:
            new = [child for child in self.children[waiting.pop()] if child not in names]
            names |= dict.fromkeys(new)
            waiting += new
        return list(names)

    def lines(self) -> list[Line]:
        lines, opened = [], set()
        waiting = [(root, 0) for root in reversed(self.roots)]
        while waiting:
            name, depth = waiting.pop()
            # A row that stands in two groups is opened in the first only.
            children = [] if name in opened else self.children[name]
            opened.add(name)
            waiting += [(child, depth + 1) for child in reversed(children)]
            for place, (key, measure) in enumerate(self.keys[name].items(), 1):
                cells = [self._cell(index, key) for index in range(len(self.entrants))]
                folds = bool(children) and place == len(self.keys[name])
                lines.append(Line(name, depth, folds, measure, self._marks(key, depth), cells))
        return lines

    def _cell(self, index: int, key: Key) -> Cell | None:
        new = self._measures[index].get(key)
        if new is None or new.value is None:
            return None
        interval = score_interval(new.value, new.stderr, new.size, new.fraction)
        if not index or key not in self._alike[index] or (old := self._measures[0][key]).value is None:
            return Cell(new.value, interval)
        evidence = weigh_evidence(old, new, self._pairings[index].get(key))
        return Cell(new.value, interval, new.value - old.value, (evidence.low, evidence.high) if evidence else None)

    def _marks(self, key: Key, depth: int) -> list[str]:
        marks = []
        for entrant, measures, alike in zip(self.entrants, self._measures, self._alike, strict=True):
            record = entrant.run.record
            if not depth:
                tasks = (record.tasks[name] for name in self.below(key[0]) if name in record.tasks)
                marks += [mark for task in tasks for mark in task.marks]
            if key[0] in record.groups and record.groups[key[0]].missing:
                marks.append("partial")
            if key in measures and key in self._measures[0] and key not in alike:
                marks.append(f"other items in {entrant.letter}")
        return list(dict.fromkeys(marks))

    def other_metrics(self) -> list[tuple[str, str, list[float | None]]]:
        """The pack's named metrics, which stand beside each score."""
        rows: dict[Key, list[float | None]] = {}
        for index, entrant in enumerate(self.entrants):
            for name in (*entrant.run.record.groups, *entrant.run.record.tasks):
                for key, value in entrant.layout.results.get(name, {}).items():
                    metric, comma, _ = key.partition(",")
                    if comma and metric != "score" and not metric.endswith("_stderr"):
                        rows.setdefault((name, metric), [None] * len(self.entrants))[index] = finite(value)
        return [(name, metric, values) for (name, metric), values in rows.items()]

    def _ranks(self, names: Iterable[str]) -> list[list[float]]:
        """For each row that all runs took on the same questions, their ranks. Ties share the mean of their places."""
        ranks = []
        for name in names:
            key, measure = next(iter(self.keys[name].items()))
            if all(key in alike for alike in self._alike):
                sign = -1 if measure.higher_is_better is False else 1
                values = [sign * value for found in self._measures if (value := found[key].value) is not None]
                if len(values) == len(self.entrants):
                    ranks.append([0.5 + sum(_beats(other, value) for other in values) for value in values])
        return ranks

    def leaderboard(self) -> tuple[list[Standing], int]:
        """The standings, and the number of tasks that they rest on."""
        ranks = self._ranks(name for name in self.entrants[0].snapshot.conditions if name in self.keys)
        if len(self.entrants) < 2 or not ranks:
            return [], 0
        within = [self._ranks(self.children[root]) for root in self.roots]
        standings = []
        for index, entrant in enumerate(self.entrants):
            scores = [self._measures[index].get(next(iter(self.keys[root]))) for root in self.roots]
            totals = [
                (score.value if score else None, fmean(row[index] for row in rows) if rows else None)
                for score, rows in zip(scores, within, strict=True)
            ]
            firsts = sum(row[index] == min(row) for row in ranks)
            standings.append(Standing(entrant, fmean(row[index] for row in ranks), firsts, totals))
        return sorted(standings, key=lambda standing: standing.average_rank), len(ranks)

    def caveats(self) -> list[str]:
        """What, besides the model, sets each run apart from the first."""
        first, tasks = self.entrants[0], dict[str, list[str]]()
        for entrant in self.entrants[1:]:
            for task, found in first.snapshot.conditions.items():
                for difference in differences(found, entrant.snapshot.conditions.get(task, {})):
                    what = difference.partition(" (")[0]
                    tasks.setdefault(f"{first.letter} and {entrant.letter} differ in {what}", []).append(task)
        return [f"{caveat}: {some(names)}." for caveat, names in tasks.items()]


def _beats(one: float, other: float) -> float:
    return 0.5 if abs(one - other) < ROUNDING else float(one > other)
