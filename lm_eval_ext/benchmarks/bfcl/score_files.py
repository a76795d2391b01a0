"""Reads a folder of exported files back into the leaderboard's rows, so that each export adds to the earlier ones."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.benchmarks.bfcl.dataset import prompt_mode_tasks
from lm_eval_ext.benchmarks.bfcl.leaderboard import CsvRow
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.records import read_csv_rows, read_json_rows


class _Header(msgspec.Struct):
    """The first line of a score file. Upstream writes only the accuracy and the counts."""

    accuracy: float
    model_name: str | None = None
    marks: list[str] | None = None
    category_count: int | None = None
    cost: float | None = None


def folder_name(model: str) -> str:
    """Returns the name of a model's folder, which is safe on any file system."""
    return re.sub(r"[^\w.-]", "_", model, flags=re.ASCII)[-200:].strip("._") or "model"


def read_rows(folder: Path) -> list[CsvRow]:
    """Returns a row for each model that has score files in the folder."""
    rows: dict[str, CsvRow] = {}
    datasets = [task.dataset for task in prompt_mode_tasks().values() if task.dataset.kind != "v1"]
    listed = _listed_models(folder / "score/data_overall.csv")
    for model in sorted(path.name for path in folder.glob("score/*")):
        name, marks = listed.get(model, (model, []))
        for dataset in datasets:
            below = Path(model, dataset.result_folder)
            if not (path := folder / "score" / below / dataset.score_file).is_file():
                continue
            fields, header = _read_header(path)
            row = rows.setdefault(model, CsvRow(name))
            row.model = header.model_name or row.model
            row.headers[dataset.category] = fields
            row.marks += marks if header.marks is None else header.marks
            row.costs.append(header.cost)
            if header.category_count:
                row.sizes[dataset.category] = header.category_count
            if (results := folder / "result" / below / dataset.result_file).is_file():
                row.latencies += _numbers([line.fields.get("latency") for line in read_json_rows(results)])
    return list(rows.values())


def _read_header(path: Path) -> tuple[dict[str, Any], _Header]:
    with path.open("rb") as lines:
        try:
            fields = msgspec.json.decode(lines.readline())
            return fields, msgspec.convert(fields, _Header)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(
                f"{path}, line 1: this is no header of a score file ({error}). Remove the file, and export again."
            ) from None


def _listed_models(table: Path) -> dict[str, tuple[str, list[str]]]:
    """Returns the name and marks in each row of the table by folder, for score files that do not hold their own."""
    listed = {}
    for row in read_csv_rows(table, ["Model"]) if table.is_file() else ():
        name, *marks = row.get("Model", "").removeprefix("'").split(" (")
        listed[folder_name(name)] = name, [mark.removesuffix(")") for mark in marks]
    return listed


def _numbers(latency: Any, depth: int = 3) -> Iterator[float]:
    """Upstream gives a dialogue a list of turns with the latency of each step."""
    if isinstance(latency, list) and depth:
        for part in latency:
            yield from _numbers(part, depth - 1)
    elif isinstance(latency, int | float) and 0 < latency < math.inf:
        yield latency
