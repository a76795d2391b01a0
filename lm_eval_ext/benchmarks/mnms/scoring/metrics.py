"""Upstream's 16 plan metrics, and the pack's two on data flow."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeAlias

from lm_eval_ext.benchmarks.mnms.plans import Node
from lm_eval_ext.benchmarks.mnms.scoring.labels import PlanLabels, labels
from lm_eval_ext.benchmarks.mnms.tools import FUNCTIONS, TOOLS
from lm_eval_ext.metrics.plans.data_flow import PlanCall, calls, edges
from lm_eval_ext.metrics.plans.f1 import RATIOS, Counts, overlap, ratios

# The parameters of each tool's function in order, by which positional arguments get their names.
PARAMETERS = {function: list(TOOLS[tool].arguments) for function, tool in FUNCTIONS.items()}


@dataclass(frozen=True)
class ParsedPlan:
    """A plan with its `labels` for the official metrics, and its `calls` for the data-flow metrics."""

    plan: Any
    labels: PlanLabels
    calls: set[PlanCall]


# The gold, then the prediction.
Pair: TypeAlias = tuple[ParsedPlan, ParsedPlan]


def read(plan: Any, code: bool = False) -> ParsedPlan:
    return ParsedPlan(plan, labels(plan, code), calls(plan, code, PARAMETERS))


def best_match(plans: Iterable[Sequence[Node]], predicted: ParsedPlan) -> ParsedPlan:
    """Returns the first of the plans whose tools best match the prediction's."""
    return max(map(read, plans), key=lambda gold: ratios([overlap(gold.labels.tool, predicted.labels.tool)])["f1"])


def tool_counts(gold: ParsedPlan, predicted: ParsedPlan) -> dict[str, Counts]:
    """Returns the counts by tool that `score` pools.

    They include gold steps that the official labels lose to a line break.
    """
    lost = {call.tool for call in gold.calls} - set(gold.labels.tool)
    regained = lost & {call.tool for call in predicted.calls}
    return _by_tool({*gold.labels.tool, *lost}, {*predicted.labels.tool, *regained})


def _by_tool(gold: set[str], predicted: set[str]) -> dict[str, Counts]:
    known = sorted((gold | predicted) & FUNCTIONS.keys())
    return {tool: overlap(gold & {tool}, predicted & {tool}) for tool in known}


def official_metrics(pairs: Sequence[Pair]) -> dict[str, float]:
    """Returns upstream's metrics as fractions, in the order of its CSV."""
    sides = [(gold.labels, predicted.labels) for gold, predicted in pairs]
    by_tool = defaultdict(list)
    for gold, predicted in sides:
        for tool, counts in _by_tool(set(gold.tool), set(predicted.tool)).items():
            by_tool[tool].append(counts)
    each = [ratios(by_tool[tool]) for tool in FUNCTIONS]
    metrics = {f"tool_macro_{name}": fmean(tool[name] for tool in each) for name in RATIOS}
    for kind in ("argname", "argvalue", "edge"):
        pooled = ratios(overlap(getattr(gold, kind), getattr(predicted, kind)) for gold, predicted in sides)
        metrics |= {f"{kind}_{name}": value for name, value in pooled.items()}
    for kind in ("tool", "argname", "argvalue"):
        metrics[f"plan_{kind}_accuracy"] = fmean(getattr(one, kind) == getattr(other, kind) for one, other in sides)
    similarity = fmean(_similarity(gold.tool, predicted.tool) for gold, predicted in sides)
    return metrics | {"tool_normalized_edit_distance": 1 - similarity}


def flow_metrics(pairs: Sequence[Pair]) -> dict[str, float]:
    """Returns the data-flow metrics.

    One is left out if neither gold nor predicted plans have anything for it to count.
    """
    counts = {
        "flow_edge_f1": [overlap(edges(gold.calls), edges(predicted.calls)) for gold, predicted in pairs],
        "flow_argvalue_f1": [overlap(gold.calls, predicted.calls) for gold, predicted in pairs],
    }
    return {name: ratios(each)["f1"] for name, each in counts.items() if any(map(any, each))}


def as_percent(metrics: dict[str, float]) -> dict[str, float]:
    return {name: round(100 * value, 2) for name, value in metrics.items()}


def _similarity(gold: Sequence[str], predicted: Sequence[str]) -> float:
    """Returns twice the length of the longest common subsequence, divided by the sum of the lengths."""
    row = [0] * (len(predicted) + 1)
    for wanted in gold:
        above, row = row, [0]
        for index, given in enumerate(predicted):
            row.append(above[index] + 1 if wanted == given else max(row[index], above[index + 1]))
    return 2 * row[-1] / (len(gold) + len(predicted)) if gold or predicted else 1.0
