"""Describes functions to the model: as tools, or as JSON, XML or Python text."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.benchmarks.bfcl.dataset import Language
from lm_eval_ext.benchmarks.bfcl.prompts.wording import BfclWording

Schema = Mapping[str, Any]
_JSON_TYPES = {"float": "number", "dict": "object", "tuple": "array"} | {
    name: name for name in ("integer", "number", "boolean", "array", "object")
}
_PYTHON_TYPES = {"string": "str", "number": "float", "integer": "int", "boolean": "bool", "object": "dict"}


def with_language_notes(functions: Sequence[Function], language: Language, wording: BfclWording) -> list[Function]:
    """Returns the functions with upstream's note on their language added to each description."""
    noted = [{**f, "description": f["description"] + wording[f"{language}.note"]} for f in functions]
    for function in noted if language != "python" else ():
        given = function["parameters"]
        as_text = {
            name: _as_string_parameter(schema, language, wording) for name, schema in given["properties"].items()
        }
        function["parameters"] = {**given, "properties": as_text}
    return [*noted]


def _as_string_parameter(schema: Schema, language: Language, wording: BfclWording) -> Schema:
    """Declares a Java or JavaScript parameter as a string, and moves its type to its description."""
    shown, declared = dict(schema), schema.get("type", "any")
    note = wording[f"{language}.any"] if declared == "any" else wording[f"{language}.typed"].format(declared)
    if declared in ("Array", "ArrayList", "array") and shown.get("items"):
        note += wording["elements"].format(shown.pop("items").get("type", "any"))
    if declared == "dict" and "properties" in shown:
        note += wording["entries"].format(json.dumps(shown.pop("properties")))
    return shown | {"description": schema.get("description", "") + note, "type": "string"}


def as_tools(functions: Sequence[Function], shown_name: Callable[[str], str], wording: BfclWording) -> list[Schema]:
    """Returns the functions as tools in OpenAI's shape, with the type names of JSON Schema."""

    def converted(schema: Schema, named: bool = True) -> Schema:
        result = {**schema, "type": _JSON_TYPES.get(schema.get("type", ""), "string")}
        if named and schema.get("type") == "float":
            result |= {"description": schema.get("description", "") + wording["float"], "format": "float"}
        if schema.get("properties"):
            result["properties"] = {name: converted(part) for name, part in schema["properties"].items()}
        if schema.get("items"):
            result["items"] = converted(schema["items"], named=False)
        return result

    return [
        {
            "type": "function",
            "function": {
                **f,
                "name": shown_name(f["name"]),
                "parameters": converted({**f["parameters"], "type": "dict"}),
            },
        }
        for f in functions
    ]


def as_text(functions: Sequence[Function], form: str, wording: BfclWording) -> str:
    """Returns the descriptions for the system prompt, in the form `json`, `xml` or `python`."""
    if form == "json":
        return json.dumps(functions, indent=4)
    if form == "xml":
        return "\n".join("".join(f"{line}\n" for line in _xml_function(f, wording)) for f in functions)
    blocks = ("".join(f"{line}\n" for line in _python_function(f, wording)) for f in functions)
    return "\n\n".join(f"{block}\n\n\n" for block in blocks)


def _described(schema: Schema, wording: BfclWording) -> str:
    return schema.get("description", "") + (f"{wording['choices']}{schema['enum']}." if "enum" in schema else "")


def _xml_function(function: Function, wording: BfclWording) -> Iterator[str]:
    yield f'<function name="{function["name"]}">'
    yield f"  <desc>{function['description']}</desc>"
    yield from _xml_parameters(function["parameters"], "  ", wording)
    yield "</function>"


def _xml_parameters(parent: Schema, indent: str, wording: BfclWording) -> Iterator[str]:
    yield f"{indent}<params>"
    for name, schema in parent["properties"].items():
        kind = schema.get("type", "string")
        if inner := schema.get("items") or schema.get("additionalProperties"):
            kind += f"[{inner.get('type', 'string')}]" if isinstance(inner, dict) else ""
        required = not isinstance(parent.get("required"), list) or name in parent["required"]
        attributes = f'name="{name}" type="{kind}" required="{str(required).lower()}"'
        attributes += f' default="{schema["default"]!r}"' if "default" in schema else ""
        # Upstream drops every comma here, also from a default value.
        yield f"{indent}  <param {attributes.replace(',', '')}>"
        yield f"{indent}    <desc>{_described(schema, wording)}</desc>"
        if schema.get("properties") is not None:
            yield from _xml_parameters(schema, f"{indent}    ", wording)
        yield f"{indent}  </param>"
    yield f"{indent}</params>"


def _python_function(function: Function, wording: BfclWording) -> Iterator[str]:
    yield from (f"# Function: {function['name']}", '    """', f"    {function['description']}", "")
    if function["parameters"]["properties"]:
        yield "    Args:"
        yield from _python_parameters(function["parameters"], " " * 8, wording)
    yield '    """'


def _python_parameters(parent: Schema, indent: str, wording: BfclWording) -> Iterator[str]:
    for name, schema in (parent.get("properties") or {}).items():
        default = f", default={schema['default']!r}" if "default" in schema else ""
        yield f"{indent}{name} ({_python_type(schema)}{default}): {_described(schema, wording)}"
        yield from _python_parameters(schema, f"{indent}    ", wording)


def _python_type(schema: Schema) -> str:
    kind: str = schema.get("type", "string")
    if kind in ("array", "tuple") and schema.get("items"):
        return f"list[{_python_type(schema['items'])}]"
    if kind in ("dict", "object") and isinstance(schema.get("additionalProperties"), dict):
        return f"dict[str, {_python_type(schema['additionalProperties'])}]"
    return _PYTHON_TYPES.get(kind, kind)
