"""Finds the answers that a run of the pack left in a results file, a sample log or an output folder."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.api import Answer
from lm_eval_ext.catalog import TaskDefinition
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import FORMAT, KEY, Run, Signature, read_run, results_in
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.sources.files import mentions
from lm_eval_ext.sources.records import read_json_rows


@dataclass(frozen=True)
class LoggedAnswers:
    """One task's answers as the pack itself saved them."""

    # The task's name in its run, which differs from the signature's for a user's copy.
    name: str
    signature: Signature
    answers: dict[str, Answer]
    data_dir: str | None = None
    model: Mapping[str, Any] = field(default_factory=dict)
    replies: Mapping[str, int] = field(default_factory=dict)
    # How many answers its run had, or 0 if that is not known.
    count: int = 0
    details: Mapping[str, Any] = field(default_factory=dict)
    usage: Usage | None = None
    item_usage: Mapping[str, Usage] = field(default_factory=dict)


def find_logged(path: Path, wanted: Sequence[TaskDefinition]) -> tuple[dict[str, LoggedAnswers], list[str]]:
    """Returns the answers to the wanted tasks by name, and the names of all tasks that `path` has answers to.

    Of several runs in a folder, the newest counts. Both results are empty if `path` is not the pack's own output.
    """
    logs = (file for depth in ("", "*/") for file in path.glob(f"{depth}samples_*.jsonl"))
    files = [path] * _is_ours(path) if path.is_file() else results_in(path, _is_ours) or sorted(filter(_is_ours, logs))
    if len({file.parent for file in files}) > 1:
        raise InputError(f"{path} holds the runs of several models. Name one of its folders.")
    chosen: dict[str, LoggedAnswers] = {}
    names: dict[str, None] = {}
    for file in files:
        found = [_from_log(file)] if file.suffix == ".jsonl" else _from_run(read_run(file))
        names |= dict.fromkeys(each.signature.task for each in found)
        for definition in wanted:
            copies = [each for each in found if each.signature.task == definition.base]
            if definition.name != definition.base:
                copies = [each for each in copies if each.name == definition.name] or copies
            if len(copies) > 1:
                raise InputError(f"{file} holds several copies of {definition.base}. Name the sample log of one.")
            if copies:
                chosen[definition.name] = copies[0]
    if len({repr([each.model.get(trait) for trait in ("name", "dtype", "fp8")]) for each in chosen.values()}) > 1:
        raise InputError(f"{path} holds runs of several models or precisions, which make no total. Name one file.")
    return chosen, list(names)


def _is_ours(file: Path) -> bool:
    return file.is_file() and mentions(file, f'"{KEY}"')


def _from_run(run: Run) -> list[LoggedAnswers]:
    return [
        LoggedAnswers(
            name,
            t.signature,
            t.answers,
            t.data_dir,
            run.record.model,
            t.replies,
            len(t.answers),
            t.details,
            t.usage,
            t.item_usage,
        )
        for name, t in run.record.tasks.items()
    ]


def _from_log(path: Path) -> LoggedAnswers:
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
    # The results file beside the log knows the data folder and the model.
    beside = (file for file in sorted(path.parent.glob("*.json")) if _is_log_of(path, file))
    known = (found for file in beside for found in _from_run(read_run(file)) if found.signature == signature)
    return dataclasses.replace(next(known, LoggedAnswers(signature.task, signature, answers)), answers=answers)


def _is_log_of(log: Path, results: Path) -> bool:
    return log.stem.endswith(f"_{results.stem.rpartition('_')[2]}") and _is_ours(results)
