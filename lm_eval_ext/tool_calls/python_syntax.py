"""Reads calls that are written in Python's syntax, such as `[f(x=1), g()]`."""

import ast

from lm_eval_ext.sources.syntax import expression
from lm_eval_ext.tool_calls.arithmetic import LiteralEvaluator
from lm_eval_ext.tool_calls.calls import Call, DecodeError, UnsafeCall


def parse_expression(text: str) -> ast.expr:
    """Returns the syntax tree of the text, or raises `DecodeError`."""
    try:
        return expression(text)
    except (SyntaxError, ValueError) as error:
        problem = getattr(error, "msg", str(error))
        raise (UnsafeCall if problem.startswith("too many nested") else DecodeError)(problem) from None


def decode_literal_calls(text: str) -> list[Call]:
    """Reads a list of calls whose arguments are literals, and gives each argument the value that Python would."""
    evaluator = LiteralEvaluator()
    return [literal_call(node, evaluator) for node in list_elements(parse_expression(text))]


def literal_call(node: ast.expr, evaluator: LiteralEvaluator) -> Call:
    """Returns the call that the node stands for, with its positional and keyword arguments."""
    if not isinstance(node, ast.Call):
        raise DecodeError("this is no call")
    arguments = {keyword.arg: evaluator.value(keyword.value) for keyword in node.keywords}
    return Call(dotted_name(node.func), arguments, tuple(map(evaluator.value, node.args)))


def list_elements(body: ast.expr) -> list[ast.expr]:
    """Returns the elements of a list, tuple or set."""
    if not isinstance(body, ast.List | ast.Tuple | ast.Set):
        raise DecodeError("this is not a list of calls")
    return body.elts


def dotted_name(node: ast.expr) -> str:
    """Returns the name of a called function, such as `a.b`. A part that is not a name is left out."""
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}".removeprefix(".")
    return node.id if isinstance(node, ast.Name) else ""
