"""Works out arguments such as `2**10` or `[0] * 3` without `eval`, and within limits on size."""

import ast
import builtins
import operator
from collections.abc import Callable
from typing import Any

from lm_eval_ext.tool_calls.calls import MAX_REPLY_CHARACTERS, DecodeError, UnsafeCall

MAX_BITS = 4096
_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
_COLLECTIONS: dict[type, type] = {ast.List: list, ast.Tuple: tuple, ast.Set: set}


class LiteralEvaluator:
    """Evaluates the arguments of one reply. All repetitions in it, such as `[0] * 9`, share one limit on size."""

    def __init__(self) -> None:
        self.characters_left = MAX_REPLY_CHARACTERS

    def value(self, node: ast.expr | None) -> Any:
        """Returns the value of literals joined by operators. Anything else raises `DecodeError`."""
        match node:
            case ast.Constant():
                return checked_size(node.value)
            case ast.List() | ast.Tuple() | ast.Set():
                return _COLLECTIONS[type(node)](map(self.value, node.elts))
            case ast.Dict():
                return dict(zip(map(self.value, node.keys), map(self.value, node.values), strict=True))
            case ast.UnaryOp():
                return _UNARY[type(node.op)](self.value(node.operand))
            case ast.BinOp():
                left, right = self.value(node.left), self.value(node.right)
                self._require_small(node.op, left, right)
                return checked_size(_BINARY[type(node.op)](left, right))
        parts = list(ast.walk(node)) if node else []
        names = [part for part in parts if isinstance(part, ast.Name)]
        known = {*vars(builtins), *(name.id for name in names if isinstance(name.ctx, ast.Store))}
        if unknown := [name.id for name in names if name.id not in known]:
            raise DecodeError(f"name '{unknown[0]}' is not defined")
        raise UnsafeCall("an argument is code, which is not run")

    def _require_small(self, op: ast.operator, left: Any, right: Any) -> None:
        if isinstance(op, ast.Mod) and isinstance(left, str | bytes):
            raise UnsafeCall("an argument formats text, which is not done")
        if isinstance(left, int) and isinstance(right, int):
            grows = isinstance(op, ast.LShift) or (isinstance(op, ast.Pow) and abs(left) > 1)
            if grows and right * (left.bit_length() - 1 if isinstance(op, ast.Pow) else 1) > MAX_BITS:
                raise UnsafeCall(f"a number has more than {MAX_BITS} bits")
        elif isinstance(op, ast.Mult):
            for repeated, times in ((left, right), (right, left)):
                if isinstance(repeated, str | bytes | list | tuple) and isinstance(times, int):
                    self.characters_left -= len(repr(repeated)) * max(times, 1)
            if self.characters_left < 0:
                raise UnsafeCall(f"an argument grows beyond {MAX_REPLY_CHARACTERS} characters")


def checked_size(value: Any) -> Any:
    """Returns the value, unless it is an integer of more than `MAX_BITS` bits."""
    if isinstance(value, int) and value.bit_length() > MAX_BITS:
        raise UnsafeCall(f"a number has more than {MAX_BITS} bits")
    return value
