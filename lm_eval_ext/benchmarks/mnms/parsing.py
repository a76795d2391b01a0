"""Parses a reply into a plan by upstream's strict rules, and words the feedback if that fails."""

import json
from typing import Any

from lm_eval_ext.benchmarks.mnms.plans import PlanFormat
from lm_eval_ext.benchmarks.mnms.prompts import StageResult
from lm_eval_ext.benchmarks.mnms.wording import PlanningWording
from lm_eval_ext.metrics.plans.limits import MALFORMED, check_size
from lm_eval_ext.metrics.plans.parsing import fenced_program, json_plan
from lm_eval_ext.sources.syntax import check_program


def parse(wording: PlanningWording, plan_format: PlanFormat, reply: str) -> tuple[StageResult, Any]:
    """Returns the result of parsing, and the plan or step if there is one. Any JSON value counts as parsed."""

    def failure(phrase: str, *values: object, code: str = "unknown") -> tuple[StageResult, None]:
        return StageResult("parsing", False, wording.say(phrase, *values), code), None

    try:
        if plan_format != "code":
            plan = json_plan(reply, unwrap=plan_format == "json")
        elif (plan := fenced_program(reply)) is None:
            return failure("no_fence")
        elif not plan:
            return failure("empty_program")
        else:
            check_size(plan)
            check_program(plan, "prog.py")
    except json.JSONDecodeError as error:
        return failure("bad_json", type(error), error, code="json")
    except MALFORMED as error:
        return failure("exception", type(error), error)
    return StageResult("parsing", True, wording.say("parsed")), plan
