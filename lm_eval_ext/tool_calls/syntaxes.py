"""The syntaxes in which chat templates write calls. `learning` fills in each one's framing."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeAlias

from lm_eval_ext.tool_calls.arithmetic import LiteralEvaluator
from lm_eval_ext.tool_calls.calls import MAX_DEPTH, Call, DecodeError
from lm_eval_ext.tool_calls.literals import JSON, PYTHON, Notation, by_schema
from lm_eval_ext.tool_calls.python_syntax import parse_expression

# The schema of each parameter, by the function's name and then by the parameter's.
Schemas: TypeAlias = Mapping[str, Mapping[str, Any]]
NAME = r"(?P<name>[\w./-]{1,200})"
# An object that names an offered function within this many characters is meant as a call.
_NAME_REACH = 300


class NoCall(Exception):
    """What looked like the start of a call is ordinary text."""


class Syntax(Protocol):
    @property
    def start(self) -> re.Pattern[str]:
        """Matches where a call begins."""

    def read(self, text: str, start: re.Match[str], schemas: Schemas) -> tuple[list[Call], int]:
        """Returns the calls that begin there and the position after them. A malformed call raises `ValueError`."""


@dataclass(frozen=True)
class ObjectCalls:
    """Each call is an object that holds its name and arguments, as in `{"name": "f", "arguments": {"x": 1}}`."""

    # Its group `marker` matches only if the reply announces a call, which then has to follow.
    start: re.Pattern[str]
    # The keys that lead to the name and to the arguments. With none, the name is the key of the arguments.
    name_path: tuple[str, ...] = ("name",)
    arguments_path: tuple[str, ...] = ("arguments",)
    notation: Notation = JSON
    omits_empty_arguments: bool = False

    def read(self, text: str, start: re.Match[str], schemas: Schemas) -> tuple[list[Call], int]:
        announced = start.groupdict().get("marker")
        nearby = text[start.end() : start.end() + _NAME_REACH]
        offered = any(f"{quote}{name}{quote}" in nearby for name in schemas for quote in "\"'")
        try:
            # Prose may hold many objects, so one that names no tool is read only as JSON, which fails at once.
            value, end = (self.notation if announced or offered else JSON).read(text, start.end())
            calls = [self._call(entry) for entry in (value if isinstance(value, list) else [value])]
        except ValueError:
            if announced or offered:
                raise
            raise NoCall from None
        while more := _NEXT_OBJECT.match(text, end):
            value, end = self.notation.read(text, more.end())
            calls.append(self._call(value))
        return calls, end

    def _call(self, entry: Any) -> Call:
        if self.name_path:
            name, arguments = _at(entry, self.name_path), _at(entry, self.arguments_path)
        else:
            ((name, arguments),) = entry.items() if isinstance(entry, dict) else [(None, None)]
        if arguments is None and self.omits_empty_arguments:
            arguments = {}
        if not (isinstance(name, str) and isinstance(arguments, dict)):
            raise ValueError("this object is no call")
        return Call(name, arguments)


_NEXT_OBJECT = re.compile(r"[\s,;]*(?=\{)")


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@dataclass(frozen=True)
class HeaderCalls:
    """A header names the function, and one object holds the arguments, as in `[CALL]f[ARGS]{"x": 1}`."""

    # It has the group `name`, and ends where the arguments begin.
    start: re.Pattern[str]
    notation: Notation = JSON
    # The template writes every value as a string.
    untyped: bool = False

    def read(self, text: str, start: re.Match[str], schemas: Schemas) -> tuple[list[Call], int]:
        arguments, end = self.notation.read(text, start.end())
        if not isinstance(arguments, dict):
            raise ValueError("the arguments are no object")
        call = Call(start["name"], arguments)
        return [typed(call, schemas) if self.untyped else call], end


def typed(call: Call, schemas: Schemas) -> Call:
    """Returns the call with each of its strings read by the parameter's schema."""
    known = schemas.get(call.name, {})
    values = {k: by_schema(v, known.get(k)) if isinstance(v, str) else v for k, v in call.arguments.items()}
    return Call(call.name, values)


@dataclass(frozen=True)
class TaggedCalls:
    """Each argument has tags of its own around bare text, as in `<function=f><parameter=x>1</parameter>`."""

    start: re.Pattern[str]
    # It has the group `key`. If the format states types, its group `string` or `other` matches too.
    argument: re.Pattern[str]
    value_end: re.Pattern[str]
    call_end: re.Pattern[str]
    # The white space that the template puts before and after each value.
    padding: tuple[str, str] = ("", "")

    def read(self, text: str, start: re.Match[str], schemas: Schemas) -> tuple[list[Call], int]:
        known, position = schemas.get(start["name"], {}), start.end()
        arguments = {}
        while opened := self.argument.match(text, position):
            if not (closed := self.value_end.search(text, opened.end())):
                raise ValueError("a value does not end")
            value = text[opened.end() : closed.start()].removeprefix(self.padding[0]).removesuffix(self.padding[1])
            key, stated = opened["key"].strip(), opened.groupdict()
            if value.startswith("<![CDATA[") and value.endswith("]]>"):
                value = value.removeprefix("<![CDATA[").removesuffix("]]>")
            schema = {"type": "string"} if stated.get("string") else None if stated.get("other") else known.get(key)
            arguments[key], position = by_schema(value, schema), closed.end()
        if not self.call_end.match(text, position):
            raise ValueError("the call does not end")
        return [Call(start["name"], arguments)], position


