"""A tool on offer, and what its JSON Schema says about a value. No reference is ever fetched."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, TypeAlias

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

Schema: TypeAlias = Any
# A pattern that takes longer than this on one value counts as not matching.
PATTERN_SECONDS = 1


class LoggedTool:
    """One tool. Its constructor raises `ValueError` if its parameters are no usable JSON Schema."""

    def __init__(self, function: Mapping[str, Any]) -> None:
        self.name: str = function["name"]
        self.function = dict(function)
        # With `$schema` in it, a reference to the root would switch back to jsonschema's own validator.
        self.schema = {key: value for key, value in function["parameters"].items() if key != "$schema"}
        draft = validators.validator_for(function["parameters"], default=Draft202012Validator)
        try:
            draft.check_schema(self.schema, format_checker=None)
        except SchemaError as error:
            raise ValueError(f"at {error.json_path}, {error.message[:200]}") from None
        self._validator = _extended(draft)(self.schema, registry=Registry())
        self._resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self.schema))
        self._check(self.schema, set())

    @cached_property
    def offered(self) -> dict[str, Any]:
        """The tool in OpenAI's shape."""
        return {"type": "function", "function": self.function}

    def violation(self, arguments: Any) -> str | None:
        """Returns one way in which the arguments break the schema, or None if they are valid."""
        try:
            error = next(self._validator.iter_errors(arguments), None)
        except (RecursionError, Unresolvable, OverflowError) as failure:
            return f"the schema cannot be applied ({type(failure).__name__})"
        return None if error is None else f"{self.name}{error.json_path[1:]}: {error.message[:200]}"

    def applying(self, schemas: Sequence[Schema], value: Any) -> list[Mapping[str, Any]]:
        """Returns the schemas with all that they refer to. Of a union, the first branch that fits `value` counts."""
        found = []
        for schema in (schema for schema in schemas if isinstance(schema, Mapping)):
            inner = [*schema.get("allOf", ()), *([self._target(schema)] if "$ref" in schema else ())]
            for branches in (schema.get("anyOf"), schema.get("oneOf")):
                # An optional value has one branch beside null, which holds also for a value that is not valid.
                others = [branch for branch in branches or () if branch != {"type": "null"}]
                fitting = (branch for branch in others if self._validator.evolve(schema=branch).is_valid(value))
                inner += others if len(others) < 2 else [next(fitting, True)]
            found += [schema, *self.applying(inner, value)]
        return found

    def _target(self, schema: Mapping[str, Any]) -> Schema:
        try:
            return self._resolver.lookup(schema["$ref"]).contents
        except (Unresolvable, ValueError, TypeError):
            raise ValueError(f"the reference {json.dumps(schema['$ref'])} leads to nothing inside them") from None

    def _check(self, schema: Schema, checked: set[int]) -> None:
        """Refuses bad patterns, references that lead nowhere, and references that loop without reaching a value."""
        if not isinstance(schema, Mapping) or id(schema) in checked:
            return
        checked.add(id(schema))
        try:
            regex.compile(schema.get("pattern", ""))
        except regex.error as error:
            raise ValueError(f"the pattern {json.dumps(schema['pattern'])} is not valid ({error})") from None
        self._refuse_loop(schema, (), set())
        items = schema.get("items", [])
        inner = [*schema.get("properties", {}).values(), *schema.get("prefixItems", ()), *self._same_value(schema)]
        for each in (*inner, schema.get("additionalProperties"), *(items if isinstance(items, list) else [items])):
            self._check(each, checked)

    def _refuse_loop(self, schema: Schema, above: tuple[int, ...], cleared: set[int]) -> None:
        if id(schema) in above:
            raise ValueError("a reference leads back to itself")
        if isinstance(schema, Mapping) and id(schema) not in cleared:
            for each in self._same_value(schema):
                self._refuse_loop(each, (*above, id(schema)), cleared)
            cleared.add(id(schema))

    def _same_value(self, schema: Mapping[str, Any]) -> list[Schema]:
        """Returns the inner schemas that describe the same value as this one."""
        branches = [branch for key in ("allOf", "anyOf", "oneOf") for branch in schema.get(key, ())]
        return [*branches, *([self._target(schema)] if "$ref" in schema else ())]


def member_schemas(schemas: Sequence[Mapping[str, Any]], key: str | int) -> list[Schema]:
    """Returns the schemas of an object's member or of an array's element, given those of the object or array."""
    if isinstance(key, str):
        return [schema.get("properties", {}).get(key, schema.get("additionalProperties")) for schema in schemas]
    listed = [schema.get("prefixItems", ()) for schema in schemas]
    return [each[key] if key < len(each) else schema.get("items") for schema, each in zip(schemas, listed, strict=True)]


@cache
def _extended(draft: Any) -> Any:
    """Adds what tools' schemas use beyond Python's reading of the standard: `nullable`, and `\\p{L}` in patterns."""

    def type_or_null(validator: Any, types: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if value is not None or not schema.get("nullable"):
            yield from draft.VALIDATORS["type"](validator, types, value, schema)

    def pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
        with suppress(TimeoutError):
            if not isinstance(value, str) or regex.search(pattern, value, timeout=PATTERN_SECONDS):
                return
        yield ValidationError(f"{value!r} does not match {pattern!r}")

    return validators.extend(draft, {"type": type_or_null, "pattern": pattern})
