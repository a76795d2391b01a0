"""Reads the gold answers of a user's own data as they were meant, and refuses those that no reply could match.

BFCL wants a list of accepted values for each parameter, and again for each key of an object. People leave the inner
lists out, and upstream's checker then fails the very value that they wrote.
"""

from collections.abc import Sequence
from typing import Any

from lm_eval_ext.benchmarks.bfcl.checking.values import check_argument
from lm_eval_ext.benchmarks.bfcl.data.types import TYPES
from lm_eval_ext.benchmarks.bfcl.data.validation import Expected, Function
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset
from lm_eval_ext.tool_calls.grammar import Schema


class Unmatchable(ValueError):
    """No reply could match the gold answer. The message says why."""


def as_meant(expected: Expected, functions: Sequence[Function], dataset: BfclDataset) -> Expected:
    """Returns the expected call in the form that the checker reads, or raises `Unmatchable`."""
    name, answer = expected
    parameters = next(function for function in functions if function["name"] == name)["parameters"]
    for key in parameters.get("required") or ():
        if key not in answer:
            raise Unmatchable(f"{name} requires '{key}', and the answer lacks it. Add it, or make it optional.")
    meant, v1 = dict(answer), dataset.kind == "v1"
    for key, accepted in answer.items():
        if (schema := parameters["properties"].get(key)) is None:
            if "" not in accepted:
                raise Unmatchable(f"{name} has no parameter '{key}'. It has: {', '.join(parameters['properties'])}.")
            continue
        if dataset.language == "python":
            meant[key] = [_with_inner_lists(value, schema, v1) for value in _alternatives(list(accepted), schema)]
            for value in (_example(value, schema) for value in meant[key] if value != ""):
                if failure := check_argument(key, value, schema, meant[key], "python", v1, exact=True):
                    raise Unmatchable(f"the answer fails against itself: {failure.reason}")
        if not meant[key]:
            raise Unmatchable(f"'{key}' has no accepted value. List one, or \"\" to let it be left out.")
    return name, meant


def _kind(schema: Schema | None) -> type | None:
    """Returns the Python type that a schema declares, or None if it leaves the type open."""
    declared = (schema or {}).get("type", "any")
    return None if declared == "any" else TYPES["python"].get(declared)


def _part(schema: Schema, key: str) -> Schema:
    return (schema.get("properties") or {}).get(key, {})


def _alternatives(given: Any, schema: Schema) -> list[Any]:
    """Returns a list of accepted values, also where a single value or a single array was written in its place."""
    if not isinstance(given, list):
        return [given]
    if _kind(schema) is not list:
        return given
    values = [value for value in given if value not in ("", None)]
    is_one_array = not given or (values and not any(_nests_as(value, schema) for value in values))
    return [values, *(value for value in given if value in ("", None))] if is_one_array else given


def _nests_as(value: Any, schema: Schema | None) -> bool:
    """Returns whether the value is a list wherever the schema declares an array."""
    if not schema or _kind(schema) is not list:
        return True
    return isinstance(value, list) and all(_nests_as(part, schema.get("items")) for part in value)


def _with_inner_lists(value: Any, schema: Schema, v1: bool) -> Any:
    """Gives each key of an object, or of the objects in an array, its list of accepted values."""
    if isinstance(value, list) and _kind(schema) is list and _kind(schema.get("items")) is dict:
        return [_with_inner_lists(part, schema["items"], v1) for part in value]
    if not isinstance(value, dict) or _kind(schema) is not dict:
        _refuse_inner_lists(value, schema)
        return value
    # Beside a plain value, a list that no schema describes is a plain value too.
    plain, listed = not all(isinstance(inner, list) for inner in value.values()), {}
    for key, inner in value.items():
        part = _part(schema, key)
        if v1 and isinstance(inner, dict):  # Only v1's checker goes further down.
            listed[key] = _with_inner_lists(inner, {**part, "type": "dict"}, v1)
            continue
        listed[key] = [inner] if plain and _kind(part) is None else _alternatives(inner, part)
        if not listed[key]:
            raise Unmatchable(f"'{key}' has no accepted value. List one, or \"\" to let it be left out.")
        for alternative in listed[key]:
            _refuse_inner_lists(alternative, part)
    return listed


def _refuse_inner_lists(value: Any, schema: Schema) -> None:
    """Checks a value that is compared as it stands, in which a list can therefore not offer alternatives."""
    for element in value if isinstance(value, list) and schema.get("items") else ():
        _refuse_inner_lists(element, schema["items"])
    for key, inner in value.items() if isinstance(value, dict) else ():
        part = _part(schema, key)
        if isinstance(inner, list) and _kind(part) not in (list, None):
            raise Unmatchable(f"'{key}' lies too deep to list accepted values. Write its one value without brackets.")
        if part:
            _refuse_inner_lists(inner, part)


def _example(accepted: Any, schema: Schema) -> Any:
    """Returns an argument that the accepted value should match."""
    if isinstance(accepted, list) and _kind(schema) is list and _kind(schema.get("items")) is dict:
        return [_example(part, schema["items"]) for part in accepted]
    if not isinstance(accepted, dict) or _kind(schema) is not dict:
        return accepted
    return {
        key: _example(inner, {"type": "dict"}) if isinstance(inner, dict) else inner[0]
        for key, inner in accepted.items()
    }
