"""Checks a plan's tools, arguments and references.

It misses what upstream misses, since feedback shapes the next reply.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.benchmarks.mnms.plans import PlanFormat
from lm_eval_ext.benchmarks.mnms.prompts import StageResult
from lm_eval_ext.benchmarks.mnms.tools import TOOLS
from lm_eval_ext.benchmarks.mnms.wording import PlanningWording
from lm_eval_ext.metrics.plans.limits import MALFORMED
from lm_eval_ext.metrics.plans.nodes import REFERENCE, REFERENCE_START
from lm_eval_ext.sources.syntax import syntax_tree


@dataclass(frozen=True)
class PlanFault:
    # `rule` names a phrase of the wording, and `values` fill that phrase.
    rule: str
    values: tuple[Any, ...]
    # The tool whose arguments are wrong. It is None if the choice of tools is wrong.
    tool: str | None = None


def verify(wording: PlanningWording, plan_format: PlanFormat, plan: Any) -> StageResult:
    found = faults(plan_format, plan)
    if not found:
        return StageResult("verification", True, wording.say("verified"))
    messages = dict.fromkeys(_message(wording, fault) for fault in found)
    parts = dict.fromkeys(wording.say("arguments_of", fault.tool) if fault.tool else "tools" for fault in found)
    code = "unknown" if found[0].rule == "exception" else ", ".join(parts)
    return StageResult("verification", False, " ".join(messages), code)


def faults(plan_format: PlanFormat, plan: Any) -> list[PlanFault]:
    """Returns what is wrong with the plan. In the format `step`, the plan is one node."""
    try:
        return list({"json": _plan_faults, "code": _program_faults, "step": _node_faults}[plan_format](plan))
    except MALFORMED as error:
        return [PlanFault("exception", (type(error), error))]


def _message(wording: PlanningWording, fault: PlanFault) -> str:
    if fault.rule != "bad_edge":
        return wording.say(fault.rule, *fault.values)
    writer, reader = fault.values
    return wording.say("bad_edge", reader, writer, wording.tools[writer].outputs, reader, wording.tools[reader].inputs)


def _node_faults(node: Any) -> Iterator[PlanFault]:
    if not _known(node["name"]):
        yield PlanFault("unknown_tool", (node["name"],))
    else:
        yield from _argument_faults(node["name"], node["args"].keys())


def _known(name: Any) -> bool:
    return isinstance(name, str) and name in TOOLS


def _argument_faults(tool: str, given: Collection[str | None]) -> Iterator[PlanFault]:
    wanted = TOOLS[tool].arguments
    if len(given) != len(wanted):
        yield PlanFault("arg_count", (tool, len(wanted), len(given)), tool)
    yield from (PlanFault("arg_missing", (name, tool), tool) for name in wanted if name not in given)
    yield from (PlanFault("arg_extra", (name, tool), tool) for name in given if name not in wanted)


def _edge_faults(writer: Any, reader: Any) -> Iterator[PlanFault]:
    if _known(writer) and _known(reader) and reader not in TOOLS[writer].feeds:
        yield PlanFault("bad_edge", (writer, reader))


def _key_faults(writer: str, key: Any, reader: str) -> Iterator[PlanFault]:
    if key not in list(TOOLS[writer].outputs):
        yield PlanFault("bad_ref_key", (key, writer, list(TOOLS[writer].outputs)), reader)


def _plan_faults(plan: Any) -> Iterator[PlanFault]:
    # Of two nodes with one id, only the later is checked.
    nodes = {node["id"]: {"name": node["name"], "args": node["args"]} for node in plan}
    # Only a value that starts with a reference makes an edge.
    edges = [
        (int(re.split(r"(?<=.)\D", value.removeprefix(REFERENCE_START), maxsplit=1)[0]), node["id"])
        for node in plan
        for value in _texts(node)
        if value.startswith(REFERENCE_START)
    ]
    for writer, _ in edges:
        nodes.setdefault(writer, {})  # The empty node makes a dangling reference fail in upstream's words.
    for node in nodes.values():
        yield from _node_faults(node)
        for value in _texts(node) if _known(node["name"]) else ():
            if REFERENCE_START in value and not REFERENCE.search(value):
                yield PlanFault("bad_ref_format", (value,), node["name"])
            for writer, key in REFERENCE.findall(value):
                yield from _key_faults(nodes[int(writer)]["name"], key, node["name"])
    for writer, reader in edges:
        yield from _edge_faults(nodes[writer]["name"], nodes[reader]["name"])


def _texts(node: Any) -> Iterable[str]:
    return (value for _, value in node["args"].items() if isinstance(value, str))


def _program_faults(program: str) -> Iterator[PlanFault]:
    variables: dict[str, ast.expr] = {}
    # Of two calls of one tool, only one has its references checked.
    calls: dict[str, dict[str | None, ast.expr]] = {}
    for node in ast.walk(syntax_tree(program)):
        if isinstance(node, ast.Assign):
            variables |= {target.id: node.value for target in node.targets if isinstance(target, ast.Name)}
        elif isinstance(node, ast.Call):
            if (tool := _called(node)) is None or tool not in TOOLS:
                yield PlanFault("unknown_tool", (tool,))
            else:
                calls[tool] = {keyword.arg: keyword.value for keyword in node.keywords}
                yield from _argument_faults(tool, calls[tool])
    for reader, arguments in calls.items():
        for use in (use for value in arguments.values() for use in _uses(value)):
            origin = variables[use.id if isinstance(use, ast.Name) else use.value.id]
            if not isinstance(origin, ast.Call):
                continue
            key = None if isinstance(use, ast.Name) else use.slice.value
            if (writer := _called(origin)) is None or writer not in TOOLS:
                continue
            yield from _edge_faults(writer, reader)
            if key:
                yield from _key_faults(writer, key, reader)
            else:
                yield PlanFault("no_ref_key", (reader, list(TOOLS[writer].outputs)), reader)


def _called(call: ast.Call) -> str | None:
    return call.func.id.replace("_", " ") if isinstance(call.func, ast.Name) else None


def _uses(value: ast.expr) -> list[Any]:
    """Returns the expressions in an argument that are read as `output` or `output[key]`."""
    if not isinstance(value, ast.JoinedStr):
        return [value] if isinstance(value, ast.Name | ast.Subscript) else []
    uses: list[Any] = [part.value for part in value.values if isinstance(part, ast.FormattedValue)]
    for use in uses:
        # Inside an f-string upstream takes nothing but `name[constant]`, and reports the AttributeError.
        _ = use.value.id, use.slice.value
    return uses
