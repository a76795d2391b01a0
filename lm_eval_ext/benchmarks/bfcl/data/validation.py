"""Reads the fields of upstream's rows, and names the file and line of any that is malformed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

import msgspec

from lm_eval_ext.benchmarks.bfcl.data.types import TYPES
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset, Language
from lm_eval_ext.sources.records import Row

# A function has `name`, `description`, and `parameters` with `properties` and `required`.
Function: TypeAlias = dict[str, Any]
# An expected call is a function's name and the accepted values of each parameter. `""` makes a parameter optional.
Expected: TypeAlias = tuple[str, Mapping[str, Sequence[Any]]]

MAX_SCHEMA_DEPTH = 20
ROLES = ("system", "user", "assistant")
_NUMERAL = re.compile(r"\s*-?\d[\d.,]*\s*")
_REQUIRED: Any = object()


class _Message(TypedDict):
    role: str
    content: str


class _Schema(msgspec.Struct, gc=False):
    type: str = "any"
    description: str = ""
    properties: dict[str, _Schema] | None = None
    required: list[str] | bool | None = None
    items: _Schema | None = None
    enum: list | None = None


class _Function(msgspec.Struct, gc=False):
    name: str
    parameters: _Schema
    description: str = ""


def field(row: Row, name: str, shape: Any, default: Any = _REQUIRED) -> Any:
    """Returns a field of the row, which must be of the type `shape`."""
    return _convert(row, name, row[name] if default is _REQUIRED else row.get(name, default), shape)


def turns(row: Row) -> list[list[dict[str, str]]]:
    """Returns the row's turns, each a list of messages. A text or a plain list of messages counts as one turn."""
    question = row["question"]
    if isinstance(question, str):
        question = [{"role": "user", "content": question}]
    if isinstance(question, list) and question and isinstance(question[0], dict):
        question = [question]
    found = _convert(row, "question", question, list[list[_Message]])
    if not found or not found[0]:
        raise row.error("'question' must begin with a message.")
    for message in (message for turn in found for message in turn):
        message["role"] = message["role"].strip().lower()
        if message["role"] not in ROLES:
            raise row.error(f"there is no role '{message['role']}'. Use one of: {', '.join(ROLES)}.")
    return found


def functions(row: Row, given: Any, language: Language) -> list[Function]:
    """Checks the functions and returns them as they were written, since their text goes into the prompt."""
    given = [given] if isinstance(given, dict) else given
    for checked, function in zip(_convert(row, "function", given, list[_Function]), given, strict=True):
        schema = checked.parameters
        if isinstance(schema.required, bool):
            raise row.error(f"'required' of {checked.name} must be a list of names.")
        for name, parameter in (schema.properties or {}).items():
            for part in (parameter, parameter.items):
                if part and part.type not in TYPES[language]:
                    known = ", ".join(TYPES[language])
                    raise row.error(f"'{name}' of {checked.name} has the type '{part.type}'. Use one of: {known}.")
            if (parameter.items or parameter.properties) and _too_deep(parameter, MAX_SCHEMA_DEPTH):
                raise row.error(f"'{name}' of {checked.name} is nested more than {MAX_SCHEMA_DEPTH} levels deep.")
        function.setdefault("description", "")
        if schema.properties is None:
            function["parameters"]["properties"] = {}
    return given


def expected(row: Row, given: Any, offered: Sequence[Function], dataset: BfclDataset) -> list[Expected]:
    """Returns the expected calls, after checking them against the functions on offer."""
    calls = _convert(row, "ground_truth", given, list[dict[str, dict[str, list]]])
    if not calls or any(len(call) != 1 for call in calls):
        raise row.error("'ground_truth' must list calls, each as {function: {parameter: [accepted values]}}.")
    if len(calls) > 1 and dataset.kind != "parallel":
        raise row.error(
            f"{dataset.category} takes one call, and this answer has {len(calls)}. Use a parallel category."
        )
    pairs = [pair for call in calls for pair in call.items()]
    schemas = {function["name"]: function["parameters"]["properties"] for function in offered}
    for name, answer in pairs:
        if name not in schemas:
            raise row.error(f"the answer calls '{name}', and the question offers only: {', '.join(schemas)}.")
        for key, accepted in answer.items():
            # The checker would take such text for a variable's name, and fail the right number.
            numeric = TYPES[dataset.language].get(schemas[name].get(key, {}).get("type")) in (int, float)
            given = [value for value in accepted if value != ""] if numeric else []
            if given and all(isinstance(value, str) and _NUMERAL.fullmatch(value) for value in given):
                raise row.error(f"'{key}' is a number, and its answer is the text {given[0]!r}. Remove the quotes.")
    return pairs


def _too_deep(schema: _Schema, levels_left: int) -> bool:
    parts = [*(schema.properties or {}).values(), *([schema.items] if schema.items else [])]
    return levels_left == 0 or any(_too_deep(part, levels_left - 1) for part in parts)


def _convert(row: Row, name: str, value: Any, shape: Any) -> Any:
    try:
        return msgspec.convert(value, shape, str_keys=True)
    except (msgspec.ValidationError, RecursionError, UnicodeError) as error:
        raise row.error(f"'{name}' is not in BFCL's format: {error}.") from None
