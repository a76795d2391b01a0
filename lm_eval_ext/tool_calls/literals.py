"""Reads the values in a call: JSON, Python's literals, and bare text whose type only the tool's schema tells."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lm_eval_ext.sources.syntax import literal

_JSON = json.JSONDecoder(strict=False)
_AS_JSON = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object", type(None): "null"}


@dataclass(frozen=True)
class Notation:
    """How a format writes lists, objects and strings."""

    # Only JSON is read. Otherwise Python's literals and keys without quotes are read too.
    strict: bool = True
    # What stands on both sides of a string, if the format has a quote of its own. Nothing is escaped inside it.
    quote: str = ""

    def read(self, text: str, start: int) -> tuple[Any, int]:
        """Returns the value that begins at `start` and the position after it, or raises `ValueError`."""
        try:
            return _JSON.raw_decode(text, start) if self.strict else self._translate(text, start)
        except (RecursionError, SyntaxError) as error:
            raise ValueError(str(error)) from None

    def _translate(self, text: str, position: int) -> tuple[Any, int]:
        parts: list[str] = []
        depth = 0
        while token := self._token.match(text, position):
            position, kind = token.end(), token.lastgroup or ""
            part = token[kind]
            if kind == "own" or (kind == "word" and depth and text.startswith(":", position)):
                part = json.dumps(part)
            elif kind == "string":
                part = json.dumps(_string(part))
            part = _AS_JSON.get(part.strip(), part)
            depth += (part in ("[", "{")) - (part in ("]", "}"))
            if part in ("]", "}") and parts[-1:] == [","]:
                parts.pop()
            parts.append(part)
            if depth <= 0:
                return _JSON.decode(" ".join(parts)), position
        raise ValueError("the value does not end")

    @cached_property
    def _token(self) -> re.Pattern[str]:
        own = f"{re.escape(self.quote)}(?P<own>.*?){re.escape(self.quote)}|" if self.quote else ""
        string = r"""(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
        key = r"[^\s\[\]{}(),:'\"][^\[\]{}(),:'\"]{0,200}(?=:)"
        word = rf"(?P<word>{key}|-?\d[\d.]*(?:[eE][+-]?\d+)?|[Tt]rue|[Ff]alse|null|None)"
        return re.compile(rf"\s*(?:{own}{string}|(?P<sign>[\[\]{{}}(),:])|{word})", re.DOTALL)


JSON, PYTHON = Notation(), Notation(strict=False)


def _string(quoted: str) -> str:
    with suppress(ValueError):
        return _JSON.decode(quoted)
    return literal(quoted.replace("\n", "\\n"))


def by_schema(text: str, schema: Any) -> Any:
    """Returns the value of a text that was written without its type. Text that is no such value stays text."""
    types = _types(schema)
    if types == {"string"}:
        return text
    with suppress(ValueError):
        value, end = PYTHON.read(text, 0)
        name = _TYPE_NAMES.get(type(value))
        allowed = name in types or (name == "integer" and "number" in types)
        if not text[end:].strip() and (allowed or "string" not in types):
            return value
    return text


def _types(schema: Any) -> set[str]:
    if not isinstance(schema, Mapping):
        return set()
    declared = schema.get("type")
    types = {name for name in (declared if isinstance(declared, list) else [declared]) if isinstance(name, str)}
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        types |= _types(choice)
    allowed = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    types = types or {_TYPE_NAMES.get(type(value), "string") for value in allowed}
    if types and (schema.get("nullable") or schema.get("default", "") is None):
        types.add("null")
    return types
