import json

import pytest
from llguidance import LLMatcher, LLTokenizer

from lm_eval_ext.errors import InputError
from lm_eval_ext.tool_calls.grammar import tools_grammar

BYTES = LLTokenizer("byte")
TREE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}}


def tool(name, parameters=None):
    return {"type": "function", "function": {"name": name} | ({"parameters": parameters} if parameters else {})}


def accepts(tools, *calls):
    matcher = LLMatcher(BYTES, tools_grammar(tools), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    text = json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls], ensure_ascii=False)
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


@pytest.mark.parametrize(
    ("schema", "allowed", "refused"),
    [
        ({"type": ["string", "null"]}, ["Käärijä", None], [7]),
        ({"type": "string", "nullable": True}, ["", None], [False]),
        ({"type": "number"}, [1, -1.5, 1e-7], ["1"]),
        ({"type": "integer"}, [0], [0.5]),
        ({"enum": ["a", 2, None, [1]]}, ["a", 2, None, [1]], ["b"]),
        ({"const": False}, [False], [True]),
        ({"anyOf": [{"type": "boolean"}, {"type": "array", "items": {"type": "integer"}}]}, [True, [1, 2]], [["1"]]),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, [{}, {"a": 1}], [{"a": "1"}]),
        ({"properties": {"a": {}, "b": True}, "required": ["a"]}, [{"b": [], "a": {"c": 1}}], [{"b": 1}, {"c": 1}]),
        ({"allOf": [{"$ref": "#/$defs/tree"}]}, [{"children": [{"children": [{}]}]}], [{"children": [1]}]),
        ({}, [None, {"a": [1]}], []),
    ],
)
def test_a_value_must_fit_its_schema(schema, allowed, refused):
    tools = [tool("get-it", {"properties": {"from": schema}, "required": ["from"], "$defs": {"tree": TREE}})]
    assert [value for value in allowed + refused if accepts(tools, ("get-it", {"from": value}))] == allowed
    assert not accepts(tools, ("get-it", {}))


def test_a_reply_makes_any_number_of_the_offered_calls():
    tools = [tool("now"), tool("ping", {"type": "object", "properties": {}})]
    assert accepts([])
    assert accepts(tools)
    assert accepts(tools, ("ping", {}), ("now", {}), ("ping", {}))
    assert not accepts(tools, ("now", {"zone": "UTC"}))
    assert not accepts(tools, ("other", {}))


def test_each_tool_has_its_own_references():
    tools = [
        tool(kind, {"properties": {"x": {"$ref": "#/$defs/x"}}, "$defs": {"x": {"type": kind}}})
        for kind in ("string", "integer")
    ]
    assert accepts(tools, ("string", {"x": "1"}), ("integer", {"x": 1}))
    assert not accepts(tools, ("integer", {"x": "1"}))


@pytest.mark.parametrize("pointer", ["#/$defs/lost", "other.json#/x"])
def test_a_reference_to_nothing_is_refused(pointer):
    with pytest.raises(InputError, match="points to nothing"):
        tools_grammar([tool("f", {"properties": {"x": {"$ref": pointer}}})])
