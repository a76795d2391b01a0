"""Reads the items of the pack's tasks, with their texts, from a sample log or by scoring again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from lm_eval_ext.analysis.report.calls import describe_function
from lm_eval_ext.analysis.report.caveats import describe_usage
from lm_eval_ext.analysis.report.failures import error_type
from lm_eval_ext.analysis.report.item_result import ItemKey, ItemResult, ItemTexts, as_text
from lm_eval_ext.analysis.report.transcripts import LoggedItem, LoggedRequest
from lm_eval_ext.analysis.report.unexplained import with_explanation
from lm_eval_ext.analysis.report.unmatched_calls import unmatched_calls
from lm_eval_ext.analysis.sample_logs import stream_rows
from lm_eval_ext.api import Explanation, Verdict
from lm_eval_ext.results.record import TaskRecord


def pack_items(task: str, record: TaskRecord, log: Path | None, rescore: bool) -> Iterator[tuple[ItemKey, ItemResult]]:
    """Yields an entry for each verdict of the record. Scores and error types are always the record's."""
    waiting = {verdict.id: verdict for verdict in record.verdicts}
    for logged in _read_log(log) if log else _score_again(record) if rescore else ():
        for position, with_text in enumerate(logged.verdicts):
            if verdict := waiting.pop(with_text.id, None):
                requests, answer = logged.requests_of(position), record.answers.get(verdict.unit)
                explained = with_explanation(record.benchmark, with_text, answer, position, requests)
                yield _entry(task, record, verdict, explained, requests)
    for verdict in waiting.values():
        bare = msgspec.structs.replace(verdict, reply=as_text(record.answers.get(verdict.unit, "")))
        yield _entry(task, record, verdict, bare, ())


def _read_log(path: Path) -> Iterator[LoggedItem]:
    for row in stream_rows(path):
        try:
            yield msgspec.convert(row.fields, LoggedItem)
        except msgspec.ValidationError as error:
            raise row.error(f"this is not a line of the pack's sample logs ({error}).") from None


def _score_again(record: TaskRecord) -> list[LoggedItem]:
    """Returns verdicts with their texts, by opening the task's data and scoring the saved answers again."""
    from lm_eval_ext.results.reload import reload_task

    task = reload_task(record)
    items = [item for item in task.items if item.id in record.answers]
    by_item = defaultdict(list)
    for verdict in task.score(items, [record.answers[item.id] for item in items], record.signature.options).verdicts:
        by_item[verdict.unit].append(verdict)
    return [LoggedItem(item, verdicts) for item, verdicts in by_item.items()]


def _entry(
    task: str, record: TaskRecord, verdict: Verdict, with_text: Verdict, requests: Sequence[LoggedRequest]
) -> tuple[ItemKey, ItemResult]:
    explanation = with_text.explanation or Explanation()
    turns = explanation.turns
    failing = turns[verdict.failed_turn or 0 :] if verdict.score < 1 else []
    reply = as_text(record.answers.get(verdict.unit, "")) if with_text.reply is None else with_text.reply
    # Turns say the same as the question, the gold and the reply, in a form that can be read and searched.
    texts = ItemTexts(
        error=error_type(verdict),
        question=None if any(turn.user for turn in turns) else with_text.question,
        reply=None if any(turn.steps for turn in turns) else reply,
        gold=None if any(turn.gold_calls for turn in turns) else with_text.gold,
        reason=with_text.reason,
        turns=turns,
        difference=explanation.difference,
        unmatched=unmatched_calls(failing[0], explanation.functions) if failing else None,
        functions=[describe_function(function) for function in explanation.functions],
        options=explanation.options,
        transcript=[message for request in requests for message in request.transcript()],
    )
    remarks = ["cut off"] if any(request.cut_off for request in requests) else []
    if usage := record.item_usage.get(verdict.unit):
        scope = "" if verdict.id == verdict.unit else "whole item: "
        remarks += [scope + cost] if (cost := describe_usage(usage)) else []
    return (
        ItemKey(task, record.signature.data, verdict.id, verdict.unit, verdict.part, verdict.round),
        ItemResult(verdict.score, texts, verdict.failed_turn, " · ".join(remarks)),
    )
