"""Parses Python source text without ever running it."""

import ast
import warnings
from typing import Any


def syntax_tree(program: str) -> ast.Module:
    return _compiled(program, "exec", ast.PyCF_ONLY_AST)


def expression(text: str) -> ast.expr:
    return _compiled(text, "eval", ast.PyCF_ONLY_AST).body


def literal(text: str) -> Any:
    """Returns the value of a Python literal, as `ast.literal_eval` does, but without warnings about odd escapes."""
    return ast.literal_eval(expression(text.lstrip(" \t")))


def check_program(program: str, file_name: str) -> None:
    """Raises `SyntaxError` if a program does not compile, which also catches `return` outside a function."""
    _compiled(program, "exec", 0, file_name)


def _compiled(text: str, mode: str, flags: int, file_name: str = "<unknown>") -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Odd escapes in a model's or upstream's text are not the user's concern.
        return compile(text, file_name, mode, flags, dont_inherit=True)
