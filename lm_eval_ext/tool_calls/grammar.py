"""Builds the grammar of a reply that calls tools from their JSON schemas, in llguidance's Lark syntax.

Unlike llguidance's own `%json`, the grammar lets a model write arguments in any order.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, TypeAlias

from lm_eval_ext.errors import InputError

Schema: TypeAlias = Mapping[str, Any]
# One bit of a rule's parameter records each member that has been written.
MAX_MEMBERS = 64
# A value whose schema does not describe its contents may be nested this deep.
MAX_UNTYPED_DEPTH = 6

WHOLE = r"-?(0|[1-9][0-9]{0,39})"
FRACTION = rf"{WHOLE}\.[0-9]{{1,40}}"
_EXPONENT = r"[eE][+-]?[0-9]{1,3}"
FLOAT = rf"({FRACTION}({_EXPONENT})?|{WHOLE}{_EXPONENT})"
CONTROL = r"\x00-\x1F\x7F"
# llguidance has a fast path for the characters of a JSON string.
STRING = rf'"([^"\\{CONTROL}]|\\["\\bfnrt]|\\u[0-9a-fA-F]{{4}})*"'


def tools_grammar(tools: Sequence[Schema]) -> str:
    """Returns a grammar for `[{"name": ..., "arguments": {...}}, ...]`, which also allows `[]` to decline.

    Each tool has OpenAI's shape, and `decode_xlam` reads the reply. The grammar holds a model to `type`, `enum`,
    `const`, `properties`, `required`, `items`, `anyOf`, `oneOf` and a `$ref` within the tool. It leaves other keywords,
    such as `minimum` and `pattern`, unchecked. An object that lists properties takes no others.
    """
    rules = JsonSchemaRules()
    calls = [rules.call(tool["function"]) for tool in tools]
    return rules.call_list(calls)


def literal(text: str) -> str:
    """Returns the Lark expression for exactly this text."""
    return json.dumps(text, ensure_ascii=False)


class Rules:
    """Collects the rules of one grammar. The methods that describe a value return its Lark expression.

    A subclass defines `value`, which says what a schema means and how its values are written.
    """

    call_separator = ", "
    boolean, none = '("true" | "false")', '"null"'

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.lines: list[str] = []

    def value(self, schema: Schema) -> str:
        """Allows a value that fits the schema."""
        raise NotImplementedError

    def inner_value(self, schema: Schema) -> str:
        """Allows the value of a quoted key."""
        return self.value(schema)

    def can_name(self, word: str) -> bool:
        """Returns whether the word can stand without quotes, as the name of a function or an argument."""
        return word.isidentifier()

    def text(self, start: str) -> str:
        """Returns the whole grammar, in which `start` is the expression for a reply."""
        return "\n".join([f"start: {start}", *self.lines])

    def call_list(self, calls: Sequence[str]) -> str:
        """Returns the whole grammar for a list of any number of these calls."""
        if not calls:
            return self.text('"[]"')
        call = self.add(" | ".join(calls))
        return self.text(f'"[" ({call} ({literal(self.call_separator)} {call})*)? "]"')

    def add(self, body: str, prefix: str = "rule") -> str:
        if body not in self.names:
            self.names[body] = f"{prefix}{len(self.names)}"
            self.lines.append(f"{self.names[body]}: {body}")
        return self.names[body]

    def token(self, pattern: str) -> str:
        return self.add(f"/{pattern}/", "TOKEN")

    def members(self, opener: str, schema: Schema, closer: str, named_as: str | None = None) -> str:
        """Allows all required members and any others, once each in any order. `named_as` formats unquoted keys."""
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        members = {**{name: {} for name in required}, **schema["properties"]}
        # No reply in Python can pass an argument called `from`, with a grammar or without.
        names = [name for name in members if not named_as or self.can_name(name)]
        if len(names) > MAX_MEMBERS:
            raise InputError(f"A structured task takes {MAX_MEMBERS} parameters, and {opener!r} has {len(names)}.")
        if not names:
            return literal(opener + closer)
        read = self.value if named_as else self.inner_value
        keys = [named_as.format(name) if named_as else f"{literal(name)}: " for name in names]
        choices = [f"{literal(key)} {read(members[name])}" for key, name in zip(keys, names, strict=True)]
        one, more = f"one{len(self.lines)}", f"more{len(self.lines)}"
        needed = sum(name in required for name in names)
        options = (f"{choice} {more}::set_bit({bit}) %if bit_clear({bit})" for bit, choice in enumerate(choices))
        end = f'"" %if is_ones([0:{needed}])' if needed else '""'
        self.lines.append(f"{one}::_ : " + "\n  | ".join(options))
        self.lines.append(f'{more}::_ : {end}\n  | ", " {one}::_ %if not(is_ones([0:{len(names)}]))')
        filled = f"{literal(opener)} {one}::0x0 {literal(closer)}"
        return self.add(filled if needed else f"{filled} | {literal(opener)} {literal(closer)}")

    def sequence(self, opener: str, element: str, closer: str) -> str:
        return self.add(f'"{opener}" ({element} (", " {element})*)? "{closer}"')

    def mapping(self, value: str) -> str:
        return self.sequence("{", self.add(f'{self.token(STRING)} ": " {value}'), "}")

    def any_value(self, depth: int = MAX_UNTYPED_DEPTH) -> str:
        options = [*map(self.token, (STRING, WHOLE, FLOAT)), self.boolean, self.none]
        if depth:
            inner = self.any_value(depth - 1)
            options += [self.sequence("[", inner, "]"), self.mapping(inner)]
        return self.add(" | ".join(options))


class JsonSchemaRules(Rules):
    """Reads schemas as JSON Schema defines them, and writes values as JSON."""

    def __init__(self) -> None:
        super().__init__()
        # The parameters of the tool whose rules are being added, in which references are looked up.
        self.root: Schema = {}
        self.references: dict[str, str] = {}
        self.reference_numbers = count()

    def call(self, function: Schema) -> str:
        """Allows one call of the function."""
        self.root, self.references = function.get("parameters") or {}, {}
        # A function that describes no parameters takes none.
        arguments = self.value({"type": "object", "additionalProperties": False, **self.root})
        opener = f'{{"name": {literal(function["name"])}, "arguments": '
        return self.add(f'{literal(opener)} {arguments} "}}"')

    def value(self, schema: Schema) -> str:
        if not isinstance(schema, Mapping):  # JSON Schema lets `true` stand for any value.
            return self.any_value()
        if choices := ([schema["const"]] if "const" in schema else schema.get("enum")):
            return self.either([literal(json.dumps(choice, ensure_ascii=False)) for choice in choices])
        if "properties" not in schema:
            if "$ref" in schema:
                return self.reference(schema["$ref"])
            # Pydantic wraps a reference that has a description in an `allOf` of one.
            only = schema["allOf"] if len(schema.get("allOf", ())) == 1 else None
            if branches := schema.get("anyOf") or schema.get("oneOf") or only:
                shared = {key: schema[key] for key in ("type", "items") if key in schema}
                return self.either([self.value(shared | b if isinstance(b, dict) else b) for b in branches])
        declared = schema.get("type", "object" if "properties" in schema else None)
        kinds = declared if isinstance(declared, list) else [declared]
        return self.either([self.of_type(kind, schema) for kind in kinds + ["null"] * bool(schema.get("nullable"))])

    def of_type(self, kind: str | None, schema: Schema) -> str:
        match kind:
            case "string":
                return self.token(STRING)
            case "integer":
                return self.token(WHOLE)
            case "number":
                return self.either([self.token(WHOLE), self.token(FLOAT)])
            case "boolean":
                return self.boolean
            case "null":
                return self.none
            case "array":
                return self.sequence("[", self.value({} if "prefixItems" in schema else schema.get("items", {})), "]")
            case "object":
                others = schema.get("additionalProperties", True)
                closed = schema.get("properties") or schema.get("required") or others is False
                return (
                    self.members("{", {"properties": {}, **schema}, "}") if closed else self.mapping(self.value(others))
                )
        return self.any_value()

    def either(self, options: Sequence[str]) -> str:
        return options[0] if len(options) == 1 else self.add(" | ".join(dict.fromkeys(options)))

    def reference(self, pointer: str) -> str:
        """Gives the target a rule of its own, so that a schema can refer to itself."""
        if pointer not in self.references:
            self.references[pointer] = f"ref{next(self.reference_numbers)}"
            self.lines.append(f"{self.references[pointer]}: {self.value(self.target(pointer))}")
        return self.references[pointer]

    def target(self, pointer: str) -> Schema:
        document, *path = pointer.split("/")
        try:
            found: Any = {"#": self.root}[document]
            for part in path:
                found = found[int(part) if isinstance(found, list) else part.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"The reference {pointer!r} points to nothing in its tool's parameters.") from None
        return found
