"""Decodes the first call of a Java or JavaScript reply. Its arguments stay text until the checker converts them."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from lm_eval_ext.tool_calls.calls import Call, DecodeError, UnsafeCall, WrongShape

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# tree-sitter takes quadratic time to recover from some errors.
MAX_SOURCE_CHARACTERS = 16_384


def decode_java(text: str) -> list[Call]:
    for node in _descendants(_parse("java", text)):
        if node.type == "method_invocation":
            parts = (node.child_by_field_name("object"), node.child_by_field_name("name"))
            name = ".".join(_text(part) for part in parts if part)
            arguments = node.child_by_field_name("arguments")
            return [Call(name, _arguments(arguments, _java_argument, ("identifier", "class_literal")))]
    raise WrongShape("it holds no Java call")


def decode_javascript(text: str) -> list[Call]:
    statements = (node for node in _parse("javascript", text).children if node.type == "expression_statement")
    for node in (part for statement in statements for part in statement.children):
        if node.type == "call_expression":
            function, arguments = node.children[:2]
            return [Call(_text(function), _arguments(arguments, _javascript_argument, ("identifier", "true")))]
    raise WrongShape("it holds no JavaScript call")


def unquoted(text: str) -> str:
    return text[1:-1] if text[:1] in ("'", '"') and text[0] == text[-1] else text


@cache
def _parser(language: str) -> "Parser":
    from tree_sitter import Language, Parser

    return Parser(Language(import_module(f"tree_sitter_{language}").language()))


def _parse(language: str, text: str) -> "Node":
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise UnsafeCall(f"it is longer than {MAX_SOURCE_CHARACTERS} characters")
    root = _parser(language).parse(text[1:-1].encode()).root_node
    # A missing token, such as the semicolon, does not count as an error.
    if root.has_error and any(node.is_error for node in _descendants(root)):
        raise DecodeError(f"this is not valid {language}")
    return root


def _descendants(root: "Node") -> Iterator["Node"]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.children))


def _arguments(node: "Node | None", read: Callable[["Node"], str], unnamed: tuple[str, ...]) -> dict[str | None, str]:
    pairs: list[tuple[str | None, str]] = []
    for child in node.children if node else ():
        if child.type == "assignment_expression":
            pairs.append((_text(child.children[0]), read(child.children[2])))
        elif child.type in unnamed:
            pairs.append((None, _text(child)))
    if len(dict(pairs)) < len(pairs):
        raise DecodeError("two arguments have the same name, or none")
    return dict(pairs)


def _javascript_argument(node: "Node") -> str:
    return unquoted(_text(node))


def _java_argument(node: "Node") -> str:
    return _text(node)[1:-1] if node.type in ("string_literal", "character_literal") else _rebuilt(node)


def _rebuilt(node: "Node | None") -> str:
    """Rebuilds the text of a value as upstream does, without spaces, array dimensions or a `{{...}}` initialiser."""
    if node is None:
        raise DecodeError("an array has no elements")
    part = node.child_by_field_name
    if node.type == "array_creation_expression":
        return f"new {_rebuilt(part('type'))}[]{_rebuilt(part('value'))}"
    if node.type == "object_creation_expression":
        given = arguments.children if (arguments := part("arguments")) else []
        return f"new {_rebuilt(part('type'))}({', '.join(_rebuilt(c) for c in given if c.type not in '(,)')})"
    if not node.children or node.type in ("string_literal", "character_literal", "class_literal", "method_invocation"):
        return _text(node)
    return "".join(map(_rebuilt, node.children))


def _text(node: "Node") -> str:
    return (node.text or b"").decode()
