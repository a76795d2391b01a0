"""Reads and checks the rows of skill files and task files."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import Readable, read_text
from lm_eval_ext.sources.records import Row, csv_records, read_csv_rows, read_json_rows
from lm_eval_ext.sources.skipping import Skips
from lm_eval_ext.sources.syntax import literal

CHOICE = "multiple_choice"
RATING_TASK = "review_rating_prediction"
FOLDER_METRICS = {
    CHOICE: "accuracy",
    "retrieval": "hit rate@3",
    "ranking": "ndcg",
    "named_entity_recognition": "micro f1",
}
MAX_CHOICES_TEXT = 100_000
# NDCG raises 2 to the power of each gain, so gains need a bound.
MAX_GAIN = 100


@dataclass(frozen=True)
class ShoppingItem:
    """One question with its gold answer."""

    id: str
    task: str
    # The folder of the item's task file. For a skill's row it is `task_type`, spelt as those folders are.
    kind: str
    metric: str
    question: str
    gold: Any
    # Only task files list the options apart. In a skill file they are part of the question.
    choices: tuple[str, ...] = ()
    # The `task_type` of a skill's row, as the file spells it.
    task_type: str = ""

    @property
    def is_rating(self) -> bool:
        return RATING_TASK in self.task


@dataclass(frozen=True)
class ShoppingFile:
    """The items of one data file."""

    items: list[ShoppingItem]
    # The id of each row in order, skipped rows included. Upstream's output files have a line for each.
    ids: list[str]


def _is_list(value: Any, *types: type) -> bool:
    return isinstance(value, list) and all(type(element) in types for element in value)


_TEXT = ("text", lambda gold: isinstance(gold, str))
_TEXTS = ("text or a list of texts", lambda gold: isinstance(gold, str) or (gold != [] and _is_list(gold, str)))
# For each metric, a description of its gold answer and a function that checks one.
GOLD: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "accuracy": ("one digit or letter", lambda gold: type(gold) in (int, str) and len(str(gold)) == 1),
    "hit rate@3": ("a list of whole numbers", lambda gold: gold != [] and _is_list(gold, int)),
    "ndcg": (
        f"a list of gains from 0 to {MAX_GAIN}",
        lambda gold: gold != [] and _is_list(gold, int, float) and all(0 <= gain <= MAX_GAIN for gain in gold),
    ),
    "micro f1": ("a list of texts", lambda gold: _is_list(gold, str)),
    "rougel": _TEXT,
    "bleu": _TEXT,
    "jp-bleu": _TEXT,
    "sent-transformer": _TEXTS,
    "multilingual-sent-transformer": _TEXTS,
}


def read_skill(file: Readable, skips: Skips) -> ShoppingFile:
    """Reads a skill file, in which each row names its own task and metric."""
    pooled: dict[str, bool] = {}

    def item(id: str, row: Row) -> ShoppingItem:
        task, metric = str(row["task_name"]).strip(), row.text("metric").strip().lower()
        if row["task_name"] is None or not task:
            raise row.error("'task_name' is empty.")
        if metric not in GOLD:
            raise row.error(f"the metric '{row['metric']}' is unknown. Use one of: {', '.join(GOLD)}.")
        if pooled.setdefault(task, metric == "micro f1") != (metric == "micro f1"):
            raise row.error(f"the task '{task}' mixes 'micro f1' with another metric. Give it two names.")
        # Upstream only asks whether the type is that of a choice.
        task_type = str(row.get("task_type") or "") if skips.official else row.text("task_type")
        kind = re.sub(r"[\s-]", "_", task_type.strip().lower())
        question, gold = _question(row, "input_field"), _gold(row, "output_field", metric)
        return ShoppingItem(id, task, kind, metric, question, gold, (), task_type)

    return _read_rows(file, read_json_rows(file, strict=not skips.official), item, skips)


def task_name(file: Readable) -> str:
    """Returns the file's name without `_dataset` and the suffix."""
    return re.sub(r"(_dataset)?\.\w+$", "", file.name, flags=re.IGNORECASE)


