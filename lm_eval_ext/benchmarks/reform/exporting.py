"""Writes a run's answers as upstream's output files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from lm_eval_ext.benchmarks.reform.answers import VariantAnswer, from_answer
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.items import ReformItem, ReformQuestion
from lm_eval_ext.benchmarks.reform.outputs import NO_CHOICE, output_name
from lm_eval_ext.benchmarks.reform.task import LiveTask
from lm_eval_ext.benchmarks.reform.variants import Variant
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import Run
from lm_eval_ext.sources.files import write_text


def export(run: Run, folder: Path) -> list[Path]:
    """Writes one folder for each dataset, because upstream gives the same file name to several datasets."""
    from lm_eval_ext.results.reload import reload_task

    written = []
    for name, saved in run.tasks_of("reform").items():
        if saved.signature.wording == "recorded":
            raise InputError(f"{name} in {run.path} was scored from a file in upstream's format. Use that file.")
        task = cast(LiveTask, reload_task(saved))
        # The run's wording may have come from a folder that its results do not name. The prompts are then left out.
        same_wording = task.provenance.wording == saved.signature.wording
        items = sorted((item for item in task.items if item.id in saved.answers), key=lambda item: item.number)
        records = [
            record
            for item in items
            for record in _records(task, item, from_answer(saved.answers[item.id], item.id), same_wording)
        ]
        file = output_name(task.dataset, str(run.record.model.get("name", "")))
        written.append(write_text(folder / task.dataset.id / file, json.dumps(records)))
    return written


def _records(
    task: LiveTask, item: ReformItem, answers: Sequence[VariantAnswer], same_wording: bool
) -> Iterator[dict[str, Any]]:
    for round, question in enumerate(item.questions):
        scored = [answer for answer in answers if answer.round == round and answer.varies is None]
        for variant, answer in zip(task.variants(item, round, answers), scored, strict=False):
            absent = NO_CHOICE if task.dataset.method == "likelihood" else ""
            prediction = absent if answer.prediction is None else answer.prediction
            yield {
                **(wording_fields(variant) if same_wording else {}),
                **scored_fields(task.dataset, question, answer, prediction),
            }


def wording_fields(variant: Variant) -> dict[str, Any]:
    history = [{"from": "assistant" if i % 2 else "human", "value": turn} for i, turn in enumerate(variant.history)]
    fields = {"question": variant.question, "instruct": variant.instruction, "history": history}
    return {name: value for name, value in fields.items() if value}


def scored_fields(
    dataset: Dataset, question: ReformQuestion, shown: VariantAnswer | Variant, prediction: str | int
) -> dict[str, Any]:
    fields: dict[str, Any] = {"sample_id": question.id, "prediction": prediction}
    if dataset.shape == "dialog":
        fields["round_id"] = shown.round
    if dataset.has_options:
        return fields | {"answer": shown.gold, "answer_options": list(shown.options)}
    if dataset.shape == "caption":
        return fields | {"references": list(question.gold)}
    return fields | {"answer": list(question.gold) if len(question.gold) > 1 else question.gold[0]}
