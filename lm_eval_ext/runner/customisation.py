"""Carries out the `doc_to_text`, `filter_list` and added metrics of a task file, with lm-eval's own code.

lm-eval is imported only for a task that has one of them, so that scoring saved answers otherwise does without it.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import msgspec

from lm_eval_ext.api import Scores
from lm_eval_ext.catalog.task_definition import Customisations
from lm_eval_ext.catalog.yaml_files import metric_name
from lm_eval_ext.errors import InputError

# The other keys of an entry of `metric_list` are arguments for the metric.
_METRIC_KEYS = ("metric", "aggregation", "higher_is_better", "hf_evaluate", "description")


@dataclass(frozen=True)
class AddedMetric:
    name: str
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    # None stands for the mean, which gets a standard error and a value for each item.
    aggregation: Callable[..., Any] | None
    higher_is_better: bool

    def values(self, gold: str, reply: str) -> Mapping[str, Any]:
        """Calls the metric in either of the two ways that lm-eval does, and returns its values by name."""
        try:
            value = self.function(references=[gold], predictions=[reply], **self.arguments)
        except TypeError:
            if self.arguments:
                raise
            value = self.function([gold, reply])
        return value if isinstance(value, Mapping) else {self.name: value}


class Customiser:
    """Building one checks the task file's names, so that a slip shows before the model loads."""

    def __init__(self, customisations: Customisations) -> None:
        self.doc_to_text = _prompt_function(customisations.doc_to_text) if customisations.doc_to_text else None
        self._filters = [_filter(step) for entry in customisations.filter_list for step in entry["filter"]]
        self._metrics = [_metric(entry) for entry in customisations.metric_list]

    @property
    def filters_replies(self) -> bool:
        return bool(self._filters)

    def filter_reply(self, text: str, doc: Mapping[str, Any]) -> str:
        """Returns what the filters make of one reply."""
        result: Any = text
        for step in self._filters:
            # A filter takes a list of replies for each doc. Those such as `take_first` return a single reply.
            (result,) = step.apply([result if isinstance(result, list) else [result]], [dict(doc)])
        return str(next(iter(result), "") if isinstance(result, list) else result)

    def add_metrics(self, scores: Scores) -> tuple[Scores, set[str]]:
        """Returns the scores with the added metrics, and the names of those among them for which lower is better."""
        if not self._metrics:
            return scores, set()
        by_verdict: list[dict[str, float]] = [{} for _ in scores.verdicts]
        totals, lower = dict(scores.metrics), set()
        for metric in self._metrics:
            columns: dict[str, dict[int, Any]] = defaultdict(dict)
            for index, verdict in enumerate(scores.verdicts):
                for name, value in metric.values(verdict.gold or "", verdict.reply or "").items():
                    columns[name][index] = value
            for name, column in columns.items():
                if name in totals or name == "score" or any(name in verdict.metrics for verdict in scores.verdicts):
                    raise InputError(f"The task reports a metric '{name}' already. Give yours another name.")
                if not metric.higher_is_better:
                    lower.add(name)
                if metric.aggregation:
                    totals[name] = float(metric.aggregation(list(column.values())))
                    continue
                for index, value in column.items():
                    if not isinstance(value, Real) and not hasattr(value, "__float__"):
                        raise InputError(
                            f"The metric '{name}' gave {value!r:.60}, which has no mean. Name an aggregation."
                        )
                    by_verdict[index][name] = float(value)
        verdicts = [
            msgspec.structs.replace(verdict, metrics=verdict.metrics | added)
            for verdict, added in zip(scores.verdicts, by_verdict, strict=True)
        ]
        return dataclasses.replace(scores, verdicts=verdicts, metrics=totals), lower


def _prompt_function(doc_to_text: Any) -> Callable[[Mapping[str, Any]], str]:
    """As in lm-eval, `doc_to_text` is a function, the name of a field or a Jinja template."""
    if callable(doc_to_text):
        return lambda doc: str(doc_to_text(dict(doc)))
    from jinja2 import TemplateError
    from lm_eval.utils import env

    try:
        template = env.from_string(str(doc_to_text))
    except TemplateError as error:
        raise InputError(f"doc_to_text is no valid Jinja template: {error}.") from None

    def render(doc: Mapping[str, Any]) -> str:
        try:
            return str(doc[doc_to_text]) if doc_to_text in doc else template.render(doc)
        except TemplateError as error:
            raise InputError(f"doc_to_text cannot be filled in: {error}. The fields are: {', '.join(doc)}.") from None

    return render


def _filter(step: Mapping[str, Any]) -> Any:
    from lm_eval.filters import get_filter

    try:
        return get_filter(step["function"])(**{key: value for key, value in step.items() if key != "function"})
    except Exception as error:  # A filter's constructor refuses its arguments in any way, such as with `re.error`.
        raise InputError(f"The filter {step!r} cannot be built: {error}") from error


def _metric(entry: Mapping[str, Any]) -> AddedMetric:
    from lm_eval.api import metrics, registry

    name, function = metric_name(entry), entry["metric"]
    named = isinstance(function, str)
    if named and (function := registry.get_metric(name, entry.get("hf_evaluate") is True)) is None:
        raise InputError(f"lm-eval has no metric '{name}'. If the benchmark reports it, give its entry a description.")
    aggregation = entry.get("aggregation") or (registry.metric_agg_registry.get(name, "mean") if named else "mean")
    if isinstance(aggregation, str) and (aggregation := registry.get_aggregation(aggregation)) is None:
        raise InputError(f"lm-eval has no aggregation '{entry['aggregation']}', which the metric '{name}' names.")
    higher = entry.get("higher_is_better", registry.higher_is_better_registry.get(name, True) if named else True)
    arguments = {key: value for key, value in entry.items() if key not in _METRIC_KEYS}
    return AddedMetric(name, function, arguments, None if aggregation is metrics.mean else aggregation, bool(higher))
