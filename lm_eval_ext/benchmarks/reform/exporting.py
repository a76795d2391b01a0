"""A run's answers as upstream's output files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from lm_eval_ext.benchmarks.reform.attempts import Attempt, from_answer
from lm_eval_ext.benchmarks.reform.copies import Copy
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.exam import LiveExam
from lm_eval_ext.benchmarks.reform.items import Item, Question
from lm_eval_ext.benchmarks.reform.outputs import NO_CHOICE, output_name
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import Run
from lm_eval_ext.sources.files import write_text


def export(run: Run, folder: Path) -> list[Path]:
    """A folder for each dataset, because upstream gives the files of several one name."""
    from lm_eval_ext.results.reload import reload_task

    written = []
    for name, task in run.tasks_of("reform").items():
        if task.signature.wording == "recorded":
            raise InputError(f"{name} in {run.path} was scored from a file in upstream's format. Use that file.")
        exam = cast(LiveExam, reload_task(task))
        # The run's wording may have come from a folder that its results do not name.
        worded = exam.provenance.wording == task.signature.wording
        items = sorted((item for item in exam.items if item.id in task.answers), key=lambda item: item.number)
        records = [
            r for item in items for r in _records(exam, item, from_answer(task.answers[item.id], item.id), worded)
        ]
        file = output_name(exam.dataset, exam.method, str(run.record.model.get("name", "")))
        written.append(write_text(folder / exam.dataset.id / file, json.dumps(records)))
    return written


def _records(exam: LiveExam, item: Item, attempts: Sequence[Attempt], worded: bool) -> Iterator[dict[str, Any]]:
    for round, question in enumerate(item.questions):
        scored = [attempt for attempt in attempts if attempt.round == round and attempt.varies is None]
        for copy, attempt in zip(exam.copies(item, round, attempts), scored, strict=False):
            absent = NO_CHOICE if exam.method == "likelihood" else ""
            prediction = absent if attempt.prediction is None else attempt.prediction
            yield {
                **(wording_fields(copy) if worded else {}),
                **scored_fields(exam.dataset, question, attempt, prediction),
            }


def wording_fields(copy: Copy) -> dict[str, Any]:
    history = [{"from": "assistant" if i % 2 else "human", "value": turn} for i, turn in enumerate(copy.history)]
    fields = {"question": copy.question, "instruct": copy.instruction, "history": history}
    return {name: value for name, value in fields.items() if value}


def scored_fields(dataset: Dataset, question: Question, shown: Attempt | Copy, prediction: str | int) -> dict[str, Any]:
    fields: dict[str, Any] = {"sample_id": question.id, "prediction": prediction}
    if dataset.shape == "dialog":
        fields["round_id"] = shown.round
    if dataset.has_options:
        return fields | {"answer": shown.gold, "answer_options": list(shown.options)}
    if dataset.shape == "caption":
        return fields | {"references": list(question.gold)}
    return fields | {"answer": list(question.gold) if len(question.gold) > 1 else question.gold[0]}
