"""Loads the runs of a report, joins the separate runs of one model, and gives each result a letter and a name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path, PurePosixPath
from string import ascii_uppercase
from typing import Any

from lm_eval_ext.analysis.baseline import is_baseline
from lm_eval_ext.analysis.measures import Measure, Snapshot
from lm_eval_ext.analysis.other_tasks import read_lm_eval_results, read_number
from lm_eval_ext.analysis.sample_logs import find_sample_log
from lm_eval_ext.analysis.snapshot import take_snapshot
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import KEY, GroupRecord, Run, TaskRecord, read_run
from lm_eval_ext.results.usage import Usage

# Two runs are of one model even if they differ in these `model_args`, which choose neither weights nor a server.
INCIDENTAL_MODEL_ARGS = frozenset(
    {"batch_size", "max_batch_size", "max_length", "num_concurrent", "max_retries", "timeout", "api_key", "token"}
)


@dataclass(frozen=True)
class LabelledRun:
    """One column of the report: a saved run, or several runs of one model on different tasks."""

    letter: str
    name: str
    # This is the path that the user gave for the first of the runs.
    location: Path
    # These tell models of one name apart. They may hold keys, so the page never shows them.
    model_args: Any
    snapshot: Snapshot
    # These two hold only the pack's tasks and groups.
    tasks: dict[str, TaskRecord]
    groups: dict[str, GroupRecord]
    # These three are the sections `results`, `group_subtasks` and `n-samples` of lm-eval's results.
    table: dict[str, dict[str, Any]]
    subtasks: dict[str, list[str]]
    sizes: dict[str, dict[str, int]]
    # This holds the saved run of each task that has a sample log.
    logged: dict[str, Run]
    wall_seconds: float | None

    @property
    def colour(self) -> int:
        return ascii_uppercase.index(self.letter) % 8

    @cached_property
    def measures(self) -> dict[str, list[Measure]]:
        """The measures of each row of the table of scores. A row's headline metric comes first."""
        measures: dict[str, list[Measure]] = {}
        for measure in self.snapshot.measures:
            measures.setdefault(measure.name, []).append(measure)
        return measures

    def model_details(self) -> list[str]:
        """Returns the model's name, dtype, device, FP8 route and world size, except those already in the run's name."""
        model = self.snapshot.model
        model_details = [model.get("name"), model.get("dtype"), model.get("device_name") or model.get("device")]
        model_details += [f"FP8: {model['fp8']}"] if model.get("fp8") else []
        model_details += [f"{model['world_size']} ranks"] if model.get("world_size") not in (None, 1) else []
        return [str(detail) for detail in model_details if detail and str(detail) not in self.name]

    def usage(self) -> Usage:
        """Returns the total usage of the pack's tasks. Other tasks record none."""
        return sum((task.usage for task in self.tasks.values() if task.usage), Usage())


def load_labelled_runs(locations: Sequence[Path], names: Sequence[str] = ()) -> list[LabelledRun]:
    """Returns the columns of a report on the runs at `locations`.

    Runs that share no task or group are joined if they are of one model, or, with `names`, if their names are equal.
    Without `names`, the columns are named by their models, or else their folders, or else their paths.
    """
    if names and len(names) != len(locations):
        raise InputError(f"Give one --name for each run, or none: there are {len(locations)} runs.")
    if baseline := next(filter(is_baseline, locations), None):
        raise InputError(f"{baseline} is a baseline, which holds no replies. Name the run that it was made from.")
    columns: list[list[LabelledRun]] = []
    for location, name in zip(locations, names or [""] * len(locations), strict=True):
        run = _load(location, name)
        if column := next((runs for runs in columns if all(_can_join(other, run) for other in runs)), None):
            column.append(run)
        elif len(columns) < len(ascii_uppercase):
            columns.append([run])
        else:
            raise InputError(f"A report shows at most {len(ascii_uppercase)} runs side by side. Leave some out.")
    runs = [reduce(_join, column) for column in columns]
    return [
        replace(run, letter=letter, name=run.name or name)
        for run, letter, name in zip(runs, ascii_uppercase, _default_names(runs), strict=False)
    ]


def _load(location: Path, name: str) -> LabelledRun:
    """Returns what the report needs of a run, without its letter."""
    run = read_run(location)
    # This section is most of a large results file, and `run.record` holds it already.
    run.results.pop(KEY, None)
    snapshot, results = take_snapshot(run), read_lm_eval_results(run)
    model_args = results.config.get("model_args")
    if isinstance(model_args, dict):
        model_args = {key: value for key, value in model_args.items() if key not in INCIDENTAL_MODEL_ARGS}
    return LabelledRun(
        letter="",
        name=name,
        location=location,
        model_args=model_args,
        snapshot=snapshot,
        tasks=run.record.tasks,
        groups=run.record.groups,
        table=results.results,
        subtasks=results.group_subtasks,
        sizes=results.sizes,
        logged={task: run for task in snapshot.conditions if find_sample_log(run, task)},
        wall_seconds=read_number(run.results.get("total_evaluation_time_seconds")),
    )


def _can_join(one: LabelledRun, other: LabelledRun) -> bool:
    if one.measures.keys() & other.measures.keys():
        return False
    if one.name:
        return one.name == other.name
    first, second = one.snapshot, other.snapshot
    # A run of lm-eval's own tasks records less of the model, so only what both record is compared.
    same_model = all(value == second.model.get(key, value) for key, value in first.model.items())
    return bool(first.model.get("name")) and same_model and one.model_args == other.model_args


def _join(one: LabelledRun, other: LabelledRun) -> LabelledRun:
    first, second = one.snapshot, other.snapshot
    return replace(
        one,
        snapshot=Snapshot(
            second.model | first.model,
            first.conditions | second.conditions,
            first.measures + second.measures,
            diagnoses=first.diagnoses | second.diagnoses,
        ),
        tasks=one.tasks | other.tasks,
        groups=one.groups | other.groups,
        table=one.table | other.table,
        subtasks=one.subtasks | other.subtasks,
        sizes=one.sizes | other.sizes,
        logged=one.logged | other.logged,
        wall_seconds=one.wall_seconds + other.wall_seconds if one.wall_seconds and other.wall_seconds else None,
    )


def _default_names(runs: Sequence[LabelledRun]) -> list[str]:
    """Returns the first kind of name that tells the runs apart. The shortest is the model's, without its owner."""
    candidates = (
        [PurePosixPath(str(run.snapshot.model.get("name") or run.snapshot.title)).name for run in runs],
        [run.snapshot.title for run in runs],
        [run.location.resolve().name for run in runs],
        [str(run.location) for run in runs],
    )
    return next((names for names in candidates if all(names) and len(set(names)) == len(names)), candidates[1])
