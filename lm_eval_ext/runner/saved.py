"""Scoring answers that were saved earlier: upstream's output files, sample logs, or a results file."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext import catalog
from lm_eval_ext.api import Answer, BenchmarkTask
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.results.lm_eval_layout import to_lm_eval_results
from lm_eval_ext.results.record import FORMAT, KEY, Run, Signature, TaskRecord, read_run, results_in
from lm_eval_ext.results.samples import write_lines
from lm_eval_ext.results.task_result import TaskResult, score_task, sign
from lm_eval_ext.sources.files import mentions, write_text
from lm_eval_ext.sources.records import read_json_rows


@dataclass(frozen=True)
class Logged:
    """One task's answers as the pack itself saved them."""

    path: Path
    signature: Signature
    answers: dict[str, Answer]
    data_dir: str | None = None
    model: Mapping[str, Any] = field(default_factory=dict)
    replies: Mapping[str, int] = field(default_factory=dict)
    # How many answers its run had, where that is known.
    count: int = 0


def score_saved(
    task: str, path: Path, options: Mapping[str, Any] | None = None, partial: bool = False
) -> dict[str, Any]:
    """lm-eval's results layout, with `samples`. With `partial`, upstream's files may answer only some items."""
    catalog.benchmark_of(task)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    logged = _find_logged(path, catalog.leaves(task))
    task_results, reasons = [], []
    for leaf in catalog.leaves(task):
        try:
            if logged and leaf not in logged:
                raise Unavailable(f"{path} holds answers to {', '.join(logged)}, not to {leaf}.")
            task_results.append(_score(leaf, path, logged.get(leaf), dict(options or {}), partial))
        except Unavailable as reason:
            reasons.append(reason)
    if not task_results:
        raise reasons[0]
    # Upstream's files need not say which task they answer, so several of a group's may have read the same one.
    if not logged and len(task_results) > (len(list(path.rglob("*.json*"))) if path.is_dir() else 1):
        names = " or ".join(result.name for result in task_results)
        raise InputError(f"{path} holds one task's answers. Name that task ({names}), or give {task} a file for each.")
    for skipped in reasons:
        log.warning("Left out: %s", skipped)
    model = next((dict(found.model) for found in logged.values() if found.model), {"name": path.stem})
    return to_lm_eval_results(task_results, catalog.groups_in(task), model, with_samples=True)


def reopen(record: TaskRecord) -> BenchmarkTask[Any]:
    """The exam that a saved task was run on."""
    exam, _ = catalog.load_task(record.signature.task, _options(record.signature, record.data_dir))
    _require_same_data(exam, record.signature)
    return exam


def write_results(results: Mapping[str, Any], path: Path) -> None:
    """The results file, and each task's sample log beside it."""
    for task, lines in results.get("samples", {}).items():
        write_lines(path.with_name(f"samples_{task}_{path.stem}.jsonl"), lines)
    write_text(path, json.dumps({key: value for key, value in results.items() if key != "samples"}, ensure_ascii=False))


def _score(task: str, path: Path, logged: Logged | None, options: dict[str, Any], partial: bool) -> TaskResult:
    if logged:
        options = _options(logged.signature, logged.data_dir) | options
    exam, source = catalog.load_task(task, options, None if logged else path)
    if logged:
        _require_same_data(exam, logged.signature)
    answers = logged.answers if logged else exam.read_answers(path)
    items = [item for item in exam.items if item.id in answers]
    if len(items) < len(answers):
        stranger = min(answers.keys() - {item.id for item in items})
        raise InputError(f"{path} answers '{stranger}', which {task} lacks. Name the data it was run on: --data-dir.")
    # A run may have had a limit, but its sample log must hold all that it answered.
    if not items or (len(items) < (logged.count if logged else len(exam.items)) and not partial):
        absent = next(item.id for item in exam.items if item.id not in answers)
        raise InputError(
            f"{path} has too few answers for {task}: {len(items)} of {len(exam.items)}, with none for '{absent}'. "
            "To score just those, add --partial."
        )
    chosen = [answers[item.id] for item in items]
    if exam.judge:
        from lm_eval_ext.runner.judge.review import review

        chosen = list(review(exam, items, chosen))

    def signature() -> Signature:
        fresh = sign(task, exam)
        if not logged:
            return fresh
        # What a live run worked out, such as the reply format, is in its signature and not in a fresh exam's.
        known = {key: value for key, value in fresh.options.items() if value is not None}
        merged = logged.signature.options | known
        return msgspec.structs.replace(logged.signature, version=fresh.version, options=merged)

    result = score_task(task, exam, source, signature, items, chosen, replies=logged.replies if logged else None)
    marks = result.record.marks
    # The answers were given to the run's wording, whichever this folder holds.
    reworded = logged and logged.signature.wording != exam.provenance.wording
    if reworded and exam.provenance.official_wording and "sample" not in marks:
        marks.append("own wording")
    if len(items) < len(exam.items):
        marks.append("partial")
    return result


