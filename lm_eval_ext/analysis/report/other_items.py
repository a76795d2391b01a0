"""Reads the items of a task that is not the pack's, from lm-eval's sample log."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from lm_eval_ext.analysis.measures import Measure
from lm_eval_ext.analysis.report.item_result import ItemKey, ItemResult, ItemTexts, as_text
from lm_eval_ext.analysis.sample_logs import stream_samples
from lm_eval_ext.results.record import Run


def other_items(run: Run, task: str, measures: Sequence[Measure]) -> Iterator[tuple[ItemKey, ItemResult]]:
    """Yields an entry for each item, scored by the first of the task's measures that is a fraction for each item."""
    headline = next(filter(_is_per_item_fraction, measures), None)
    scores = dict(zip(headline.ids, headline.columns[0], strict=True)) if headline else {}
    shown_filter = headline.metric.partition(",")[2] if headline else None
    for row_filter, doc_id, row in stream_samples(run, task):
        shown_filter = shown_filter or row_filter
        if row_filter != shown_filter:
            continue
        try:
            sample = msgspec.convert(row.fields, LmEvalSample)
        except msgspec.ValidationError as error:
            raise row.error(f"this is not a line of lm-eval's sample logs ({error}).") from None
        metric_values = [(name, row.fields.get(name)) for name in sample.metrics]
        reason = ", ".join(f"{name} {value:g}" for name, value in metric_values if isinstance(value, int | float))
        texts = ItemTexts("wrong" if scores.get(doc_id) == 0 else None, *sample.texts(), reason)
        yield ItemKey(task, sample.doc_hash, doc_id, doc_id), ItemResult(scores.get(doc_id), texts)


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
        prompts = [as_text(request.get("arg_0", "")) for request in self.arguments.values()] or [""]
        continuations = [
            continuation for request in self.arguments.values() if isinstance(continuation := request.get("arg_1"), str)
        ]
        gold = as_text(self.target)
        try:
            likelihoods = [float(likelihood) for likelihood, _ in self.filtered_resps] if continuations else []
        except (TypeError, ValueError):
            likelihoods = []
        if not likelihoods or len(likelihoods) != len(continuations):
            replies = [reply for entry in self.resps for reply in (entry if isinstance(entry, list) else [entry])]
            kept = [f"Filtered: {as_text(reply)}" for reply in self.filtered_resps if reply not in replies]
            return prompts[0], "\n\n".join([*map(as_text, replies), *kept]), gold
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
