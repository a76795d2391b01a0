"""Writes function calls and the functions on offer as a person reads them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from lm_eval_ext.analysis.report.item_result import as_text

MAX_SCHEMA_DEPTH = 20


def parsed_json(value: Any) -> Any:
    """Returns the value that a JSON text holds. Anything else is returned unchanged."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def describe_call(call: Any) -> str:
    """Returns `name(argument=value)` for a call in OpenAI's form or in BFCL's, whose arguments may be JSON text."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if isinstance(function, dict) and "name" in function:
        name, arguments = function["name"], function.get("arguments")
    elif isinstance(call, dict) and len(call) == 1:
        ((name, arguments),) = call.items()
    else:
        return as_text(call)
    arguments = parsed_json(arguments or {})
    if not isinstance(arguments, dict):
        return f"{name}({as_text(arguments)})"
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def describe_function(function: Mapping[str, Any]) -> tuple[str, str]:
    """Returns a function's name, and its description followed by a line for each parameter."""
    lines = [as_text(function.get("description") or ""), *_parameter_lines(function.get("parameters"), 0)]
    return as_text(function.get("name", "")), "\n".join(filter(None, lines))


def _parameter_lines(schema: Any, depth: int) -> Iterator[str]:
    if not isinstance(schema, dict) or depth > MAX_SCHEMA_DEPTH:
        return
    properties, required = schema.get("properties"), schema.get("required")
    for name, inner in properties.items() if isinstance(properties, dict) else ():
        facts = [_type(inner), *(["required"] if isinstance(required, list) and name in required else [])]
        description = inner.get("description") if isinstance(inner, dict) else None
        yield f"{'    ' * depth}• {name} ({', '.join(filter(None, facts))})" + (
            f": {description}" if description else ""
        )
        yield from _parameter_lines(inner, depth + 1)
    yield from _parameter_lines(schema.get("items"), depth)
    if not depth:
        yield from _keywords(schema)


def _type(schema: Any, depth: int = 0) -> str:
    """Returns a phrase such as `array of string, default []`."""
    if not isinstance(schema, dict) or depth > MAX_SCHEMA_DEPTH:
        return as_text(schema)
    kind = schema.get("type", "any")
    name = " or ".join(map(as_text, kind)) if isinstance(kind, list) else as_text(kind)
    if "items" in schema:
        inner = _type(schema["items"], depth + 1)
        name += f" of [{inner}]" if "," in inner else f" of {inner}"
    return ", ".join([name, *_keywords(schema)])


def _keywords(schema: Mapping[str, Any]) -> Iterator[str]:
    """Yields the keywords of a schema that have no form of their own, such as `enum` and `default`."""
    for keyword, value in schema.items():
        if keyword not in ("type", "items", "properties", "required", "description"):
            yield f"{'one of' if keyword == 'enum' else keyword} {json.dumps(value, ensure_ascii=False)}"
