"""The runs of a report, each with a letter and a name that tells it from the others."""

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
    letter: str
    name: str
    saved: Run
    lm_eval_results: LmEvalResults
    snapshot: Snapshot
    # By row of the results table, with its headline metric first.
    measures: dict[str, list[Measure]]

    @property
    def colour(self) -> int:
        return ascii_uppercase.index(self.letter) % 8

    def model_details(self) -> list[str]:
        """The model's side of the run, but for what its name already says."""
        model = self.snapshot.model
        model_details = [model.get("name"), model.get("dtype"), model.get("device_name") or model.get("device")]
        model_details += [f"FP8: {model['fp8']}"] if model.get("fp8") else []
        model_details += [f"{model['world_size']} ranks"] if model.get("world_size") not in (None, 1) else []
        return [str(detail) for detail in model_details if detail and str(detail) not in self.name]


def load_labelled_runs(locations: Sequence[Path], names: Sequence[str] = ()) -> list[LabelledRun]:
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
