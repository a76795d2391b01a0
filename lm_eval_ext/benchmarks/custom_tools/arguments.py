"""Compares the arguments of two calls to one tool as JSON values."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from lm_eval_ext.benchmarks.custom_tools.options import Rule
from lm_eval_ext.benchmarks.custom_tools.rules import ArgumentRules
from lm_eval_ext.benchmarks.custom_tools.tools import LoggedTool, Schema, member_schemas

# This stands for an argument that a call does not have.
ABSENT: Any = object()
# A loose list of up to this length matches in any order, for which each pair of elements may be compared.
MAX_UNORDERED = 256
# A number as JSON writes it. So `007` stays a text.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?")


class Mismatch(NamedTuple):
    """A value that differs between the logged call and the model's."""

    # The keys and indices that lead to the value, such as `address.lines[0]`.
    where: str
    expected: Any
    actual: Any
    # The judge may still accept it.
    for_judge: bool = False

    @property
    def error(self) -> str:
        if self.actual is ABSENT or self.expected is ABSENT:
            return "missing_argument" if self.actual is ABSENT else "extra_argument"
        return "wrong_value" if _json_type(self.expected) is _json_type(self.actual) else "wrong_type"


class _Place(NamedTuple):
    # The path that rules match, and the one that people read, which has indices and lacks the tool.
    path: str
    where: str
    rule: Rule
    schemas: Sequence[Schema]


class ArgumentComparer:
    def __init__(self, tool: LoggedTool, rules: ArgumentRules) -> None:
        self._tool, self._rules = tool, rules

    def mismatches(self, expected: dict[str, Any], actual: dict[str, Any]) -> list[Mismatch]:
        return list(self._compare(expected, actual, _Place(self._tool.name, "", "exact", [self._tool.schema])))

    def _compare(self, expected: Any, actual: Any, place: _Place) -> Iterator[Mismatch]:
        if place.rule == "judge":
            if next(self._compare(expected, actual, place._replace(rule="exact")), None):
                yield Mismatch(place.where, expected, actual, for_judge=True)
        elif isinstance(expected, dict) and isinstance(actual, dict):
            yield from self._compare_objects(expected, actual, place)
        elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
            yield from self._compare_lists(expected, actual, place)
        elif not _same(expected, actual, place.rule == "loose"):
            yield Mismatch(place.where, expected, actual)

    def _compare_objects(self, expected: dict[str, Any], actual: dict[str, Any], place: _Place) -> Iterator[Mismatch]:
        applying = self._tool.applying(place.schemas, expected)
        for key in expected | actual:
            path, where = f"{place.path}.{key}", f"{place.where}.{key}" if place.where else key
            inner = _Place(path, where, self._rules.at(path, place.rule), member_schemas(applying, key))
            values = expected.get(key, ABSENT), actual.get(key, ABSENT)
            if inner.rule == "ignore":
                continue
            if key in expected and key in actual:
                yield from self._compare(expected[key], actual[key], inner)
                continue
            given = expected.get(key, actual.get(key))
            if given is None and inner.rule == "loose":
                continue
            default = next((s["default"] for s in self._tool.applying(inner.schemas, given) if "default" in s), ABSENT)
            filled = [default if value is ABSENT else value for value in values]
            found = [] if default is ABSENT else list(self._compare(filled[0], filled[1], inner))
            settled = default is not ABSENT and all(mismatch.for_judge for mismatch in found)
            yield from found if settled else [Mismatch(where, values[0], values[1])]

    def _compare_lists(self, expected: list[Any], actual: list[Any], place: _Place) -> Iterator[Mismatch]:
        applying = self._tool.applying(place.schemas, expected)
        loose = place.rule == "loose" and len(expected) <= MAX_UNORDERED

        @cache
        def between(index: int, other: int) -> list[Mismatch]:
            inner = place._replace(where=f"{place.where}[{index}]", schemas=member_schemas(applying, index))
            return list(self._compare(expected[index], actual[other], inner))

        unmatched, left = [], list(range(len(actual)))
        for index in range(len(expected)):
            equal = next((other for other in left if not between(index, other)), None) if loose else None
            if equal is None:
                unmatched.append(index)
            else:
                left.remove(equal)
        for index, other in zip(unmatched, left, strict=True):
            yield from between(index, other)


def _json_type(value: Any) -> type:
    """JSON has one type for 1 and 1.0, and another for true, which Python takes for 1."""
    return float if type(value) is int else type(value)


def _same(expected: Any, actual: Any, loosely: bool) -> bool:
    if loosely and not isinstance(expected, dict | list) and not isinstance(actual, dict | list):
        return _loosened(expected) == _loosened(actual)
    return _json_type(expected) is _json_type(actual) and expected == actual


def _loosened(value: Any) -> Any:
    """Returns a number's value, or a text without its letter case and spacing. Signs and punctuation stay."""
    text = value if isinstance(value, str) else json.dumps(value)
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return Decimal(text) if _json_type(value) is float or _NUMBER.fullmatch(text) else text
