"""Decodes calls in Python's syntax with upstream's quirks, on which the official scores depend."""

import ast
from typing import Any

from lm_eval_ext.tool_calls.arithmetic import LiteralEvaluator, checked_size
from lm_eval_ext.tool_calls.calls import Call, DecodeError, WrongShape
from lm_eval_ext.tool_calls.python_syntax import dotted_name, list_elements, literal_call, parse_expression


def decode_python(text: str) -> list[Call]:
    body = parse_expression(text.strip().strip("'"))
    return _calls([body] if isinstance(body, ast.Call) else list_elements(body))


def decode_python_v1(text: str) -> list[Call]:
    """Decodes as v1 does, which repairs nothing and rejects a call without keyword arguments."""
    calls = _calls(list_elements(parse_expression(text)))
    if not all(call.arguments for call in calls):
        raise WrongShape("a call has no named argument")
    return calls


def decode_answer_call(text: str) -> Call:
    """Decodes one expected call of a multi-turn item, with its positional arguments."""
    try:
        return literal_call(parse_expression(text.strip()), LiteralEvaluator())
    except (TypeError, ValueError, ArithmeticError, RecursionError, MemoryError) as error:
        raise DecodeError(str(error)) from None


def for_execution(call: Call) -> Call:
    """Returns the call as upstream runs it. Upstream turns it back into code, where a dict of dicts becomes a call."""
    return Call(call.name, {key: _rewritten(value) for key, value in call.arguments.items()})


def _rewritten(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if not value:
        raise DecodeError("upstream cannot pass an empty dict in a dialogue")
    if all(isinstance(inner, dict) for inner in value.values()):
        return for_execution(Call(*next(iter(value.items()))))
    return {str(key): _rewritten(inner) for key, inner in value.items()}


def _calls(nodes: list[ast.expr]) -> list[Call]:
    evaluator = LiteralEvaluator()
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    if len(calls) < len(nodes):
        raise DecodeError("the list holds something other than calls")
    return [_call(node, evaluator) for node in calls]


def _call(node: ast.Call, evaluator: LiteralEvaluator) -> Call:
    return Call(dotted_name(node.func), {keyword.arg: _value(keyword.value, evaluator) for keyword in node.keywords})


def _value(node: ast.expr | None, evaluator: LiteralEvaluator) -> Any:
    match node:
        case ast.Constant():
            return "..." if node.value is ... else checked_size(node.value)
        case ast.List():
            return [_value(part, evaluator) for part in node.elts]
        case ast.Name():
            return node.id
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {_value(key, evaluator): _value(value, evaluator) for key, value in pairs}
        case ast.Tuple():
            return tuple(_value(part, evaluator) for part in node.elts)
        case ast.UnaryOp(operand=ast.Constant(value=number)):
            return -checked_size(number)  # Upstream takes every unary operator for a minus.
        case ast.BinOp():
            return evaluator.value(node)
        case ast.Call(keywords=[_, *_]):
            nested = _call(node, evaluator)
            return {nested.name: nested.arguments}
        case ast.Call():
            return ast.unparse(node)
        case ast.Subscript():
            return f"{ast.unparse(node.value)}[{ast.unparse(node.slice)}]"
    raise DecodeError(f"an argument is of a kind that is not read ({type(node).__name__})")
