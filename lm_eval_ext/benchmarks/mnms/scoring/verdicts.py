"""Turns the answers of a task into verdicts and metrics."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lm_eval_ext.api import Explanation, Scores, Step, Turn, Verdict
from lm_eval_ext.benchmarks.mnms.data import PlanningRequest
from lm_eval_ext.benchmarks.mnms.execution.executor import ExecutionResult
from lm_eval_ext.benchmarks.mnms.plans import Node
from lm_eval_ext.benchmarks.mnms.scoring.metrics import (
    Pair,
    as_percent,
    best_match,
    flow_metrics,
    official_metrics,
    read,
    tool_counts,
)
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.plans.f1 import Counts, ratios
from lm_eval_ext.metrics.plans.nodes import function_name

SIMULATED, REAL = "pass_rate_simulated", "pass_rate"
# These of upstream's 16 metrics are shown in the table. The results file has them all.
SHOWN = ("argname_f1", "argvalue_f1", "edge_f1", "plan_tool_accuracy")


def score_plans(
    requests: Sequence[PlanningRequest],
    answers: Sequence[Mapping[str, Any]],
    code: bool,
    alternatives: bool,
    executors: Mapping[str, Callable[[PlanningRequest, Any], ExecutionResult]],
) -> Scores:
    """Scores the plans. `executors` maps the name of each pass rate to the function that runs a plan for it."""
    verdicts, first, best = [], [], []
    set_aside: Counter[str] = Counter()
    for request, answer in zip(requests, answers, strict=True):
        executions = {name: run(request, answer["prediction"]) for name, run in executors.items()}
        set_aside.update(str(execution.error) for execution in executions.values() if execution.set_aside)
        ran = {name: execution for name, execution in executions.items() if not execution.set_aside}
        pair = None
        if request.plan:
            predicted = read(answer["prediction"], code)
            first.append((read(request.plan), predicted))
            plans = [request.plan, *request.alternatives]
            best.append((best_match(plans, predicted), predicted) if request.alternatives else first[-1])
            pair = (best if alternatives else first)[-1]
        verdicts.append(_verdict(request, answer, pair, ran))

    metrics: dict[str, float] = {}
    details: dict[str, Any] = {"feedback": dict(Counter(stage for one in answers for stage in one["feedback_types"]))}
    if pairs := best if alternatives else first:
        official = official_metrics(pairs)
        metrics = {"score_upstream": official["tool_macro_f1"], **{name: official[name] for name in SHOWN}}
        metrics |= flow_metrics(pairs)
        details["upstream"] = as_percent(official)
        details["upstream_best_match"] = as_percent(official_metrics(best))
        details["invalid"] = sum(not predicted.labels.valid for _, predicted in pairs)
    if REAL in executors:
        metrics["set_aside"] = set_aside.total() / len(requests)
        details["set_aside"] = dict(set_aside)
        details["outages_while_planning"] = dict(Counter(why for one in answers for why in one.get("outages", ())))
        for why, count in set_aside.most_common():
            log.warning("Left out of pass_rate, %d of %d plans: %s.", count, len(requests), why)
    return Scores(verdicts, metrics, details)


def _verdict(
    request: PlanningRequest, answer: Mapping[str, Any], pair: Pair | None, ran: Mapping[str, ExecutionResult]
) -> Verdict:
    passes = {name: float(execution.error is None) for name, execution in ran.items()}
    counts = tool_counts(*pair) if pair else None
    error, reason = _failure(answer, pair, counts or {}, ran.get(REAL, ran[SIMULATED]))
    plan = answer["prediction"]
    replies = [turn["content"] for turn in answer["messages"] if turn["role"] == "assistant"]
    return Verdict(
        id=request.id,
        score=passes[SIMULATED] if counts is None else ratios(counts.values())["f1"],
        counts=counts,
        metrics=passes,
        parsed=answer["parsed"],
        error=error,
        reason=reason,
        question=request.text,
        reply="\n\n".join(replies) if replies else plan if isinstance(plan, str) else _shown(plan),
        gold=_shown(pair[0].plan) if pair else None,
        explanation=_dialogue(request, answer["messages"], pair[0].plan if pair else ()) if len(replies) > 1 else None,
    )


def _dialogue(request: PlanningRequest, messages: Sequence[Mapping[str, str]], gold: Sequence[Node]) -> Explanation:
    """Returns the request as one turn, in which each reply is a step and the feedback on it is that step's result."""
    steps: list[Step] = []
    for message in messages:
        if message["role"] == "assistant":
            steps.append(Step(message["content"]))
        elif steps:
            steps[-1].results.append(message["content"])
    return Explanation(turns=[Turn(request.text, list(map(_call, gold)), steps)])


def _call(node: Node) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in node["args"].items())
    return f"{function_name(node['name'])}({arguments})"


def _failure(
    answer: Mapping[str, Any], pair: Pair | None, counts: Mapping[str, Counts], execution: ExecutionResult
) -> tuple[str | None, str | None]:
    if refusal := answer.get("refusal"):
        return "refused", refusal
    if answer.get("unanswered") and (not answer["parsed"] or any(missed for _, _, missed in counts.values())):
        return "no answer", "The last prompt did not fit the context, or its reply was cut off before any text."
    if not answer["parsed"]:
        return "unparsed", "No reply held a plan that could be parsed."
    missing = [tool for tool, (_, _, missed) in counts.items() if missed]
    extra = [tool for tool, (_, needless, _) in counts.items() if needless]
    if missing and pair and not pair[1].labels.valid:
        return "invalid plan", "It is not a list of nodes with id, name and args, or a reference is malformed."
    if pair and (unread := [tool for tool in missing if any(call.tool == tool for call in pair[1].calls)]):
        return "unread step", f"Called, but not in a form that the official rules read as a step: {', '.join(unread)}."
    if missing or extra:
        lists = {"Missing": missing, "Needless": extra}
        kind = "wrong tool" if missing and extra else "missing tool" if missing else "needless tool"
        return kind, " ".join(f"{name}: {', '.join(tools)}." for name, tools in lists.items() if tools)
    return ("execution", execution.message) if execution.error else (None, None)


def _shown(plan: Any) -> str:
    return json.dumps(plan, ensure_ascii=False)
