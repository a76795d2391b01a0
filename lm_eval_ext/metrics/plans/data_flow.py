"""Reads a plan's tool calls and the data that flows between them, in the same way from JSON and from code."""

import ast
import builtins
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from lm_eval_ext.metrics.plans.limits import MALFORMED, MAX_PLAN_CHARS
from lm_eval_ext.metrics.plans.nodes import REFERENCE, function_name
from lm_eval_ext.sources.syntax import syntax_tree


@dataclass(frozen=True)
class ToolOutput:
    """An output of a tool, or its whole result if `key` is None. Node ids and variable names play no part in it."""

    tool: str
    key: str | None = None


# An argument's value is a sequence of lower-cased texts and tool outputs.
Value: TypeAlias = tuple[str | ToolOutput, ...]


@dataclass(frozen=True)
class PlanCall:
    tool: str
    arguments: frozenset[tuple[str, Value]]


def calls(plan: Any, code: bool = False, parameters: Mapping[str, Sequence[str]] | None = None) -> set[PlanCall]:
    """Returns the plan's calls, or none if it is malformed. `parameters` names each function's positional arguments."""
    try:
        return _Program(plan, parameters or {}).calls if code else _node_calls(plan)
    except MALFORMED:
        return set()


def edges(plan_calls: Iterable[PlanCall]) -> set[tuple[str, str]]:
    """Returns the pairs of tools in which the second reads an output of the first."""
    parts = ((part, call.tool) for call in plan_calls for _, value in call.arguments for part in value)
    return {(part.tool, reader) for part, reader in parts if isinstance(part, ToolOutput)}


def _joined(values: Iterable[Value]) -> Value:
    parts: list[str | ToolOutput] = []
    size = 0
    for part in (part for value in values for part in value if part):
        size += len(part) if isinstance(part, str) else len(part.tool)
        if size > MAX_PLAN_CHARS:
            raise ValueError("a value is longer than any plan")
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += part.lower()
        else:
            parts.append(part.lower() if isinstance(part, str) else part)
    return tuple(parts)


def _node_calls(nodes: Any) -> set[PlanCall]:
    tools: dict[str, str] = {}

    def value(text: str) -> Value:
        parts: list[str | ToolOutput] = []
        end = 0
        for match in REFERENCE.finditer(text):
            if writer := tools.get(str(int(match[1]))):
                parts += [text[end : match.start()], ToolOutput(writer, match[2])]
                end = match.end()
        return _joined([(*parts, text[end:])])

    found = set()
    for node in nodes:
        tool = function_name(node["name"])
        found.add(PlanCall(tool, frozenset((name, value(str(given))) for name, given in node["args"].items())))
        tools[str(node["id"])] = tool
    return found


class _Program(ast.NodeVisitor):
    """Collects a program's calls without running it. Loops and both sides of a branch are read once, from the top."""

    def __init__(self, program: str, parameters: Mapping[str, Sequence[str]]) -> None:
        self.parameters = parameters
        self.calls: set[PlanCall] = set()
        self.variables: dict[str, Value] = {}
        tree = syntax_tree(program)
        self.defined = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        self.visit(tree)

    def visit_Assign(self, node: ast.Assign) -> None:
        self._bind(node.targets, self._value(node.value))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._bind([node.target], self._value(node.value))

    def visit_Call(self, node: ast.Call) -> None:
        self._value(node)

    def _bind(self, targets: Iterable[ast.expr], value: Value) -> None:
        names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
        self.variables |= {name.id: value for name in names if isinstance(name.ctx, ast.Store)}

    def _value(self, node: ast.AST) -> Value:
        match node:
            case ast.Name(id=name):
                return self.variables.get(name, (name,))
            case ast.JoinedStr(values=parts):
                return _joined(map(self._value, parts))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return _joined([self._value(left), self._value(right)])
            case ast.FormattedValue(value=inner) | ast.Call(func=ast.Name(id="str" | "int" | "float"), args=[inner]):
                return self._value(inner)
            case ast.Subscript(value=whole, slice=ast.Constant(value=key)):
                match self._value(whole):
                    case (ToolOutput(tool, None),):
                        return (ToolOutput(tool, str(key)),)
                    case other:
                        return _joined([other, (f"[{key!s}]",)])
            case ast.Call(func=ast.Name(id=name)) if name not in self.defined and not hasattr(builtins, name):
                self.calls.add(PlanCall(name, frozenset(self._arguments(name, node).items())))
                return (ToolOutput(name),)
        with suppress(ValueError, TypeError):
            return _joined([(str(ast.literal_eval(node)),)])
        # Any other expression matches no gold value, but the outputs that its parts read still make edges.
        return _joined([("?",), *map(self._value, ast.iter_child_nodes(node))])

    def _arguments(self, function: str, call: ast.Call) -> Mapping[str, Value]:
        names = [*self.parameters.get(function, ()), *map(str, range(len(call.args)))]
        given = [*zip(names, call.args, strict=False), *((word.arg or "**", word.value) for word in call.keywords)]
        return {name: self._value(value) for name, value in given}
