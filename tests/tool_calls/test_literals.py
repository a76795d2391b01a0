import pytest

from lm_eval_ext.tool_calls.call_format import parameter_schemas
from lm_eval_ext.tool_calls.literals import by_schema


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"enum": ["1", "2"]}, "1"),
        ({"const": "1"}, "1"),
        ({"enum": [1, 2]}, 1),
        ({"allOf": [{"$ref": "#/$defs/Size"}]}, "1"),
        ({"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}]}, "1"),
        ({"$ref": "#/$defs/Loop"}, 1),
    ],
)
def test_a_bare_value_gets_the_type_that_its_schema_implies(schema, expected):
    definitions = {"Size": {"type": "string"}, "Loop": {"$ref": "#/$defs/Loop"}}
    tool = {"name": "f", "parameters": {"properties": {"size": schema}, "$defs": definitions}}
    assert by_schema("1", parameter_schemas([tool])["f"]["size"]) == expected
