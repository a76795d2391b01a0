"""Decodes the JSON and XML replies that format sensitivity asks for."""

import ast
import json
import re
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from lm_eval_ext.sources.syntax import expression
from lm_eval_ext.tool_calls.arithmetic import checked_size
from lm_eval_ext.tool_calls.calls import Call, DecodeError
from lm_eval_ext.tool_calls.json_formats import as_calls, between


def _literal(text: str) -> Any:
    tree = expression(text.lstrip(" \t"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            checked_size(node.value)
    return ast.literal_eval(tree)


_XML_TYPES: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "float": float,
    "boolean": lambda text: text.lower() == "true",
    "null": lambda text: None,
    **dict.fromkeys(("array", "tuple", "object", "dict"), _literal),
}


def inside(text: str, tag: str) -> str:
    """Returns the text between the first pair of these tags."""
    if (found := next(between(text, f"<{tag}>", f"</{tag}>"), None)) is None:
        raise DecodeError(f"it has no <{tag}> section")
    return found


def decode_json(text: str) -> list[Call]:
    """Reads from the first `[{` to the next `}]`, or else between the outermost brackets. Bad JSON gives no calls."""
    opening = re.search(r"\[\s*\{", text)
    closing = opening and re.compile(r"\}\s*\]").search(text, opening.end())
    if opening and closing:
        text = text[opening.start() : closing.end()]
    elif 0 <= text.find("[") < text.rfind("]"):
        text = text[text.find("[") : text.rfind("]") + 1]
    try:
        found = json.loads(text)
    except json.JSONDecodeError:
        return []
    return as_calls((call["function"], call["parameters"]) for call in found if isinstance(call, dict))


def decode_verbose_xml(text: str) -> list[Call]:
    calls = []
    for function in _functions(text):
        holder = next(function.iterfind("params"), function)
        arguments = {p.get("name"): _typed(p, p.get("value", "")) for p in holder.iterfind("param")}
        calls.append(Call(function.attrib["name"], arguments))
    return calls


def decode_concise_xml(text: str) -> list[Call]:
    return [
        Call(f.attrib["name"], {p.attrib["name"]: _typed(p, (p.text or "").strip()) for p in f.iterfind("param")})
        for f in _functions(text)
    ]


def _functions(text: str) -> list[ElementTree.Element]:
    # Parsing starts at this element, so the reply can declare no entity.
    return ElementTree.fromstring(f"<functions>{inside(text, 'functions')}</functions>").findall("function")


def _typed(parameter: ElementTree.Element, text: str) -> Any:
    return _XML_TYPES.get(parameter.get("type", ""), str)(text)
