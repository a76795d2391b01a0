"""F1 of the tools in a plan, for any task whose replies are m&ms plans."""

from collections.abc import Sequence
from contextlib import suppress

from lm_eval_ext.errors import InputError
from lm_eval_ext.metrics.plans.data_flow import calls
from lm_eval_ext.metrics.plans.f1 import overlap, ratios
from lm_eval_ext.metrics.plans.limits import MALFORMED, MAX_PLAN_CHARS
from lm_eval_ext.metrics.plans.parsing import fenced_program, json_plan, literal


def plan_f1(references: Sequence[str], predictions: Sequence[str]) -> float:
    """Returns the F1 of the two plans' sets of tools. A plan is a list of nodes, `{"nodes": [...]}` or a program."""
    gold = _tools(str(references[0]))
    if not gold:
        raise InputError(f"plan_f1 found no plan in the reference {str(references[0])[:80]!r}. Check doc_to_target.")
    return ratios([overlap(gold, _tools(predictions[0]))])["f1"]


def _tools(text: str) -> set[str]:
    if len(text) > MAX_PLAN_CHARS:
        return set()
    for read in (_whole_plan, json_plan):
        with suppress(*MALFORMED):
            if found := calls(read(text)):
                return {call.tool for call in found}
    return {call.tool for call in calls(fenced_program(text) or text.strip(), code=True)}


def _whole_plan(text: str) -> object:
    value = literal(text.strip())
    return value["nodes"] if isinstance(value, dict) else value
