"""Writes a request's `json_schema` or `grammar` in the forms that engines and servers take."""

import json
from collections.abc import Mapping
from typing import Any

CONSTRAINT_KEYS = ("json_schema", "grammar")
# This line sets an option to its default. vLLM cannot convert it for xgrammar, and so it hands the grammar to
# llguidance.
_HEADER = '%llguidance {"no_forcing": false}\n'
# As in `gaudi_hf`. Free white space lets a weak model pad for ever.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def unconstrained(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in CONSTRAINT_KEYS}


def json_schema(settings: Mapping[str, Any]) -> dict[str, Any] | None:
    schema = settings.get("json_schema")
    return json.loads(schema) if isinstance(schema, str) else schema


def lark_grammar(settings: Mapping[str, Any]) -> str | None:
    """Returns either kind of constraint as a Lark grammar for llguidance, or None if there is no constraint."""
    if (schema := json_schema(settings)) is not None:
        return f"{_HEADER}start: %json {json.dumps({'x-guidance': _JSON_STYLE, **schema})}"
    return _HEADER + settings["grammar"] if "grammar" in settings else None
