"""A run as upstream's `result/` and `score/` folders."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Answer, Scores, Verdict
from lm_eval_ext.benchmarks.bfcl.categories import Mode, split_task
from lm_eval_ext.benchmarks.bfcl.checking.abstention import SAVED_ERROR
from lm_eval_ext.benchmarks.bfcl.decoding.calls import DecodeError
from lm_eval_ext.benchmarks.bfcl.exams.base import MISSING, BfclExam
from lm_eval_ext.benchmarks.bfcl.leaderboard import Entry, write_leaderboard
from lm_eval_ext.benchmarks.bfcl.prompts.system import STYLES
from lm_eval_ext.results.record import Run
from lm_eval_ext.results.statistics import by_part
from lm_eval_ext.results.reload import reload_task
from lm_eval_ext.sources.files import write_text

# Upstream counts each way of running a model as a model of its own.
_SUFFIXES: dict[Mode, str] = {"prompt": "", "fc": "-FC", "structured": "-structured"}


def export(run: Run, folder: Path) -> list[Path]:
    written = []
    entries: dict[str, Entry] = defaultdict(Entry)
    for record in run.tasks_of("bfcl").values():
        category, mode = split_task(record.signature.task)
        exam = reload_task(record)
        assert isinstance(exam, BfclExam)
        items = [item for item in exam.items if item.id in record.answers]
        scores = exam.score(items, [record.answers[item.id] for item in items])
        answers = record.answers
        if category.kind == "formats":
            answers = {key: answer for styles in answers.values() for key, answer in styles.items()}
        name = str(run.record.model.get("name") or "model")
        name += "" if name.endswith(_SUFFIXES[mode]) else _SUFFIXES[mode]
        model = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-200:].strip("._") or "model"
        results = [_result_line(exam, key, answers[key]) for key in sorted(answers, key=_number)]
        header = _header(scores)
        failures = _failure_lines(exam, model, scores.verdicts, answers)
        written.append(_write(folder / "result" / model / category.folder / category.result_file, results))
        written.append(_write(folder / "score" / model / category.folder / category.score_file, [header, *failures]))
        if category.kind != "v1":
            entries[name].headers[category.name] = header
            entries[name].marks += [*record.marks, *["partial"] * (len(items) < len(exam.items))]
    return written + (write_leaderboard(entries, folder / "score") if entries else [])


def _number(key: str) -> int:
    """The place of an item, as upstream sorts them."""
    found = re.search(r"_(\d+)", key)
    return int(found[1]) if found else 0


def _result_line(exam: BfclExam[Any], key: str, answer: Answer) -> dict[str, Any]:
    line = {"idx": _number(key)} if exam.category.kind == "v1" else {"id": key}
    result, settings = answer["result"], dict(exam.settings())
    if settings.get("reply_format") == "v1_json":  # The fork saves a reply as a Python call.
        settings["reply_format"], result = "python", f"Not JSON: {result}"
        with suppress(DecodeError):
            result = str(exam.dialect.decode(answer["result"]))
    if cause := answer.get("missing"):
        return {**line, "result": f"{SAVED_ERROR}: {MISSING.get(cause, cause)}", "missing": cause, **settings}
    return {**line, "result": result, **settings}


def _header(scores: Scores) -> dict[str, Any]:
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
    exam: BfclExam[Any], model: str, verdicts: Iterable[Verdict], answers: Mapping[str, Answer]
) -> Iterator[dict[str, Any]]:
    items, category = {item.id: item for item in exam.items}, exam.category
    for verdict in sorted((verdict for verdict in verdicts if verdict.error), key=lambda verdict: _number(verdict.id)):
        item = items[verdict.unit]
        if category.is_dialogue:
            fault = {"error_message": verdict.reason, "error_type": verdict.error, "turn": verdict.failed_turn}
            error: dict[str, Any] = {"error": fault}
            prompt, expected = {"question": item.turns}, item.expected
        else:
            error = {"error": [verdict.reason], "error_type": verdict.error}
            prompt = {"question": [item.messages], "function": item.functions}
            expected = [{name: accepted} for name, accepted in item.expected]
        yield {
            "id": _number(verdict.id) + 1 if category.kind == "v1" else verdict.id,
            "model_name": model,
            "test_category": category.name.removeprefix("v1_"),
            "valid": False,
            **error,
            "prompt": {"id": verdict.id, **prompt},
            "model_result_raw": answers[verdict.id]["result"],
            "possible_answer": expected,
        }


def _write(path: Path, lines: Iterable[Mapping[str, Any]]) -> Path:
    # In ASCII, since upstream opens its files in the locale's encoding.
    return write_text(path, "".join(json.dumps(line) + "\n" for line in lines))
