"""Upstream's files: `predictions.json`, which is JSON Lines, and the CSV of metrics."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_ext.benchmarks.mnms.data import id_order, rows_by_id, written_id
from lm_eval_ext.benchmarks.mnms.options import MnmsDataset
from lm_eval_ext.benchmarks.mnms.plans import PlanFormat
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.plans.limits import check_size
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.sources.records import Row

if TYPE_CHECKING:
    from lm_eval_ext.results.record import Run, TaskRecord

FILE = "predictions.json"
# Upstream's planner puts these words into the names of its output files.
RUN_NAMES: dict[PlanFormat, str] = {"json": "multi-step-json", "code": "multi-step-code", "step": "step-by-step-json"}


def read_predictions(path: Path, task: str, dataset: MnmsDataset) -> dict[str, dict[str, Any]]:
    """Returns the answers in a file of upstream's format by request id. `path` may be a folder that holds the file."""
    file, plan_format = _find(path, task, dataset), dataset.plan_format
    rows = rows_by_id(file)
    plans = {key: prediction(row) for key, row in rows.items()}
    if holds_code(plans.values()) == (plan_format != "code"):
        found, other = ("JSON", "mnms_json or mnms_step") if plan_format == "code" else ("code", "mnms_code")
        raise Unavailable(f"{file} holds {found} plans, which {task} cannot score. Score it as {other}.")
    for other_format, name in RUN_NAMES.items():
        if name in file.name and other_format != plan_format:
            raise Unavailable(f"By its name, {file} is a run of mnms_{other_format}. Score it as that.")
    return {key: _answer(rows[key], plan) for key, plan in plans.items()}


def prediction(row: Row) -> Any:
    plan = row["prediction"]
    try:
        check_size(plan)
    except ValueError:
        return []  # As when such a reply is parsed.
    return plan


def holds_code(plans: Iterable[Any]) -> bool | None:
    """Returns whether programs outnumber lists of nodes among the plans, or None on a tie."""
    lead = sum((isinstance(plan, str) and "(" in plan) - isinstance(plan, list) for plan in plans if plan)
    return lead > 0 if lead else None


def _answer(row: Row, plan: Any) -> dict[str, Any]:
    stages, history = row.get("feedback_types"), row.get("all_messages")
    turns = history.get("user_agent") if isinstance(history, dict) else None
    return {
        "prediction": plan,
        # Upstream writes an empty list where no reply parsed.
        "parsed": plan != [],
        "feedback_types": [stage for stage in stages if isinstance(stage, str)] if isinstance(stages, list) else [],
        "messages": [
            {"role": str(turn.get("role")), "content": str(turn.get("content"))}
            for turn in (turns if isinstance(turns, list) else ())
            if isinstance(turn, dict)
        ],
    }


def _find(path: Path, task: str, dataset: MnmsDataset) -> Path:
    """Returns the predictions file.

    In a folder it tries the names that `export`, upstream's planner and its README use.
    """
    if not path.is_dir():
        return path
    named = [] if dataset.grammar else sorted(path.glob(f"*{RUN_NAMES[dataset.plan_format]}*.json"))
    for found in ([path / task / FILE], named, [path / FILE]):
        if len(found) > 1:
            raise InputError(f"{path} holds several runs of {task}. Name one: {', '.join(map(str, found))}")
        if found and found[0].is_file():
            return found[0]
    raise Unavailable(f"{path} holds no {FILE} for {task}. Name the file.")


def export(run: "Run", folder: Path) -> list[Path]:
    written = []
    for task, record in run.tasks_of("mnms").items():
        requests = _requests(record)
        rows = [_row(key, requests.get(key), record.answers[key]) for key in sorted(record.answers, key=id_order)]
        written.append(write_text(folder / task / FILE, "".join(json.dumps(row) + "\n" for row in rows)))
        if metrics := record.details.get("upstream"):
            lines = ["metric,value\n", *(f"{name},{value}\n" for name, value in metrics.items())]
            written.append(write_text(folder / task / "metrics.csv", "".join(lines)))
    return written


def _requests(record: "TaskRecord") -> dict[str, str]:
    from lm_eval_ext.results.reload import reload_task

    try:
        return {item.id: item.text for item in reload_task(record).items}
    except InputError as error:
        log.warning("The predictions are written without user_request. %s", str(error).partition("\n")[0])
        return {}


def _row(key: str, request: str | None, answer: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": written_id(key),
        "user_request": request,
        "prediction": answer["prediction"],
        "all_messages": {"user_agent": answer["messages"]},
        "feedback_types": answer["feedback_types"],
    }