def read_task(folder: str, file: Readable, skips: Skips) -> ShoppingFile:
    """Reads a task file, whose folder and name decide the metric."""
    task = task_name(file)
    if folder == CHOICE:
        columns = ["question", "answer"] if RATING_TASK in task else ["question", "choices", "answer"]
        rows = _official_csv_rows(file, columns) if skips.official else read_csv_rows(file, columns)
        return _read_rows(file, rows, lambda id, row: _choice_item(id, task, row), skips)
    metric = FOLDER_METRICS.get(folder) or _generation_metric(task)
    rows = read_json_rows(file, strict=not skips.official)
    # Upstream reads the columns by position, so its files may give them any names. A user's may start with an id.
    by_position = list(dict.fromkeys(name for row in rows for name in row.fields)) if skips.official else []
    first, last = (by_position[0], by_position[-1]) if len(by_position) > 1 else ("input_field", "target_field")

    def item(id: str, row: Row) -> ShoppingItem:
        question = next((name for name in ("input_field", "question") if name in row), first)
        gold = next((name for name in ("target_field", "output_field", "answer") if name in row), last)
        return ShoppingItem(id, task, folder, metric, _question(row, question), _gold(row, gold, metric))

    return _read_rows(file, rows, item, skips)


def _read_rows(
    file: Readable, rows: Sequence[Row], item: Callable[[str, Row], ShoppingItem], skips: Skips
) -> ShoppingFile:
    name = task_name(file)
    ids, items = [f"{name}/{number}" for number in range(len(rows))], []
    for id, row in zip(ids, rows, strict=True):
        with skips.record():
            items.append(item(id, row))
    if not items:
        raise InputError(f"{file} holds no questions{' that can be used' * bool(rows)}.")
    return ShoppingFile(items, ids)


def _official_csv_rows(file: Readable, columns: Sequence[str]) -> list[Row]:
    """Reads a table as upstream does, whatever its header says: the question and choices first, and the answer last."""
    _, *records = list(csv_records(file, read_text(file), ",", strict=False)) or [(1, [])]
    return [
        Row(file, line, dict(zip(columns[:-1], cells[:-1], strict=False)) | {columns[-1]: cells[-1]})
        for line, cells in records
    ]


def _generation_metric(task: str) -> str:
    if "extraction" in task:
        return "rougel"
    if "translation" in task:
        return "jp-bleu" if "JP" in task else "bleu"
    return "multilingual-sent-transformer" if "multilingual" in task else "sent-transformer"


def _question(row: Row, field: str) -> str:
    if not row.text(field).strip():
        raise row.error(f"'{field}' is empty.")
    return row.text(field)


def _gold(row: Row, field: str, metric: str) -> Any:
    gold = row[field]
    description, fits = GOLD[metric]
    if type(gold) is float and gold.is_integer() and metric == "accuracy":
        gold = int(gold)
    elif metric == "hit rate@3" and _is_list(gold, int, float):
        gold = [int(number) if type(number) is float and number.is_integer() else number for number in gold]
    elif type(gold) in (int, float) and fits(str(gold)) and metric != "accuracy":
        gold = str(gold)
    if not fits(gold):
        raise row.error(f"for '{metric}', '{field}' must be {description}, not {json.dumps(gold)[:60]}.")
    return gold


def _choice_item(id: str, task: str, row: Row) -> ShoppingItem:
    rating = RATING_TASK in task
    lowest, highest = (1, 5) if rating else (0, 3)
    answer = re.fullmatch(r"\s*([0-9])([.,]0+)?\s*", row.text("answer"))
    if not answer or not lowest <= int(answer[1]) <= highest:
        raise row.error(f"'answer' must be a number from {lowest} to {highest}, not {row['answer']!r}.")
    return ShoppingItem(
        id, task, CHOICE, "accuracy", _question(row, "question"), int(answer[1]), () if rating else _choices(row)
    )


def _choices(row: Row) -> tuple[str, ...]:
    text = row.text("choices").strip()
    try:
        choices = literal(text) if len(text) <= MAX_CHOICES_TEXT else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        choices = None
    if not isinstance(choices, list | tuple) or len(choices) < 4:
        raise row.error(f"'choices' must be a list of four, such as ['a', 'b', 'c', 'd'], not {text[:60]!r}.")
    return tuple(map(str, choices[:4]))  # Upstream shows the first four, however many there are.