def _options(signature: Signature, data_dir: str | None) -> dict[str, Any]:
    declared = catalog.benchmark(catalog.benchmark_of(signature.task)).options
    names = {option.name for option in dataclasses.fields(declared)}
    options = {key: value for key, value in signature.options.items() if key in names}
    # On another machine the folder is elsewhere, and LM_EVAL_EXT_DATA says where.
    usable = data_dir == "sample" or (data_dir and Path(data_dir).exists())
    return options | ({"data_dir": data_dir} if usable else {})


def _require_same_data(exam: BenchmarkTask[Any], signature: Signature) -> None:
    if exam.provenance.data != signature.data:
        raise InputError(
            f"{signature.task} was run on other data ({signature.data}) than is here ({exam.provenance.data}). "
            "Name that data with --data-dir or LM_EVAL_EXT_DATA."
        )


def _find_logged(path: Path, wanted: list[str]) -> dict[str, Logged]:
    """By task. Of several runs in a folder the newest counts. Empty where `path` is not the pack's own."""
    logs = (file for depth in ("", "*/") for file in path.glob(f"{depth}samples_*.jsonl"))
    files = [path] * _is_ours(path) if path.is_file() else results_in(path, _is_ours) or sorted(filter(_is_ours, logs))
    if len({file.parent for file in files}) > 1:
        raise InputError(f"{path} holds the runs of several models. Name one of its folders.")
    logged: dict[str, Logged] = {}
    for file in files:
        found = [_from_log(file)] if file.suffix == ".jsonl" else _from_run(read_run(file))
        _refuse_copies(found, wanted)
        logged |= {each.signature.task: each for each in found}
    chosen = {task: found for task, found in logged.items() if task in wanted}
    if len({repr([found.model.get(trait) for trait in ("name", "dtype", "fp8")]) for found in chosen.values()}) > 1:
        raise InputError(f"{path} holds runs of several models or precisions, which make no total. Name one file.")
    return chosen or logged


def _is_ours(file: Path) -> bool:
    return file.is_file() and mentions(file, f'"{KEY}"')


def _refuse_copies(found: Sequence[Logged], wanted: list[str]) -> None:
    tasks = [each.signature.task for each in found]
    if twice := next((task for task in wanted if tasks.count(task) > 1), None):
        raise InputError(f"{found[0].path} holds several copies of {twice}. Name the sample log of one.")


def _from_run(run: Run) -> list[Logged]:
    return [
        Logged(run.path, t.signature, t.answers, t.data_dir, run.record.model, t.replies, len(t.answers))
        for t in run.record.tasks.values()
    ]


def _from_log(path: Path) -> Logged:
    rows = read_json_rows(path)
    stamp = rows[0][KEY]
    if not isinstance(stamp, dict) or stamp.get("format") != FORMAT:
        raise rows[0].error(f"this sample log is not of format {FORMAT}. Upgrade lm-eval-ext.")
    try:
        signature = msgspec.convert(stamp.get("signature"), Signature)
    except msgspec.ValidationError as error:
        raise rows[0].error(f"its signature is damaged ({error}).") from None
    answers = {}
    for row in rows:
        if row[KEY] != stamp or row.text("item") in answers:
            raise row.error("this line repeats an item or comes from another run. Keep one run in a file.")
        answers[row["item"]] = row["answer"]
    # The results file beside it knows the data folder and the model.
    beside = (file for file in sorted(path.parent.glob("*.json")) if _is_log_of(path, file))
    known = (found for file in beside for found in _from_run(read_run(file)) if found.signature == signature)
    return dataclasses.replace(next(known, Logged(path, signature, answers)), path=path, answers=answers)


def _is_log_of(log: Path, results: Path) -> bool:
    return log.stem.endswith(f"_{results.stem.rpartition('_')[2]}") and _is_ours(results)
