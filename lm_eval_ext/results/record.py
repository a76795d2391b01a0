"""The record that the pack adds to a results file under one top-level key, and the reader of a saved run."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.api import Verdict
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.usage import Prices, Usage
from lm_eval_ext.sources.files import read_text

KEY = "lm_eval_ext"
FORMAT = 1
_DATE = "_????-??-??T??-??-??*"
_DATED = re.compile(r"(.*)_\d{4}-\d\d-\d\dT[\d.-]+")


class Signature(msgspec.Struct, frozen=True):
    """All that must be equal for two runs of a task to be comparable. The model's side is not in it."""

    task: str
    version: int | float
    data: str
    wording: str
    options: dict[str, Any]
    # These four are None for saved answers in upstream's formats, which do not record them.
    fewshot: int | None = None
    # `none` for plain text, `api`, `plain` for a model without one, or a digest of the chat template.
    template: str | None = None
    # A digest of `--system_instruction`, or `none`.
    system: str | None = None
    # What the user set over the benchmark's own settings.
    generation: dict[str, Any] | None = None

    def __str__(self) -> str:
        fields = ((name, value) for name, value in msgspec.structs.asdict(self).items() if value is not None)
        return "|".join(
            f"{name}:{value if isinstance(value, str) else json.dumps(value, sort_keys=True, separators=(',', ':'))}"
            for name, value in fields
        )


class TaskRecord(msgspec.Struct, frozen=True):
    """All that a results file keeps of one task."""

    benchmark: str
    signature: Signature
    # The labels that the table shows after the name, such as `sample`, `custom data` and `own wording`.
    marks: list[str]
    # The value of `data_dir` that selects the same source again. It is None for the official one.
    data_dir: str | None
    # The keys are item ids.
    answers: dict[str, Any]
    # There are none under `--predict_only`.
    verdicts: list[Verdict]
    metrics: dict[str, float] = {}
    details: dict[str, Any] = {}
    # How many replies there were (`total`) and how many were `cut_off`. `too_long` counts the prompts that did not
    # fit, and `too_long_items` the items that had such a prompt. `refused_items` counts those that the server refused.
    # `max_tokens` is the largest token limit that cut a reply off.
    replies: dict[str, int] = {}
    # The task's items have images.
    pictures: bool = False
    # The usage of the whole task, and of each item by id. Answers in upstream's formats have none.
    usage: Usage | None = None
    item_usage: dict[str, Usage] = {}
    # One sentence for each sign that the run is degenerate, with the likely remedy.
    diagnoses: list[str] = []


class GroupRecord(msgspec.Struct, frozen=True):
    # The group's score is the sum of these tasks' scores times these weights.
    weights: dict[str, float]
    # Tasks with a weight that did not run.
    missing: list[str]


class Record(msgspec.Struct, frozen=True):
    format: int
    pack_version: str
    # The model's side: `name`, and where known `device`, `dtype`, `fp8`, `world_size` and the like.
    model: dict[str, Any]
    tasks: dict[str, TaskRecord]
    groups: dict[str, GroupRecord]


@dataclass(frozen=True)
class Run:
    """A results file that has been read."""

    path: Path
    # The whole file in lm-eval's layout.
    results: dict[str, Any]
    # The record has no tasks if the run had none of the pack's.
    record: Record
    # The prices that the user gave to `export`.
    prices: Prices | None = None

    def tasks_of(self, benchmark: str) -> dict[str, TaskRecord]:
        return {name: task for name, task in self.record.tasks.items() if task.benchmark == benchmark}

    def samples_file(self, task: str) -> Path | None:
        """Returns the task's sample log from this run. Its lines hold `item`, `answer` and the `verdicts`."""
        stem = self.path.stem
        # lm-eval ends both names with the run's date; `lm-eval-ext score` ends the log's with the file's stem.
        names = (f"samples_{task}_{suffix}.jsonl" for suffix in (stem, stem.rpartition("_")[2]))
        return next((path for name in names if (path := self.path.parent / name).is_file()), None)


def results_in(folder: Path, wanted: Callable[[Path], bool] = Path.is_file) -> list[Path]:
    """Returns the results files of one model, oldest first. `--output_path NAME.json` writes `NAME_DATE.json`."""
    patterns = (f"{depth}{name}.json" for depth in ("", "*/") for name in ("results*", f"*{_DATE}"))
    found = sorted({path for pattern in patterns for path in folder.glob(pattern) if wanted(path)})
    # Only lm-eval's dates give an order: copies and checkouts do not keep files' times.
    series = {(path.parent, dated[1]) if (dated := _DATED.fullmatch(path.stem)) else path for path in found}
    if len(series) > 1:
        raise InputError(
            f"{folder} holds several models, or runs without a date. Name one: {', '.join(map(str, found))}"
        )
    return found


def find_results(location: Path) -> Path:
    """Returns the file itself, or the newest results file in a folder that holds the runs of one model."""
    if not location.is_dir():
        return location
    if not (found := results_in(location)):
        raise InputError(f"{location} holds no results*.json. Run lm_eval with --output_path, or name the file.")
    return found[-1]


def read_run(location: Path) -> Run:
    path = find_results(location)
    text = read_text(path)
    try:
        results = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not a results file ({error.msg}).") from error
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply for a results file, or holds a number too long.") from None
    if not isinstance(results, dict) or not isinstance(results.get("results"), dict):
        raise InputError(f"{path} is not a results file: it has no 'results' object. Name what --output_path wrote.")
    stored = results.get(KEY, {"format": FORMAT, "pack_version": "", "model": {}, "tasks": {}, "groups": {}})
    if isinstance(stored, dict) and stored.get("format") != FORMAT:
        raise InputError(f"{path} has results format {stored.get('format')!r}, not {FORMAT}. Upgrade lm-eval-ext.")
    try:
        return Run(path, results, msgspec.convert(stored, Record))
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: its '{KEY}' section is damaged ({error}). Run the evaluation again.") from error
