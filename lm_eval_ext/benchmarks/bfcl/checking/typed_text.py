"""Converts the text of a Java or JavaScript argument to its declared type. Text that does not fit stays text."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lm_eval_ext.benchmarks.bfcl.decoding.java_and_javascript import unquoted

# Some searches below take quadratic time. This limit is twenty times the longest official answer.
MAX_VALUE_CHARACTERS = 4096
_WHOLE = r"(-?\d+)"
_DECIMAL = r"(-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)"
# The pattern of a literal, and the function that converts its first group.
Scalar = tuple[str, Callable[[str], Any]]
_BOOLEAN: Scalar = (r"(true|false)\Z", "true".__eq__)
JAVA_SCALARS: dict[str, Scalar] = {
    **dict.fromkeys(("byte", "short", "integer"), (_WHOLE, int)),
    "long": (f"{_WHOLE}[lL]", int),
    "double": (_DECIMAL, float),
    "float": (f"{_DECIMAL}[fF]", float),
    "boolean": _BOOLEAN,
}
JAVASCRIPT_SCALARS: dict[str, Scalar] = {
    "integer": (_WHOLE, int),
    "Bigint": (f"{_WHOLE}n", int),
    "float": (r"(-?\d+(?:\.\d+)?)", float),
    "Boolean": _BOOLEAN,
}


def java_value(text: str, declared: str, element: str | None = None) -> Any:
    if len(text) > MAX_VALUE_CHARACTERS:
        return text
    if declared == "Array":
        found = re.search(r"new\s+\w+\[\]\s*\{([^}\n]*)\}", text)
        parts = filter(None, map(str.strip, found[1].split(","))) if found else None
        return (
            text if parts is None else [java_value(part, element) if element else _java_guess(part) for part in parts]
        )
    if declared == "ArrayList":
        return _array_list(text, element)
    if declared == "HashMap":
        return _hash_map(text)
    return _scalar(text, JAVA_SCALARS.get(declared))


def javascript_value(text: str, declared: str, element: str | None = None) -> Any:
    if declared == "String":
        return unquoted(text)
    if len(text) > MAX_VALUE_CHARACTERS:
        return text
    if declared == "array":
        return _array(text.strip(), element)
    if declared == "dict":
        return _object(text.strip())
    return _scalar(text, JAVASCRIPT_SCALARS.get(declared))


def _scalar(text: str, rule: Scalar | None) -> Any:
    return rule[1](found[1]) if rule and (found := re.match(f"{rule[0]}$", text)) else text


def _number_or_boolean(text: str) -> Any:
    for read in (int, float):
        with suppress(ValueError):
            return read(text)
    return _scalar(text, _BOOLEAN)


def _java_guess(text: str) -> Any:
    if text.startswith('"') and text.endswith('"'):
        return text[1:-1]
    suffixed = (_scalar(text, JAVA_SCALARS[name]) for name in ("long", "float"))
    return next((value for value in suffixed if value is not text), _number_or_boolean(text))


def _array_list(text: str, element: str | None) -> Any:
    constructor = r"new\s+ArrayList<\w*>\("
    if listed := re.search(constructor + r"Arrays\.asList\((.+?)\)\)", text):
        parts = listed[1].split(",")
    elif added := re.search(constructor + r"\)\s*\{\{(.+?)\}\}", text, re.DOTALL):
        parts = re.findall(r"add\((.+?)\)", added[1])
    else:
        return [] if re.search(constructor + r"\)", text) else text
    parts = [part.strip() for part in parts]
    if element in ("String", "char"):
        return [part[1:-1] for part in parts]
    return [java_value(part, element) if element else _java_guess(part) for part in parts]


def _hash_map(text: str) -> Any:
    opening = re.search(r"new\s+HashMap<", text)
    rest = text[opening.end() :] if opening else ""
    if body := re.search(r">\s*\(\)\s*\{([^}]*)\}", rest):
        puts = re.findall(r'put\("((?:(?!",).)*)",\s*(?!\s)([^)\n]*)\)', body[1])
        return {key: _java_guess(value.strip()) for key, value in puts}
    return {} if re.match(r".*?>\s*\(\)", rest) else text


def _javascript_guess(text: str) -> Any:
    text = text.strip()
    return unquoted(text) if unquoted(text) != text else _number_or_boolean(text)


def _array(text: str, element: str | None) -> Any:
    if (table := _rows(text)) is not None:
        return table
    found = re.match(r"\[(.*?)\]|new\s+Array\((.*?)\)", text)
    if not found:
        return text
    inner = (found[1] or found[2] or "").strip()
    parts = [part.strip() for part in inner.split(",")] if inner else []
    return [javascript_value(part, element) if element else _javascript_guess(part) for part in parts]


def _rows(text: str) -> list[list[Any]] | None:
    """Reads an array of arrays, up to the first row that closes the outer array. Lines may break only between rows."""
    opening = re.match(r"(?:(\[)|new\s+Array\()\s*\[", text)
    closing = opening and re.compile(r"\]\s*\]" if opening[1] else r"\]\s*\)").search(text, opening.end())
    if not opening or not closing or "\n" in re.sub(r"\]\s*,\s*\[", "", text[opening.end() : closing.start()]):
        return None
    rows = [row.strip() for row in re.findall(r"\[([^\]\n]*)\]", text[: closing.end()])]
    rows[0] = rows[0].removeprefix("[")
    return [[_javascript_guess(part) for part in row.split(",")] for row in rows]


def _object(text: str) -> Any:
    """Reads an object up to the first `}`. A value ends at a comma that another key follows."""
    found = re.match(r"\{(.*?)\}", text)
    if not found:
        return text
    entries, rest = {}, found[1]
    while ":" in (rest := rest.lstrip(":")):
        key, _, rest = rest.partition(":")
        value, rest = [*re.split(r",\s*(?=[^,]+:)", rest, maxsplit=1), ""][:2]
        value = value.strip()
        listed = value.startswith("[") and value.endswith("]")
        entries[key.strip().strip("'\"")] = _array(value, None) if listed else _javascript_guess(value.strip("'\""))
    return entries
