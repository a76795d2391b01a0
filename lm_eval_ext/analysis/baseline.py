"""Reads and writes baseline files, which hold the snapshot of a run as JSON."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.analysis.aggregations import AGGREGATIONS, aggregate, agrees
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot
from lm_eval_ext.analysis.secondary_measures import secondary_measures
from lm_eval_ext.analysis.snapshot import take_snapshot
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import KEY, read_run
from lm_eval_ext.sources.files import mentions, read_text, write_text

FORMAT_KEY = "lm_eval_ext_baseline"
FORMAT = 2
# Format 1 has no secondary measures and no diagnoses.
READABLE_FORMATS = (1, 2)


def write_baseline(snapshot: Snapshot, path: Path) -> None:
    """Writes each measure on its own line, so that the diff of a commit shows which tasks changed."""

    def line(value: Any) -> str:
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))

    conditions = ",\n".join(f"{line(task)}:{line(settings)}" for task, settings in snapshot.conditions.items())
    measures = ",\n".join(map(line, _abridged(snapshot.measures)))
    head = f'"{FORMAT_KEY}":{FORMAT},\n"model":{line(snapshot.model)},\n"diagnoses":{line(snapshot.diagnoses)}'
    write_text(path, f'{{{head},\n"conditions":{{\n{conditions}\n}},\n"measures":[\n{measures}\n]}}\n')


def _abridged(measures: Iterable[Measure]) -> Iterator[Measure]:
    """Yields the measures without the ids that repeat those last stored for the row, and without columns of zeros."""
    stored: dict[str, tuple[list[str], list[str]]] = {}
    for measure in measures:
        if measure.secondary and measure.ids and not any(measure.columns[0]):
            measure = msgspec.structs.replace(measure, columns=[])
        if measure.secondary and stored.get(measure.name) == (measure.ids, measure.items):
            measure = msgspec.structs.replace(measure, ids=[], items=[])
        elif measure.ids:
            stored[measure.name] = measure.ids, measure.items
        yield measure


def _restored(measures: Iterable[Measure]) -> Iterator[Measure]:
    """Undoes `_abridged`."""
    stored: dict[str, tuple[list[str], list[str]]] = {}
    for measure in measures:
        if measure.ids:
            stored[measure.name] = measure.ids, measure.items
        if measure.secondary and measure.aggregation:
            ids, items = stored.get(measure.name, ([], []))
            measure = msgspec.structs.replace(
                measure, ids=ids, items=items, columns=measure.columns or [[0] * len(ids)]
            )
        yield measure


def is_baseline(path: Path) -> bool:
    return path.is_file() and mentions(path, f'"{FORMAT_KEY}"')


def read_snapshot(location: Path) -> Snapshot:
    """Returns the snapshot of a baseline file, a results file, or the folder of a run."""
    return _read_baseline(location) if is_baseline(location) else _read_run(location)


def _read_run(location: Path) -> Snapshot:
    run = read_run(location)
    # The record has been converted, and its raw form is most of a large run's memory.
    run.results.pop(KEY, None)
    snapshot = take_snapshot(run)
    return msgspec.structs.replace(snapshot, measures=snapshot.measures + secondary_measures(run))


def _read_baseline(path: Path) -> Snapshot:
    remedy = "Write it again with `lm-eval-ext baseline`."
    try:
        stored = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this baseline is damaged ({error.msg}). {remedy}") from error
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or holds a number too long. {remedy}") from None
    if not isinstance(stored, dict) or FORMAT_KEY not in stored:
        return _read_run(path)
    if stored[FORMAT_KEY] not in READABLE_FORMATS:
        raise InputError(f"{path} has baseline format {stored[FORMAT_KEY]!r}, not {FORMAT}. Upgrade lm-eval-ext.")
    try:
        snapshot = msgspec.convert(stored, Snapshot)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: this baseline is damaged ({error}). {remedy}") from error
    snapshot = msgspec.structs.replace(snapshot, measures=list(_restored(snapshot.measures)))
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
