"""Reads and writes upstream's output files, which hold one `model_output` for each question, in order."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from lm_eval_ext.api import Answer
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.results.record import Run, TaskRecord
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.sources.records import read_json_rows


def reply_text(answer: Answer) -> str:
    """Returns the text of an answer. It is empty if the model gave none, or if the server refused the request."""
    return answer if isinstance(answer, str) else ""


def read_outputs(path: Path, name: str, ids: Sequence[str]) -> dict[str, str]:
    """Returns the replies by item id. In a folder, their file is `NAME.json` or the only file in `NAME/`."""
    file = _find(path, name) if path.is_dir() else path
    rows = read_json_rows(file)
    if len(rows) > len(ids):
        raise rows[len(ids)].error(f"{name} has only {len(ids)} questions. Check the task and --data-dir.")
    replies = {}
    for id, row in zip(ids, rows, strict=False):
        reply = row["model_output"]
        # pandas writes a column of digits back as numbers, and an empty reply as null.
        if isinstance(reply, list | dict | bool):
            raise row.error("'model_output' must be text.")
        replies[id] = "" if reply is None else str(reply)
    return replies


def _find(folder: Path, name: str) -> Path:
    places = [folder / name, folder / "skill_inference_results" / name, *([folder] if folder.name == name else [])]
    files = [file for place in places for file in sorted(place.glob("*.json*"))]
    files += [file for suffix in ("json", "jsonl") if (file := folder / f"{name}.{suffix}").is_file()]
    if not files:
        raise Unavailable(f"{folder} holds neither {name}.json nor a folder {name}/ with an output file.")
    if len(files) > 1:
        raise InputError(f"{folder} holds several outputs for {name}. Name one: {', '.join(map(str, files))}")
    return files[0]


def export(run: Run, folder: Path) -> list[Path]:
    """Writes one output file for each data file that the run answered, and returns their paths."""
    files: dict[str, dict[int, str]] = defaultdict(dict)
    for name, task in run.tasks_of("shopping_mmlu").items():
        if len(task.answers) < run.results["n-samples"][name]["original"]:
            raise InputError(f"{name} ran on only some items, and upstream's files need every one. Run it whole.")
        for id, answer in (dict.fromkeys(_all_ids(task)) | task.answers).items():
            if not (place := re.fullmatch(r"([^./\\][^/\\]*)/([0-9]{1,9})", id)):
                raise InputError(f"{run.path}: {id!r} is no item of {name}. Run the evaluation again.")
            # Upstream's scorer fails on null.
            if files[place[1]].setdefault(int(place[2]), reply_text(answer)) != reply_text(answer):
                raise InputError(f"{run.path} answers {id} in two ways, and upstream's file takes one. Run one copy.")
    return [
        write_text(
            folder / "skill_inference_results" / file / "model_output.json",
            "".join(json.dumps({"model_output": replies[number]}) + "\n" for number in sorted(replies)),
        )
        for file, replies in files.items()
    ]


def _all_ids(record: TaskRecord) -> list[str]:
    """Returns the id of every row in a run's data files, as upstream's files have a line for a skipped row too."""
    if "skipped" not in record.details:
        return list(record.answers)
    from lm_eval_ext.results.reload import reload_task

    return [id for file in cast(Any, reload_task(record)).files.values() for id in file.ids]