@dataclass(frozen=True)
class ElementCalls:
    """Arguments are elements named after their keys, which nest, as in `<box><size><item>1</item></size></box>`."""

    start: re.Pattern[str]
    call_end: re.Pattern[str]
    # What the template writes before every tag.
    prefix: str = ""

    def read(self, text: str, start: re.Match[str], schemas: Schemas) -> tuple[list[Call], int]:
        schema = {"type": "object", "properties": schemas.get(start["name"], {})}
        pairs, end = self._children(text, start.end(), schema, 0)
        if not self.call_end.match(text, end):
            raise ValueError("the call does not end")
        return [Call(start["name"], dict(pairs))], end

    def _children(self, text: str, position: int, schema: Any, depth: int) -> tuple[list[tuple[str, Any]], int]:
        pairs = []
        while depth <= MAX_DEPTH and (opened := self._opener.match(text, position)):
            key, closer = opened["key"], f"{self.prefix}</{opened['key']}>"
            own = (schema.get("properties") or {}).get(key, schema.get("items"))
            own = own if isinstance(own, Mapping) else {}
            kind = own.get("type")
            inner, end = ([], opened.end()) if kind == "string" else self._children(text, opened.end(), own, depth + 1)
            position = text.index(closer, end) + len(closer)
            written = text[opened.end() : position - len(closer)]
            if not inner and (written.strip() or kind not in ("array", "object")):
                pairs.append((key, by_schema(written, own)))
            elif kind == "array" or (kind != "object" and {name for name, _ in inner} == {"item"}):
                pairs.append((key, [value for _, value in inner]))
            else:
                pairs.append((key, dict(inner)))
        return pairs, position

    @cached_property
    def _opener(self) -> re.Pattern[str]:
        return re.compile(rf"\s*{re.escape(self.prefix)}<(?P<key>[^/<>\n][^<>\n]{{0,200}})>")


_KEYWORD = re.compile(r"[\s,]*(?P<key>[^\W\d][\w.-]{0,200})\s*=\s*")
_CALL_END = re.compile(r"[\s,]*\)")
_NEXT_CALL = re.compile(rf"[\s,]*{NAME}\(")
_LIST_END = re.compile(r"[\s,]*\]")
# Where a value ends that is no literal.
_BARE_END = re.compile(r",\s?[^\W\d]\w{0,200}=|\)(?=,?\s{0,9}(?:\]|<|[\w.]{1,200}\(|\Z))")


@dataclass(frozen=True)
class PythonCalls:
    """Calls are written as in Python, such as `[f(x=1), g()]`. Some templates leave out quotes or commas."""

    # It has the group `name`, and ends after the parenthesis. Its group `marker` is as in `ObjectCalls`.
    start: re.Pattern[str]
    # The template writes strings without quotes, or every value inside them.
    bare_strings: bool = False
    untyped: bool = False

    def read(self, text: str, start: re.Match[str], schemas: Schemas) -> tuple[list[Call], int]:
        calls: list[Call] = []
        opened: re.Match[str] | None = start
        while opened:
            known, position = schemas.get(opened["name"], {}), opened.end()
            arguments = {}
            while keyword := _KEYWORD.match(text, position):
                arguments[keyword["key"]], position = self._value(text, keyword.end(), known.get(keyword["key"]))
            if not (closed := _CALL_END.match(text, position)):
                announced = calls or start.groupdict().get("marker") or start["name"] in schemas
                raise ValueError("the call does not end") if announced else NoCall
            calls.append(Call(opened["name"], arguments))
            end = (_LIST_END.match(text, closed.end()) or closed).end()
            opened = _NEXT_CALL.match(text, closed.end())
        return [typed(call, schemas) for call in calls] if self.untyped else calls, end

    def _value(self, text: str, start: int, schema: Any) -> tuple[Any, int]:
        with suppress(ValueError):
            value, end = PYTHON.read(text, start)
            if _KEYWORD.match(text, end) or _CALL_END.match(text, end):
                bare = self.bare_strings and text[start] not in "'\"[{"
                if not bare:
                    return value, end
        if not (closed := _BARE_END.search(text, start)):
            raise ValueError("a value does not end")
        written = text[start : closed.start()]
        if len(written) > 1 and written[0] == written[-1] and written[0] in "'\"":
            return written[1:-1], closed.start()
        if not self.bare_strings:
            if written.startswith(("[", "{", "'", '"')):
                raise ValueError("a value does not end")
            with suppress(DecodeError, ArithmeticError, TypeError, RecursionError, MemoryError):
                if isinstance(number := LiteralEvaluator().value(parse_expression(written)), int | float):
                    return number, closed.start()
        return by_schema(written, schema), closed.start()
