"""What is sent to the model: the first message, and the feedback on each reply."""

import json
from dataclasses import dataclass
from typing import Literal

from lm_eval_ext.benchmarks.mnms.plans import Node, PlanFormat, as_program
from lm_eval_ext.benchmarks.mnms.tools import TOOLS
from lm_eval_ext.benchmarks.mnms.wording import Example, PlanningWording
from lm_eval_ext.metrics.plans.nodes import function_name

Stage = Literal["parsing", "verification", "execution"]


@dataclass(frozen=True)
class StageResult:
    """The result of parsing, verifying or executing a reply. Its message is the feedback for the model."""

    stage: Stage
    ok: bool
    message: str
    # This selects the advice. It is `json` for a decoding error, the faulty parts of a rejected plan, or `unknown`.
    code: str = "unknown"


def preamble(wording: PlanningWording, plan_format: PlanFormat) -> str:
    """Returns the part of the first message that comes before the request."""
    examples = wording.step_examples if plan_format == "step" else wording.examples
    return "".join(
        [
            wording.say("tools"),
            *(_tool(wording, plan_format, name) for name in TOOLS),
            wording.say(f"{plan_format}_goal"),
            wording.say(f"{plan_format}_rules"),
            *(_example(wording, plan_format, example) for example in examples),
        ]
    )


def question(wording: PlanningWording, plan_format: PlanFormat, request: str) -> str:
    return wording.say(f"{plan_format}_request", request)


def feedback(wording: PlanningWording, plan_format: PlanFormat, result: StageResult) -> str:
    answer = wording.say(f"{plan_format}_answer")
    if result.ok:
        advice = wording.say("next_step") if plan_format == "step" else ""
    elif result.code == "unknown":
        advice = wording.say("retry", answer)
    elif result.stage == "parsing":
        advice = wording.say("retry_json", answer)
    else:
        advice = wording.say("retry_part", result.code, answer)
    return (wording.say("step_feedback") if plan_format == "step" else "") + result.message + advice


def stop_strings(wording: PlanningWording, plan_format: PlanFormat) -> list[str]:
    """Returns the headings with which a base model would go on to invent another example or its own step's output."""
    headings = wording.phrases["example"].strip().split("\n")[:2]
    if plan_format == "step":
        headings.append(wording.phrases["observation"])
    return ["\n" + heading.partition("{")[0].strip() for heading in headings]


def _tool(wording: PlanningWording, plan_format: PlanFormat, name: str) -> str:
    inputs, outputs = ", ".join(TOOLS[name].arguments), ", ".join(TOOLS[name].outputs)
    summary = wording.tools[name].summary
    if plan_format == "code":
        return function_name(name) + wording.say("code_tool", inputs, outputs, summary)
    signature = wording.say("tool_inputs") + inputs + wording.say("tool_outputs") + outputs
    return f"{name}{wording.say('json_tool', summary)}{signature}.\n"


def _example(wording: PlanningWording, plan_format: PlanFormat, example: Example) -> str:
    nodes: list[Node] = [{key: node[key] for key in ("id", "name", "args")} for node in example.nodes]
    if plan_format != "step":
        answer = json.dumps({"nodes": nodes}) if plan_format == "json" else f"```python\n{as_program(nodes)}\n```"
        return wording.say("example", example.user_request, answer)
    lines = []
    for number, node in enumerate(nodes):
        lead = wording.say("after", number - 1) if number else wording.say("first")
        lines += [wording.say("thought", number, lead, node["name"]), wording.say("action", number, json.dumps(node))]
        if number + 1 < len(nodes):
            lines.append(wording.say("observation", number, example.nodes[number]["output"]))
    return wording.say("step_example", example.user_request, "".join(lines))
