"""Executes a file of plans into a results folder, and keeps a log from which a stopped run resumes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_ext.benchmarks.mnms import official
from lm_eval_ext.benchmarks.mnms.data import PlanningRequest, gold_plan, read_split, rows_by_id, written_id
from lm_eval_ext.benchmarks.mnms.execution.backend import ToolBackend
from lm_eval_ext.benchmarks.mnms.execution.executor import PlanExecutor
from lm_eval_ext.benchmarks.mnms.execution.folders import LOG, PLAIN_NAME, write_execution
from lm_eval_ext.benchmarks.mnms.execution.media import Media, named_files
from lm_eval_ext.benchmarks.mnms.plans import PlanFormat, as_program
from lm_eval_ext.benchmarks.mnms.predictions import holds_code, prediction
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import Readable, write_text
from lm_eval_ext.sources.records import Row, read_json_rows

# The log has upstream's lines `{"id", "res", "msg"}`. `res` is null for a plan that was set aside.
LOG_FORMAT = 1


@dataclass(frozen=True)
class PlanToRun:
    id: str
    plan: Any
    plan_format: PlanFormat
    # The media files that the request or its gold plan names.
    files: frozenset[str]


def read_jobs(path: Path, plan_format: PlanFormat | None = None) -> list[PlanToRun]:
    """Reads each row's `prediction`, or else its gold plan.

    Without `plan_format`, the format is inferred from the plans.
    """
    split = read_split(path) if official.is_official(path) else None
    for reason in split.skipped if split else ():
        log.warning("Skipped: %s", reason)
    rows = split.rows if split else rows_by_id(path)
    requests = {request.id: request for request in split.requests} if split else {}
    predicted = any("prediction" in row for row in rows.values())
    if predicted:
        plans = {key: prediction(row) for key, row in rows.items()}
        code = holds_code(plans.values())
        if plan_format and code is not None and code != (plan_format == "code"):
            raise InputError(f"{path} holds {'code' if code else 'JSON'} plans. Leave out --format.")
        plan_format = plan_format or ("code" if code else "json")
    jobs, seen = [], {LOG}
    for key, row in rows.items():
        if not PLAIN_NAME.fullmatch(key) or key.casefold() in seen:
            raise row.error(f"the id {key[:40]!r} cannot name a folder of its own. Use letters, digits, - and _.")
        seen.add(key.casefold())
        request = requests.get(key) or PlanningRequest(key, str(row.get("user_request") or ""), gold_plan(row))
        plan = plans[key] if predicted else _gold(row, request, plan_format)
        jobs.append(PlanToRun(key, plan, plan_format or "json", named_files(request)))
    return jobs


def _gold(row: Row, request: PlanningRequest, plan_format: PlanFormat | None) -> Any:
    if not request.plan:
        raise row.error("there is neither a 'prediction' nor a gold plan in 'plan_str'.")
    return (row.get("code_str") or as_program(request.plan)) if plan_format == "code" else request.plan


def execute_jobs(
    jobs: Sequence[PlanToRun], tools: ToolBackend, media: Path | None, folder: Path, tool_config: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Runs the jobs, and yields each one's line of the log. A folder takes the results of only one `tool_config`."""
    log_file = folder / LOG
    digests = {job.id: digest([job.plan, job.plan_format, tool_config]) for job in jobs}
    if not log_file.exists() and (taken := next((job.id for job in jobs if (folder / job.id).exists()), None)):
        raise InputError(f"{folder / taken} exists and was not written by this command. Choose another --to.")
    done = {key: line for key, line in read_log(folder).items() if line["res"] is not None}
    other_plans = any(line.get("plan") != digests[key] for key, line in done.items() if key in digests)
    if other_plans or any(line.get("tools") != tool_config["tools"] for line in done.values()):
        raise InputError(f"{folder} holds the results of other plans or tools. Choose another --to.")
    write_text(log_file, "".join(json.dumps(line) + "\n" for line in done.values()))
    with log_file.open("a", encoding="utf-8") as file:
        for job in jobs:
            if job.id not in done:
                execution = PlanExecutor(tools, Media(media, job.files)).run(job.plan, job.plan_format)
                if not execution.set_aside:
                    write_execution(folder / job.id, execution)
                passed = None if execution.set_aside else int(execution.error is None)
                line = {"id": written_id(job.id), "res": passed, "msg": execution.message}
                done[job.id] = line | {"format": LOG_FORMAT, "tools": tool_config["tools"], "plan": digests[job.id]}
                print(json.dumps(done[job.id]), file=file, flush=True)
            yield done[job.id]


def read_log(folder: Readable) -> dict[str, dict[str, Any]]:
    """Returns the lines of a folder's log by request id. A folder that upstream wrote has no log."""
    rows = read_json_rows(folder / LOG) if (folder / LOG).is_file() else []
    for row in rows:
        if row.get("format", LOG_FORMAT) != LOG_FORMAT:
            raise row.error(f"this log has format {row['format']}, not {LOG_FORMAT}. Upgrade lm-eval-ext.")
    return {str(row["id"]): row.fields | {"res": row["res"]} for row in rows}
