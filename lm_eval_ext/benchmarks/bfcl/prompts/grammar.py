"""Builds the grammar of a constrained reply from BFCL's functions, in Python, Java, JavaScript or JSON.

The grammar allows the format that prompt mode asks for, so the same decoder and checker score both modes.
"""

import json
import keyword
from collections.abc import Sequence
from typing import Any

from lm_eval_ext.benchmarks.bfcl.data.types import TYPES
from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.benchmarks.bfcl.dataset import Language
from lm_eval_ext.tool_calls.grammar import CONTROL, FLOAT, FRACTION, STRING, WHOLE, Rules, Schema, literal

# Java and JavaScript strings are compared without unescaping, so a quote inside needs the other kind outside.
_ESCAPE = rf"\\[^xu{{{CONTROL}]"
_SOURCE_STRING = rf""""([^"\\{CONTROL}]|{_ESCAPE})*"|'([^'\\{CONTROL}]|{_ESCAPE})+'"""
_SOURCE_SCALARS = {
    **dict.fromkeys(("byte", "short", "integer"), WHOLE),
    "long": f"{WHOLE}L",
    "Bigint": f"{WHOLE}n",
    "double": FLOAT,
    "boolean": "(true|false)",
    "Boolean": "(true|false)",
}


def reply_grammar(functions: Sequence[Function], language: Language) -> str:
    """Returns a grammar that allows any number of calls, or `[]` to decline."""
    rules = {"python": _PythonRules, "java": _JavaRules, "javascript": _JavaScriptRules}[language]()
    calls = [
        rules.members(f"{function['name']}(", function["parameters"], ")", "{}=")
        for function in functions
        if all(map(rules.can_name, function["name"].split(".")))
    ]
    return rules.call_list(calls)


def v1_grammar(function: Function) -> str:
    """Returns a grammar that forces one call in JSON, as the .txt team's fork does."""
    rules = _JsonRules()
    opener = f'[{{"name": {json.dumps(function["name"])}, "arguments": {{'
    return rules.text(rules.members(opener, function["parameters"], "}}]"))


def _listed(item: str) -> str:
    return f"({item}(, {item})*)?"


class _PythonRules(Rules):
    """Reads BFCL's types as its checker does, and writes values as Python."""

    language: Language = "python"
    boolean, none = '("True" | "False")', '"None"'

    def can_name(self, word: str) -> bool:
        return word.isidentifier() and not keyword.iskeyword(word)

    def value(self, schema: Schema) -> str:
        kind = TYPES["python"].get(schema.get("type", "any"), str)
        if choices := self.choices(schema, kind):
            return choices
        if kind is list:
            # Some schemas put the choices of the elements on the array.
            element = {"enum": schema.get("enum"), **schema["items"]} if schema.get("items") else None
            return self.sequence("[", self.value(element) if element else self.any_value(), "]")
        if kind is dict:
            return self.members("{", schema, "}") if schema.get("properties") else self.mapping(self.any_value())
        return self.boolean if kind is bool else self.token({int: WHOLE, float: FLOAT, str: STRING}[kind])

    def inner_value(self, schema: Schema) -> str:
        """Allows a value inside a dict, the only place where the checker does not take the type `any` for a string."""
        return self.any_value() if schema.get("type", "any") == "any" else self.value(schema)

    def choices(self, schema: Schema, kind: type) -> str | None:
        """Allows only the enum values of the declared type, since some integers list their choices as words."""
        fitting = [v for v in schema.get("enum") or () if type(v) is kind or (kind is float and type(v) is int)]
        if not fitting or kind in (list, dict):
            return None
        return self.add(" | ".join(dict.fromkeys(literal(self.written(kind(value), schema)) for value in fitting)))

    def written(self, value: Any, schema: Schema) -> str:
        return literal(value) if isinstance(value, str) else repr(value)


class _JsonRules(_PythonRules):
    boolean, none = Rules.boolean, Rules.none

    def written(self, value: Any, schema: Schema) -> str:
        return json.dumps(value, ensure_ascii=False)

    def inner_value(self, schema: Schema) -> str:
        return self.value(schema)


class _JavaRules(_JsonRules):
    language: Language = "java"
    # With a comma, neither language's decoder reads the reply.
    call_separator = "; "
    scalars = _SOURCE_SCALARS | {"float": f"{FLOAT}f"}
    # The checker cuts a collection at these characters, wherever they stand.
    words = rf"""[^,"'\\(){{}}\[\]{CONTROL}]"""

    def can_name(self, word: str) -> bool:
        return word.replace("$", "_").isidentifier()

    def written(self, value: Any, schema: Schema) -> str:
        suffix = {"long": "L", "Bigint": "n", "float": "f" * (self.language == "java")}.get(schema["type"], "")
        return super().written(value, schema) + suffix

    def value(self, schema: Schema) -> str:
        declared = schema.get("type", "any")
        kind = TYPES[self.language].get(declared, str)
        if kind in (list, dict):
            return self.collection(declared, schema)
        return self.choices({**schema, "type": declared}, kind) or self.token(
            self.scalars.get(declared, _SOURCE_STRING)
        )

    def element(self, schema: Schema) -> str:
        return self.scalars.get((schema.get("items") or {}).get("type", ""), f'"{self.words}*"')

    @property
    def untyped_scalar(self) -> str:
        return f'("{self.words}*"|{WHOLE}|{FRACTION}|true|false)'

    def collection(self, declared: str, schema: Schema) -> str:
        """Allows a collection inside quotes, since the decoder would otherwise drop its spaces and initialisers."""
        if declared == "HashMap":
            return self.token(
                rf"""'new HashMap<>\(\) \{{\{{ (put\("{self.words}+", {self.untyped_scalar}\); )*\}}\}}'"""
            )
        element = self.element(schema)
        if declared == "ArrayList":
            return self.token(rf"'new ArrayList<>\((Arrays\.asList\({element}(, {element})*\))?\)'")
        # The checker leaves the quotes on an array's strings, so only bare ones can match.
        element = f"{self.words}+" if element.startswith('"') else element
        return self.token(rf'"new [A-Za-z]{{1,40}}\[\]\{{{_listed(element)}\}}"')


class _JavaScriptRules(_JavaRules):
    language: Language = "javascript"
    scalars = _SOURCE_SCALARS | {"float": FRACTION}
    words = rf"""[^,"\\{{}}\[\]{CONTROL}]"""

    def collection(self, declared: str, schema: Schema) -> str:
        row = rf"\[{_listed(self.untyped_scalar)}\]"
        if declared == "dict":
            entry = rf'"{self.words}+": ({self.untyped_scalar}|{row})'
            return (
                self.members("{", schema, "}") if schema.get("properties") else self.token(rf"\{{{_listed(entry)}\}}")
            )
        nested = {"array": row, "dict": rf'\{{"{self.words}+": {self.untyped_scalar}\}}'}
        element = nested.get((schema.get("items") or {}).get("type", "")) or self.element(schema)
        return self.token(rf"\[{_listed(element)}\]")
