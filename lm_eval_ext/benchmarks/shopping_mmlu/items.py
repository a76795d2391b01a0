"""Reads and checks the rows of skill files and task files."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import Readable
from lm_eval_ext.sources.records import Row, read_csv_rows, read_json_rows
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


def read_skill(file: Readable) -> list[ShoppingItem]:
    """Returns the items of a skill file, in which each row names its own task and metric."""
    items: list[ShoppingItem] = []
    pooled: dict[str, bool] = {}
    for number, row in enumerate(_require_rows(read_json_rows(file), file)):
        task, metric = str(row["task_name"]).strip(), row.text("metric").strip().lower()
        if metric not in GOLD:
            raise row.error(f"the metric '{row['metric']}' is unknown. Use one of: {', '.join(GOLD)}.")
        if pooled.setdefault(task, metric == "micro f1") != (metric == "micro f1"):
            raise row.error(f"the task '{task}' mixes 'micro f1' with another metric. Give it two names.")
        task_type = row.text("task_type")
        kind = re.sub(r"[\s-]", "_", task_type.strip().lower())
        question, gold = row.text("input_field"), _gold(row, "output_field", metric)
        items.append(ShoppingItem(f"{task_name(file)}/{number}", task, kind, metric, question, gold, (), task_type))
    return items


def task_name(file: Readable) -> str:
    """Returns the file's name without `_dataset` and the suffix."""
    return re.sub(r"(_dataset)?\.\w+$", "", file.name, flags=re.IGNORECASE)


def read_task(folder: str, file: Readable) -> list[ShoppingItem]:
    """Returns the items of a task file, whose folder and name decide the metric."""
    task = task_name(file)
    if folder == CHOICE:
        columns = ["question", "answer"] if RATING_TASK in task else ["question", "choices", "answer"]
        rows = _require_rows(read_csv_rows(file, columns), file)
        return [_choice_item(f"{task}/{number}", task, row) for number, row in enumerate(rows)]
    metric = FOLDER_METRICS.get(folder) or _generation_metric(task)
    items = []
    for number, row in enumerate(_require_rows(read_json_rows(file), file)):
        # Upstream reads the columns by position, so its files may give them any names.
        names = list(row.fields) if len(row.fields) > 1 else ["input_field", "target_field"]
        question = "input_field" if "input_field" in row else names[0]
        gold = next((name for name in ("target_field", "output_field") if name in row), names[-1])
        items.append(
            ShoppingItem(f"{task}/{number}", task, folder, metric, row.text(question), _gold(row, gold, metric))
        )
    return items


def _require_rows(rows: list[Row], file: Readable) -> list[Row]:
    if not rows:
        raise InputError(f"{file} holds no questions.")
    return rows


def _generation_metric(task: str) -> str:
    if "extraction" in task:
        return "rougel"
    if "translation" in task:
        return "jp-bleu" if "JP" in task else "bleu"
    return "multilingual-sent-transformer" if "multilingual" in task else "sent-transformer"


def _gold(row: Row, field: str, metric: str) -> Any:
    gold = row[field]
    description, fits = GOLD[metric]
    if type(gold) is float and gold.is_integer() and metric == "accuracy":
        gold = int(gold)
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
    if not row.text("question").strip():
        raise row.error("'question' is empty.")
    return ShoppingItem(
        id, task, CHOICE, "accuracy", row.text("question"), int(answer[1]), () if rating else _choices(row)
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
