"""Collects the report's list of items, with each run's prompt, reply, gold answer and reason."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from lm_eval_ext.analysis.measures import Measure
from lm_eval_ext.analysis.other_tasks import read_samples
from lm_eval_ext.analysis.report.failures import error_type
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.api import Verdict
from lm_eval_ext.results.record import TaskRecord
from lm_eval_ext.sources.records import read_json_rows


class ItemKey(NamedTuple):
    """Identifies one entry of the list. It includes the data's hash, so runs share an entry only on the same data."""

    task: str
    data: str
    id: str
    unit: str
    part: str | None = None
    round: int | None = None


class ItemResult(NamedTuple):
    """One run's score and texts for one item."""

    score: float | None
    error: str | None
    question: str | None
    reply: str | None
    gold: str | None
    reason: str | None
    # Roles and texts alternate in this tuple, starting with a role.
    transcript: tuple[str, ...] = ()


def collect_items(runs: Sequence[LabelledRun], rescore: bool) -> dict[ItemKey, list[ItemResult | None]]:
    """Returns each item's result in every run, with None for a run that lacks the item."""
    items: dict[ItemKey, list[ItemResult | None]] = {}
    for index, run in enumerate(runs):
        for task in run.snapshot.conditions:
            is_pack_task = task in run.saved.record.tasks
            for item, result in _pack_items(run, task, rescore) if is_pack_task else _other_task_items(run, task):
                items.setdefault(item, [None] * len(runs))[index] = result
    return items


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _pack_items(run: LabelledRun, task: str, rescore: bool) -> Iterator[tuple[ItemKey, ItemResult]]:
    """Yields the items of one of the pack's tasks. Their texts come from the sample log, or from scoring again."""
    record, path = run.saved.record.tasks[task], run.saved.samples_file(task)
    with_text: dict[str, Verdict] = {}
    transcripts = {}
    for row in read_json_rows(path) if path else ():
        try:
            with_text.update((verdict.id, verdict) for verdict in msgspec.convert(row["verdicts"], list[Verdict]))
            requests = msgspec.convert(row.fields.get("transcript", []), list[LoggedRequest])
        except msgspec.ValidationError as error:
            raise row.error(f"this is not a line of the pack's sample logs ({error}).") from None
        transcripts[row.text("item")] = tuple(text for request in requests for text in request.texts())
    if rescore and not path:
        with_text = {verdict.id: verdict for verdict in _score_again(record)}
    for verdict in record.verdicts:
        full, unit = with_text.get(verdict.id, verdict), verdict.unit
        reply = _text(record.answers.get(unit, "")) if full.reply is None else full.reply
        yield (
            ItemKey(task, record.signature.data, verdict.id, unit, verdict.part, verdict.round),
            ItemResult(
                verdict.score,
                error_type(verdict),
                full.question,
                reply,
                full.gold,
                full.reason,
                transcripts.get(unit, ()),
            ),
        )


class LoggedRequest(msgspec.Struct):
    """One request to the model and its reply, as the pack's sample logs record them."""

    messages: list[dict[str, Any]] = []
    reply: str = ""
    thinking: str = ""
    tool_calls: list[Any] = []
    likelihoods: list[Any] = []

    def texts(self) -> Iterator[str]:
        """Yields a role and then a text for each message, for any thinking, and for the reply."""
        for message in self.messages:
            parts = (message.get("content"), message.get("tool_calls"))
            yield from (_text(message.get("role")), "\n".join(_text(part) for part in parts if part))
        if self.thinking:
            yield from ("thinking", self.thinking)
        yield from ("reply", "\n".join(_text(part) for part in (self.reply, self.tool_calls, self.likelihoods) if part))


def _score_again(record: TaskRecord) -> Sequence[Verdict]:
    """Returns verdicts with their texts, by opening the task's data and scoring the saved answers again."""
    from lm_eval_ext.results.reload import reload_task

    benchmark_task = reload_task(record)
    items = [item for item in benchmark_task.items if item.id in record.answers]
    return benchmark_task.score(items, [record.answers[item.id] for item in items], record.signature.options).verdicts


def _other_task_items(run: LabelledRun, task: str) -> Iterator[tuple[ItemKey, ItemResult]]:
    """Yields the items of a task that is not the pack's, from lm-eval's sample log."""
    path = run.saved.samples_file(task)
    samples = read_samples(path) if path else {}
    headline = next(filter(_is_per_item_fraction, run.measures.get(task, [])), None)
    scores = dict(zip(headline.ids, headline.columns[0], strict=True)) if headline else {}
    rows = samples[headline.metric.partition(",")[2]] if headline else next(iter(samples.values()), {})
    for doc_id, row in rows.items():
        try:
            sample = msgspec.convert(row.fields, LmEvalSample)
        except msgspec.ValidationError as error:
            raise row.error(f"this is not a line of lm-eval's sample logs ({error}).") from None
        metric_values = [(name, row.fields.get(name)) for name in sample.metrics]
        reason = ", ".join(f"{name} {value:g}" for name, value in metric_values if isinstance(value, int | float))
        error_label = "wrong" if scores.get(doc_id) == 0 else None
        yield (
            ItemKey(task, sample.doc_hash, doc_id, doc_id),
            ItemResult(scores.get(doc_id), error_label, *sample.texts(), reason),
        )


def _is_per_item_fraction(measure: Measure) -> bool:
    """Returns whether a metric scores each item from 0 to 1, and does not say that lower is better."""
    return measure.aggregation == "mean" and measure.fraction and measure.higher_is_better is not False


class LmEvalSample(msgspec.Struct):
    """A line of lm-eval's own sample log.

    A request's second argument is either a continuation or the generation settings. The report never shows those
    settings.
    """

    arguments: dict[str, Mapping[str, Any]] = {}
    resps: list[Any] = []
    filtered_resps: list[Any] = []
    target: Any = ""
    metrics: list[str] = []
    doc_hash: str = ""

    def texts(self) -> tuple[str, str, str]:
        """Returns the prompt, reply and gold answer. A multiple-choice reply lists the options by likelihood."""
        prompts = [_text(request.get("arg_0", "")) for request in self.arguments.values()] or [""]
        continuations = [
            continuation for request in self.arguments.values() if isinstance(continuation := request.get("arg_1"), str)
        ]
        gold = _text(self.target)
        try:
            likelihoods = [float(likelihood) for likelihood, _ in self.filtered_resps] if continuations else []
        except (TypeError, ValueError):
            likelihoods = []
        if not likelihoods or len(likelihoods) != len(continuations):
            replies = [reply for entry in self.resps for reply in (entry if isinstance(entry, list) else [entry])]
            kept = [f"Filtered: {_text(reply)}" for reply in self.filtered_resps if reply not in replies]
            return prompts[0], "\n\n".join([*map(_text, replies), *kept]), gold
        # In tasks such as WinoGrande, the options differ in their context and share their continuation.
        options = (
            continuations if len(set(prompts)) == 1 else [a + b for a, b in zip(prompts, continuations, strict=False)]
        )
        # The logged gold answer may be an option's index or its words, so each option is shown with both.
        ranked = sorted(enumerate(zip(likelihoods, options, strict=True)), key=lambda entry: -entry[1][0])
        return (
            prompts[0],
            "\n".join(f"[{n}] {option.strip()}  ({likelihood:.2f})" for n, (likelihood, option) in ranked),
            gold,
        )
