"""Loads the runs of a report, and gives each a letter and a name that distinguishes it from the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from lm_eval_ext.analysis.baseline import is_baseline
from lm_eval_ext.analysis.measures import Measure, Snapshot
from lm_eval_ext.analysis.other_tasks import LmEvalResults, read_lm_eval_results
from lm_eval_ext.analysis.snapshot import take_snapshot
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import Run, read_run


@dataclass(frozen=True)
class LabelledRun:
    """A saved run with the letter and name under which the report shows it."""

    letter: str
    name: str
    saved: Run
    lm_eval_results: LmEvalResults
    snapshot: Snapshot
    # The keys are the rows of the results table. Each row's headline metric comes first.
    measures: dict[str, list[Measure]]

    @property
    def colour(self) -> int:
        return ascii_uppercase.index(self.letter) % 8

    def model_details(self) -> list[str]:
        """Returns the model's name, dtype, device, FP8 route and world size, except those already in the run's name."""
        model = self.snapshot.model
        model_details = [model.get("name"), model.get("dtype"), model.get("device_name") or model.get("device")]
        model_details += [f"FP8: {model['fp8']}"] if model.get("fp8") else []
        model_details += [f"{model['world_size']} ranks"] if model.get("world_size") not in (None, 1) else []
        return [str(detail) for detail in model_details if detail and str(detail) not in self.name]


def load_labelled_runs(locations: Sequence[Path], names: Sequence[str] = ()) -> list[LabelledRun]:
    """Returns the runs at `locations`, with their letters and names.

    Without `names`, the runs are named by their models, or else their folders, or else their paths, so that all names
    differ.
    """
    if len(locations) > len(ascii_uppercase):
        raise InputError(f"A report takes at most {len(ascii_uppercase)} runs, not {len(locations)}.")
    if names and len(names) != len(locations):
        raise InputError(f"Give one --name for each run, or none: there are {len(locations)} runs.")
    if baseline := next(filter(is_baseline, locations), None):
        raise InputError(f"{baseline} is a baseline, which holds no replies. Name the run that it was made from.")
    runs = [read_run(location) for location in locations]
    snapshots = [take_snapshot(run) for run in runs]
    candidates = (
        [snapshot.title for snapshot in snapshots],
        [location.resolve().name for location in locations],
        [str(location) for location in locations],
    )
    names = names or next(
        (candidate for candidate in candidates if len(set(candidate)) == len(candidate)), candidates[0]
    )
    labelled = []
    for letter, name, run, snapshot in zip(ascii_uppercase, names, runs, snapshots, strict=False):
        measures: dict[str, list[Measure]] = {}
        for measure in snapshot.measures:
            measures.setdefault(measure.name, []).append(measure)
        labelled.append(LabelledRun(letter, name, run, read_lm_eval_results(run), snapshot, measures))
    return labelled
