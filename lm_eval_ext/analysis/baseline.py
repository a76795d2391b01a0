"""Reads and writes baseline files, which hold the snapshot of a run as JSON."""

import json
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.analysis.aggregations import AGGREGATIONS, aggregate, agrees
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot
from lm_eval_ext.analysis.snapshot import take_snapshot
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import read_run
from lm_eval_ext.sources.files import mentions, read_text, write_text

FORMAT_KEY = "lm_eval_ext_baseline"
FORMAT = 1


def write_baseline(snapshot: Snapshot, path: Path) -> None:
    """Writes each measure on its own line, so that the diff of a commit shows which tasks changed."""

    def line(value: Any) -> str:
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))

    conditions = ",\n".join(f"{line(task)}:{line(settings)}" for task, settings in snapshot.conditions.items())
    measures = ",\n".join(map(line, snapshot.measures))
    head = f'"{FORMAT_KEY}":{FORMAT},\n"model":{line(snapshot.model)}'
    write_text(path, f'{{{head},\n"conditions":{{\n{conditions}\n}},\n"measures":[\n{measures}\n]}}\n')


def is_baseline(path: Path) -> bool:
    return path.is_file() and mentions(path, f'"{FORMAT_KEY}"')


def read_snapshot(location: Path) -> Snapshot:
    """Returns the snapshot of a baseline file, a results file, or the folder of a run."""
    return _read_baseline(location) if is_baseline(location) else take_snapshot(read_run(location))


def _read_baseline(path: Path) -> Snapshot:
    remedy = "Write it again with `lm-eval-ext baseline`."
    try:
        stored = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this baseline is damaged ({error.msg}). {remedy}") from error
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or holds a number too long. {remedy}") from None
    if not isinstance(stored, dict) or FORMAT_KEY not in stored:
        return take_snapshot(read_run(path))
    if stored[FORMAT_KEY] != FORMAT:
        raise InputError(f"{path} has baseline format {stored[FORMAT_KEY]!r}, not {FORMAT}. Upgrade lm-eval-ext.")
    try:
        snapshot = msgspec.convert(stored, Snapshot)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: this baseline is damaged ({error}). {remedy}") from error
    earlier: dict[MeasureKey, Measure] = {}
    for measure in snapshot.measures:
        if measure.key in earlier or not _is_consistent(measure, earlier):
            raise InputError(f"{path}: the score of {measure.name} does not follow from its items. {remedy}")
        earlier[measure.key] = measure
    if not earlier:
        raise InputError(f"{path} holds no scores. {remedy}")
    return snapshot


def _is_consistent(measure: Measure, earlier: dict[MeasureKey, Measure]) -> bool:
    """Returns whether a stored measure's value follows from its per-item values, or from its members in `earlier`."""
    if measure.members:
        members = [(earlier.get((name, measure.metric)), weight) for name, weight in measure.members.items()]
        values = [weight * (member.value or 0.0) for member, weight in members if member and weight > 0]
        return len(values) == len(members) and agrees(sum(values), measure.value or 0.0)
    if not measure.ids:
        return True
    if {*map(len, measure.columns), len(measure.items), len(measure.counts)} - {0, len(measure.ids)}:
        return False
    if measure.counts:
        return measure.aggregation == "pooled_f1"
    try:
        return measure.aggregation in AGGREGATIONS and agrees(
            aggregate(measure.aggregation, measure.columns), measure.value or 0
        )
    except (ArithmeticError, IndexError, ValueError):
        return False
