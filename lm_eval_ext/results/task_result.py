"""One task's answers, scored and signed. Live runs and saved answers both end here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.api import Answer, BenchmarkTask, Scores, Verdict
from lm_eval_ext.results.record import Signature, TaskRecord
from lm_eval_ext.sources.source import Source


@dataclass(frozen=True)
class TaskResult:
    name: str
    alias: str
    record: TaskRecord
    # With their text, which the record leaves out.
    verdicts: Sequence[Verdict]
    # The place of every item of the task, chosen or not, by id.
    positions: Mapping[str, int]
    lower_is_better: frozenset[str]
    # What was sent and received, by item id, under lm-eval's sample-log keys.
    logs: Mapping[str, Mapping[str, Any]]


def sign(task: str, exam: BenchmarkTask[Any]) -> Signature:
    return Signature(task, exam.version, exam.provenance.data, exam.provenance.wording, dict(exam.settings()))


def score_task(
    name: str,
    exam: BenchmarkTask[Any],
    source: Source,
    signature: Callable[[], Signature],
    items: Sequence[Any],
    answers: Sequence[Answer],
    *,
    scored: bool = True,
    alias: str | None = None,
    replies: Mapping[str, int] | None = None,
    logs: Mapping[str, Mapping[str, Any]] | None = None,
) -> TaskResult:
    scores = exam.score(items, answers) if scored else Scores([])
    marks = [] if exam.provenance.official_data else ["custom data"]
    marks += [] if exam.provenance.official_wording else ["own wording"]
    record = TaskRecord(
        benchmark=source.benchmark,
        signature=signature(),  # Only now, since scoring may settle part of it.
        marks=["sample"] if source.kind == "sample" else marks,
        data_dir={"official": None, "sample": "sample", "folder": str(source.root)}[source.kind],
        answers={item.id: answer for item, answer in zip(items, answers, strict=True)},
        verdicts=[verdict.without_text() for verdict in scores.verdicts],
        metrics=dict(scores.metrics),
        details=dict(scores.details),
        replies=dict(replies or {}),
        pictures=exam.needs_vision,
    )
    positions = {item.id: position for position, item in enumerate(exam.items)}
    return TaskResult(name, alias or name, record, scores.verdicts, positions, exam.lower_is_better, logs or {})
