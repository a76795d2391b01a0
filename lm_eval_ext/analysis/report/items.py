"""Each run's prompt, reply, gold and reason on every item."""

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


class Item(NamedTuple):
    """Runs share a place in the list only where they had the same data."""

    task: str
    data: str
    id: str
    unit: str
    part: str | None = None
    round: int | None = None


class Attempt(NamedTuple):
    score: float | None
    error: str | None
    question: str | None
    reply: str | None
    gold: str | None
    reason: str | None
    # Role, text, role, text...
    transcript: tuple[str, ...] = ()


def collect_items(entrants: Sequence[LabelledRun], rescore: bool) -> dict[Item, list[Attempt | None]]:
    items: dict[Item, list[Attempt | None]] = {}
    for index, entrant in enumerate(entrants):
        for task in entrant.snapshot.conditions:
            ours = task in entrant.run.record.tasks
            for item, attempt in _ours(entrant, task, rescore) if ours else _others(entrant, task):
                items.setdefault(item, [None] * len(entrants))[index] = attempt
    return items


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _ours(entrant: LabelledRun, task: str, rescore: bool) -> Iterator[tuple[Item, Attempt]]:
    record, path = entrant.run.record.tasks[task], entrant.run.samples_file(task)
    told: dict[str, Verdict] = {}
    transcripts = {}
    for row in read_json_rows(path) if path else ():
        try:
            told.update((verdict.id, verdict) for verdict in msgspec.convert(row["verdicts"], list[Verdict]))
            exchanges = msgspec.convert(row.fields.get("transcript", []), list[Exchange])
        except msgspec.ValidationError as error:
            raise row.error(f"this is not a line of the pack's sample logs ({error}).") from None
        transcripts[row.text("item")] = tuple(text for exchange in exchanges for text in exchange.texts())
    if rescore and not path:
        told = {verdict.id: verdict for verdict in _score_again(record)}
    for verdict in record.verdicts:
        full, unit = told.get(verdict.id, verdict), verdict.unit
        reply = _text(record.answers.get(unit, "")) if full.reply is None else full.reply
        yield (
            Item(task, record.signature.data, verdict.id, unit, verdict.part, verdict.round),
            Attempt(
                verdict.score,
                error_type(verdict),
                full.question,
                reply,
                full.gold,
                full.reason,
                transcripts.get(unit, ()),
            ),
        )


class Exchange(msgspec.Struct):
    messages: list[dict[str, Any]] = []
    reply: str = ""
    thinking: str = ""
    tool_calls: list[Any] = []
    likelihoods: list[Any] = []

    def texts(self) -> Iterator[str]:
        for message in self.messages:
            said = (message.get("content"), message.get("tool_calls"))
            yield from (_text(message.get("role")), "\n".join(_text(part) for part in said if part))
        if self.thinking:
            yield from ("thinking", self.thinking)
        yield from ("reply", "\n".join(_text(part) for part in (self.reply, self.tool_calls, self.likelihoods) if part))


def _score_again(record: TaskRecord) -> Sequence[Verdict]:
    from lm_eval_ext.runner.saved import reopen

    exam = reopen(record)
    items = [item for item in exam.items if item.id in record.answers]
    return exam.score(items, [record.answers[item.id] for item in items]).verdicts


def _others(entrant: LabelledRun, task: str) -> Iterator[tuple[Item, Attempt]]:
    path = entrant.run.samples_file(task)
    samples = read_samples(path) if path else {}
    headline = next(filter(_scores_items, entrant.measures.get(task, [])), None)
    scores = dict(zip(headline.ids, headline.columns[0], strict=True)) if headline else {}
    rows = samples[headline.metric.partition(",")[2]] if headline else next(iter(samples.values()), {})
    for doc_id, row in rows.items():
        try:
            sample = msgspec.convert(row.fields, Sample)
        except msgspec.ValidationError as error:
            raise row.error(f"this is not a line of lm-eval's sample logs ({error}).") from None
        figures = [(name, row.fields.get(name)) for name in sample.metrics]
        reason = ", ".join(f"{name} {value:g}" for name, value in figures if isinstance(value, int | float))
        kind = "wrong" if scores.get(doc_id) == 0 else None
        yield Item(task, sample.doc_hash, doc_id, doc_id), Attempt(scores.get(doc_id), kind, *sample.texts(), reason)


def _scores_items(measure: Measure) -> bool:
    return measure.aggregation == "mean" and measure.fraction and measure.higher_is_better is not False


class Sample(msgspec.Struct):
    """A line of another task's log. A request's second argument is a continuation, or settings that are not shown."""

    arguments: dict[str, Mapping[str, Any]] = {}
    resps: list[Any] = []
    filtered_resps: list[Any] = []
    target: Any = ""
    metrics: list[str] = []
    doc_hash: str = ""

    def texts(self) -> tuple[str, str, str]:
        """The prompt, the reply and the gold."""
        prompts = [_text(request.get("arg_0", "")) for request in self.arguments.values()] or [""]
        endings = [ending for request in self.arguments.values() if isinstance(ending := request.get("arg_1"), str)]
        gold = _text(self.target)
        try:
            chances = [float(chance) for chance, _ in self.filtered_resps] if endings else []
        except (TypeError, ValueError):
            chances = []
        if not chances or len(chances) != len(endings):
            replies = [reply for entry in self.resps for reply in (entry if isinstance(entry, list) else [entry])]
            kept = [f"Filtered: {_text(reply)}" for reply in self.filtered_resps if reply not in replies]
            return prompts[0], "\n\n".join([*map(_text, replies), *kept]), gold
        # In tasks such as WinoGrande the options differ in their context, not in their ending.
        options = endings if len(set(prompts)) == 1 else [a + b for a, b in zip(prompts, endings, strict=False)]
        # The log gives a gold as text whether it is an option's place or its words, so options show both.
        ranked = sorted(enumerate(zip(chances, options, strict=True)), key=lambda entry: -entry[1][0])
        return prompts[0], "\n".join(f"[{n}] {option.strip()}  ({chance:.2f})" for n, (chance, option) in ranked), gold
