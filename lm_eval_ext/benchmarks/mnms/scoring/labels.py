"""Makes the labels that the official metrics compare.

As upstream does, it writes nodes as code and reads each line alone.
"""

import ast
import re
from dataclasses import dataclass
from itertools import pairwise
from string import Formatter
from typing import Any

from lm_eval_ext.metrics.plans.limits import MALFORMED
from lm_eval_ext.metrics.plans.nodes import REFERENCE_START, function_name
from lm_eval_ext.sources.syntax import syntax_tree

_EMBEDDED = re.compile(r"<node-(\d+)>\.(\w+)")


@dataclass(frozen=True)
class PlanLabels:
    """A plan's labels of each kind.

    There is one for each step, and in `edge` one for each pair of consecutive steps.
    """

    tool: list[str]
    argname: list[str]
    argvalue: list[str]
    edge: list[str]
    # This is False for JSON that cannot be written as code. Such a plan has no steps.
    valid: bool = True


def labels(plan: Any, code: bool = False) -> PlanLabels:
    try:
        text = str(plan) if code else _as_lines(plan)
    except MALFORMED:
        return PlanLabels([], [], [], [], valid=False)
    steps = [step for line in text.split("\n") if (step := _step(line.strip()))]
    tools = [tool for tool, _ in steps]
    return PlanLabels(
        tool=tools,
        argname=["--".join([tool, *(name for name, _ in arguments)]) for tool, arguments in steps],
        argvalue=["--".join([tool, *map("=".join, arguments)]) for tool, arguments in steps],
        edge=list(map("--".join, pairwise(tools))),
    )


def _as_lines(nodes: Any) -> str:
    if not isinstance(nodes, list):
        raise TypeError("a plan is a list of nodes")
    lines = []
    for node in nodes:
        arguments = ", ".join(f"{name}={_expression(value)}" for name, value in node["args"].items())
        lines.append(f"output{node['id']} = {function_name(node['name'])}({arguments})")
    return "\n".join(lines)


def _expression(value: Any) -> str:
    if not isinstance(value, str):
        return f'"{value}"'
    if value.startswith(REFERENCE_START) and " " not in value:
        return f"output{int(value[len(REFERENCE_START) : value.index('>')])}['{value.split('.', 1)[1]}']"
    prefix = ""
    if REFERENCE_START in value:
        # References lose their braces, and the text's own braces are read as fields of a template.
        template = _EMBEDDED.sub("{}", value)
        if any(name or spec for _, name, spec, _ in Formatter().parse(template)):
            raise ValueError("braces beside a reference")
        prefix, value = "f", template.format(*(f"output{int(id)}['{key}']" for id, key in _EMBEDDED.findall(value)))
    return prefix + '"' + value.replace('"', '\\"') + '"'


def _step(line: str) -> tuple[str, list[tuple[str, str]]] | None:
    """Returns the tool and its sorted keyword arguments, if the line's first assignment is `name = tool(...)`."""
    if "=" not in line:
        return None
    try:
        match next((node for node in ast.walk(syntax_tree(line)) if isinstance(node, ast.Assign)), None):
            case ast.Assign(targets=[ast.Name(), *_], value=ast.Call(func=ast.Name(id=tool), keywords=keywords)):
                arguments = {keyword.arg or "**": ast.unparse(keyword.value).lower() for keyword in keywords}
                return tool, sorted(arguments.items())
    except MALFORMED:
        pass
    return None
