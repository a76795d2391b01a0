"""Builds the grammar of a constrained reply from the functions on offer, in llguidance's Lark syntax.

The grammar allows the format that prompt mode asks for, so the same decoder and checker score both modes.
"""

import json
import keyword
from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_ext.benchmarks.bfcl.data.types import TYPES
from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.benchmarks.bfcl.dataset import Language
from lm_eval_ext.errors import InputError

Schema = Mapping[str, Any]
# One bit of a rule's parameter records each member that has been written.
MAX_MEMBERS = 64
# A value whose schema does not describe its contents may be nested this deep.
MAX_UNTYPED_DEPTH = 6

_WHOLE = r"-?(0|[1-9][0-9]{0,39})"
_FRACTION = rf"{_WHOLE}\.[0-9]{{1,40}}"
_EXPONENT = r"[eE][+-]?[0-9]{1,3}"
_FLOAT = rf"({_FRACTION}({_EXPONENT})?|{_WHOLE}{_EXPONENT})"
_CONTROL = r"\x00-\x1F\x7F"
# llguidance has a fast path for the characters of a JSON string.
_STRING = rf'"([^"\\{_CONTROL}]|\\["\\bfnrt]|\\u[0-9a-fA-F]{{4}})*"'
# Java and JavaScript strings are compared without unescaping, so a quote inside needs the other kind outside.
_ESCAPE = rf"\\[^xu{{{_CONTROL}]"
_SOURCE_STRING = rf""""([^"\\{_CONTROL}]|{_ESCAPE})*"|'([^'\\{_CONTROL}]|{_ESCAPE})+'"""
_SOURCE_SCALARS = {
    **dict.fromkeys(("byte", "short", "integer"), _WHOLE),
    "long": f"{_WHOLE}L",
    "Bigint": f"{_WHOLE}n",
    "double": _FLOAT,
    "boolean": "(true|false)",
    "Boolean": "(true|false)",
}


def reply_grammar(functions: Sequence[Function], language: Language) -> str:
    """Returns a grammar that allows any number of calls, or `[]` to decline."""
    rules = {"python": _Rules, "java": _JavaRules, "javascript": _JavaScriptRules}[language]()
    calls = [
        rules.members(f"{function['name']}(", function["parameters"], ")", "{}=")
        for function in functions
        if all(map(rules.can_name, function["name"].split(".")))
    ]
    if not calls:
        return rules.text('"[]"')
    call = rules.add(" | ".join(calls))
    return rules.text(f'"[" ({call} ({_literal(rules.call_separator)} {call})*)? "]"')


def v1_grammar(function: Function) -> str:
    """Returns a grammar that forces one call in JSON, as the .txt team's fork does."""
    rules = _JsonRules()
    opener = f'[{{"name": {json.dumps(function["name"])}, "arguments": {{'
    return rules.text(rules.members(opener, function["parameters"], "}}]"))


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _listed(item: str) -> str:
    return f"({item}(, {item})*)?"


class _Rules:
    """Collects the rules of a grammar for Python. The methods that describe a value return its Lark expression."""

    language: Language = "python"
    call_separator = ", "
    boolean, none = '("True" | "False")', '"None"'

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.lines: list[str] = []

    def text(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self.lines])

    def add(self, body: str, prefix: str = "rule") -> str:
        if body not in self.names:
            self.names[body] = f"{prefix}{len(self.names)}"
            self.lines.append(f"{self.names[body]}: {body}")
        return self.names[body]

    def token(self, pattern: str) -> str:
        return self.add(f"/{pattern}/", "TOKEN")

    def can_name(self, word: str) -> bool:
        return word.isidentifier() and not keyword.iskeyword(word)

    def members(self, opener: str, schema: Schema, closer: str, named_as: str | None = None) -> str:
        """Allows all required members and any others, once each in any order. `named_as` formats unquoted keys."""
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        members = {**{name: {} for name in required}, **schema["properties"]}
        # No reply can pass an argument called `from`, with a grammar or without.
        names = [name for name in members if not named_as or self.can_name(name)]
        if len(names) > MAX_MEMBERS:
            raise InputError(f"A structured task takes {MAX_MEMBERS} parameters, and {opener!r} has {len(names)}.")
        if not names:
            return _literal(opener + closer)
        read = self.value if named_as else self.inner_value
        keys = [named_as.format(name) if named_as else f"{_literal(name)}: " for name in names]
        choices = [f"{_literal(key)} {read(members[name])}" for key, name in zip(keys, names, strict=True)]
        one, more = f"one{len(self.lines)}", f"more{len(self.lines)}"
        needed = sum(name in required for name in names)
        options = (f"{choice} {more}::set_bit({bit}) %if bit_clear({bit})" for bit, choice in enumerate(choices))
        end = f'"" %if is_ones([0:{needed}])' if needed else '""'
        self.lines.append(f"{one}::_ : " + "\n  | ".join(options))
        self.lines.append(f'{more}::_ : {end}\n  | ", " {one}::_ %if not(is_ones([0:{len(names)}]))')
        filled = f"{_literal(opener)} {one}::0x0 {_literal(closer)}"
        return self.add(filled if needed else f"{filled} | {_literal(opener)} {_literal(closer)}")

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
        return self.boolean if kind is bool else self.token({int: _WHOLE, float: _FLOAT, str: _STRING}[kind])

    def inner_value(self, schema: Schema) -> str:
        """Allows a value inside a dict, the only place where the checker does not take the type `any` for a string."""
        return self.any_value() if schema.get("type", "any") == "any" else self.value(schema)

    def choices(self, schema: Schema, kind: type) -> str | None:
        """Allows only the enum values of the declared type, since some integers list their choices as words."""
        fitting = [v for v in schema.get("enum") or () if type(v) is kind or (kind is float and type(v) is int)]
        if not fitting or kind in (list, dict):
            return None
        return self.add(" | ".join(dict.fromkeys(_literal(self.written(kind(value), schema)) for value in fitting)))

    def written(self, value: Any, schema: Schema) -> str:
        return _literal(value) if isinstance(value, str) else repr(value)

    def sequence(self, opener: str, element: str, closer: str) -> str:
        return self.add(f'"{opener}" ({element} (", " {element})*)? "{closer}"')

    def mapping(self, value: str) -> str:
        return self.sequence("{", self.add(f'{self.token(_STRING)} ": " {value}'), "}")

    def any_value(self, depth: int = MAX_UNTYPED_DEPTH) -> str:
        options = [*map(self.token, (_STRING, _WHOLE, _FLOAT)), self.boolean, self.none]
        if depth:
            inner = self.any_value(depth - 1)
            options += [self.sequence("[", inner, "]"), self.mapping(inner)]
        return self.add(" | ".join(options))


class _JsonRules(_Rules):
    boolean, none = '("true" | "false")', '"null"'

    def written(self, value: Any, schema: Schema) -> str:
        return json.dumps(value, ensure_ascii=False)

    def inner_value(self, schema: Schema) -> str:
        return self.value(schema)


class _JavaRules(_JsonRules):
    language: Language = "java"
    # With a comma, neither language's decoder reads the reply.
    call_separator = "; "
    scalars = _SOURCE_SCALARS | {"float": f"{_FLOAT}f"}
    # The checker cuts a collection at these characters, wherever they stand.
    words = rf"""[^,"'\\(){{}}\[\]{_CONTROL}]"""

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
        return f'("{self.words}*"|{_WHOLE}|{_FRACTION}|true|false)'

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
    scalars = _SOURCE_SCALARS | {"float": _FRACTION}
    words = rf"""[^,"\\{{}}\[\]{_CONTROL}]"""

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
