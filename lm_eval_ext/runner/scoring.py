"""Scores and signs one task's answers. Live runs and saved answers both take this path."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from lm_eval_ext.api import Answer, BenchmarkTask, Scores, Settings
from lm_eval_ext.catalog import TaskDefinition
from lm_eval_ext.catalog.task_definition import CUSTOMISATION_MARKS, field_names
from lm_eval_ext.logs import log
from lm_eval_ext.results.diagnosis import diagnose
from lm_eval_ext.results.record import Signature, TaskRecord
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.customisation import Customiser
from lm_eval_ext.sources.digests import digest


def sign(definition: TaskDefinition, task: BenchmarkTask[Any], settings: Settings) -> Signature:
    """Returns the part of the signature that does not depend on how the replies were generated."""
    options = {**settings, **definition.customisations.digests()}
    if not definition.in_pack and field_names(definition.benchmark.dataset):
        options["dataset"] = digest(msgspec.to_builtins(definition.dataset))
    provenance = task.provenance
    return Signature(definition.base, definition.metadata.version, provenance.data, provenance.wording, options)


def score_task(
    definition: TaskDefinition,
    task: BenchmarkTask[Any],
    signature: Signature,
    items: Sequence[Any],
    answers: Sequence[Answer],
    *,
    customiser: Customiser | None,
    replies: Mapping[str, int],
    logs: Mapping[str, Mapping[str, Any]] | None = None,
    extra_marks: Sequence[str] = (),
    usage: Usage | None = None,
    item_usage: Mapping[str, Usage] | None = None,
) -> TaskResult:
    """Returns the task's result. Without a `customiser` the answers are kept unscored, as `--predict_only` asks."""
    scores, lower = (
        customiser.add_metrics(task.score(items, answers, signature.options)) if customiser else (Scores([]), set())
    )
    signature = msgspec.structs.replace(signature, options={**signature.options, **scores.settings})
    source = task.spec.source
    if task.skipped:
        log.warning("%s: %d records were skipped. The first: %s", definition.name, len(task.skipped), task.skipped[0])
    record = TaskRecord(
        benchmark=source.benchmark,
        signature=signature,
        marks=list(dict.fromkeys([*_marks(definition, task, signature), *extra_marks])),
        data_dir={"official": None, "sample": "sample", "folder": str(source.root)}[source.kind],
        answers={item.id: answer for item, answer in zip(items, answers, strict=True)},
        verdicts=[verdict.without_text() for verdict in scores.verdicts],
        metrics=dict(scores.metrics),
        details={**scores.details, **({"skipped": list(task.skipped)} if task.skipped else {})},
        replies=dict(replies),
        usage=usage,
        item_usage=dict(item_usage or {}),
        pictures=any(map(task.image, items)),
    )
    record = msgspec.structs.replace(record, diagnoses=diagnose(record))
    for diagnosis in record.diagnoses:
        log.warning("%s: %s", definition.name, diagnosis)
    return TaskResult(
        definition.name,
        definition.alias or definition.name,
        record,
        scores.verdicts,
        positions={item.id: position for position, item in enumerate(task.items)},
        lower_is_better=frozenset(lower | {name for name, m in definition.metrics.items() if not m.higher_is_better}),
        logs=logs or {},
    )


def _marks(definition: TaskDefinition, task: BenchmarkTask[Any], signature: Signature) -> list[str]:
    """Returns the labels that keep a number from passing for the official one."""
    official = {"custom data": task.provenance.official_data, "own wording": task.provenance.official_wording}
    marks = ["sample"] if task.spec.source.kind == "sample" else [mark for mark in official if not official[mark]]
    changed = (
        key for key in CUSTOMISATION_MARKS if signature.options.get(key) != definition.base_customisations.get(key)
    )
    marks += ["records skipped"] * bool(task.skipped)
    return marks + [CUSTOMISATION_MARKS[key] for key in changed]
