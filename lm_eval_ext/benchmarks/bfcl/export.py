"""Writes a run as upstream's `result/` and `score/` folders."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Answer, Scores, Settings, Verdict
from lm_eval_ext.benchmarks.bfcl.checking.abstention import SAVED_ERROR
from lm_eval_ext.benchmarks.bfcl.dataset import Mode
from lm_eval_ext.benchmarks.bfcl.leaderboard import write_leaderboard
from lm_eval_ext.benchmarks.bfcl.prompts.system import STYLES
from lm_eval_ext.benchmarks.bfcl.score_files import folder_name, read_rows
from lm_eval_ext.benchmarks.bfcl.tasks.base import MISSING_REASONS, BfclTask
from lm_eval_ext.results.record import Run
from lm_eval_ext.results.reload import reload_task
from lm_eval_ext.results.statistics import by_part
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.tool_calls.calls import DecodeError

# Upstream counts each way of running a model as a model of its own.
_SUFFIXES: dict[Mode, str] = {"prompt": "", "fc": "-FC", "structured": "-structured"}


def export(run: Run, folder: Path) -> list[Path]:
    """Writes the result and score files of the run's BFCL tasks, and returns the files.

    The leaderboard's tables are written anew from all the score files in the folder, those of earlier exports too.
    """
    written = []
    for record in run.tasks_of("bfcl").values():
        task = reload_task(record)
        assert isinstance(task, BfclTask)
        dataset, settings = task.dataset, record.signature.options
        items = [item for item in task.items if item.id in record.answers]
        scores = task.score(items, [record.answers[item.id] for item in items], {**settings, "as_upstream": True})
        answers = record.answers
        if dataset.kind == "format_sensitivity":
            answers = {key: answer for styles in answers.values() for key, answer in styles.items()}
        name = str(run.record.model.get("name") or "model")
        name += "" if name.endswith(_SUFFIXES[dataset.mode]) else _SUFFIXES[dataset.mode]
        model = folder_name(name)
        results = [
            _result_line(task, key, answers[key], settings) | _usage_fields(record.item_usage.get(key))
            for key in sorted(answers, key=_id_number)
        ]
        # The tables are built from these files, so a header also holds what upstream keeps in its list of models.
        marks = list(dict.fromkeys([*record.marks, *["partial"] * (len(items) < len(task.items))]))
        header = _header(scores) | {"model_name": name, "marks": marks, "category_count": len(task.items)}
        if run.prices and record.usage:
            header["cost"] = run.prices.cost(record.usage)
        failures = _failure_lines(task, model, scores.verdicts, answers)
        subfolder = Path(model, dataset.result_folder)
        written.append(_write(folder / "result" / subfolder / dataset.result_file, results))
        written.append(_write(folder / "score" / subfolder / dataset.score_file, [header, *failures]))
    rows = read_rows(folder)
    return written + (write_leaderboard(rows, folder / "score") if rows else [])


def _id_number(key: str) -> int:
    """Returns the number in an item's id, by which upstream sorts items."""
    found = re.search(r"_(\d+)", key)
    return int(found[1]) if found else 0


def _result_line(task: BfclTask[Any], key: str, answer: Answer, run_settings: Settings) -> dict[str, Any]:
    line = {"idx": _id_number(key)} if task.dataset.kind == "v1" else {"id": key}
    result, settings = answer["result"], dict(run_settings)
    if settings.get("reply_format") == "v1_json":  # v1's scorer expects a reply as a Python call.
        settings["reply_format"], result = "python", f"Not JSON: {result}"
        with suppress(DecodeError):
            result = str(task.dialect(run_settings).decode(answer["result"]))
    if cause := answer.get("missing"):
        return {**line, "result": f"{SAVED_ERROR}: {MISSING_REASONS.get(cause, cause)}", "missing": cause, **settings}
    return {**line, **answer, "result": result, **settings}


def _usage_fields(usage: Usage | None) -> dict[str, float]:
    """Returns an item's tokens under upstream's names. A dialogue's latency is the mean of its requests."""
    if not usage or not usage.requests:
        return {}
    tokens = {"input_token_count": usage.prompt_tokens, "output_token_count": usage.output_tokens}
    return {**tokens, "latency": usage.seconds / usage.requests}


def _header(scores: Scores) -> dict[str, Any]:
    """Returns the first line of a score file."""
    header = _counts(scores.verdicts)
    if "std_points" in scores.metrics:
        spread, parts = scores.metrics["std_points"], by_part(scores.verdicts)
        header |= {
            "accuracy_max_delta": round(scores.metrics["max_delta_points"], 2),
            "accuracy_variance": round(spread**2, 2),
            "accuracy_std": round(spread, 2),
            **{style.official_name: _counts(parts[style.short_name]) for style in STYLES},
        }
    return header


def _counts(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    correct = sum(verdict.score == 1 for verdict in verdicts)
    return {"accuracy": correct / len(verdicts), "correct_count": correct, "total_count": len(verdicts)}


def _failure_lines(
    task: BfclTask[Any], model: str, verdicts: Iterable[Verdict], answers: Mapping[str, Answer]
) -> Iterator[dict[str, Any]]:
    """Yields the other lines of a score file, one for each wrong item."""
    items, dataset = {item.id: item for item in task.items}, task.dataset
    wrong = (verdict for verdict in verdicts if verdict.error)
    for verdict in sorted(wrong, key=lambda verdict: _id_number(verdict.id)):
        item = items[verdict.unit]
        if dataset.is_dialogue:
            failure = {"error_message": verdict.reason, "error_type": verdict.error, "turn": verdict.failed_turn}
            error: dict[str, Any] = {"error": failure}
            prompt, expected = {"question": item.turns}, item.expected
        else:
            error = {"error": [verdict.reason], "error_type": verdict.error}
            prompt = {"question": [item.messages], "function": item.functions}
            expected = [{name: accepted} for name, accepted in item.expected]
        yield {
            "id": _id_number(verdict.id) + 1 if dataset.kind == "v1" else verdict.id,
            "model_name": model,
            "test_category": dataset.category.removeprefix("v1_"),
            "valid": False,
            **error,
            "prompt": {"id": verdict.id, **prompt},
            "model_result_raw": answers[verdict.id]["result"],
            "possible_answer": expected,
        }


def _write(path: Path, lines: Iterable[Mapping[str, Any]]) -> Path:
    # The JSON is pure ASCII, since upstream opens its files in the locale's encoding.
    return write_text(path, "".join(json.dumps(line) + "\n" for line in lines))
