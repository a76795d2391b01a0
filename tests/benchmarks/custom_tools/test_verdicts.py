import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_ext.api import Difference, Reply, ToolCall
from lm_eval_ext.errors import InputError
from support.chat_logs import reply, tool, verdict

ADDRESS = {"properties": {"city": {"type": "string"}, "floor": {"type": ["integer", "null"], "default": None}}}
REFUND = tool(
    "refund",
    amount={"type": "number"},
    code={"type": "string", "pattern": r"^\p{L}"},
    currency={"type": "string", "default": "EUR"},
    address={"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/address"}}, {"type": "null"}]},
    note={"type": "string", "nullable": True},
    tags={"type": "array"},
)
REFUND["function"]["parameters"] |= {"$defs": {"address": ADDRESS}, "required": ["amount"]}
TOOLS = [REFUND, tool("ping")]
GOLD = {"amount": 1, "code": "Ab-10.50", "address": [{"city": "Berlin"}], "tags": ["a", "b"]}


@pytest.fixture
def refund(tmp_path):
    """Returns the verdict on a call that differs from `GOLD` by `changes`, in which `...` leaves an argument out."""

    def refund(changes, gold=(), **options):
        given = {name: value for name, value in (GOLD | changes).items() if value is not ...}
        return verdict(tmp_path, TOOLS, [("refund", GOLD | dict(gold))], reply(("refund", given)), **options)

    return refund


@pytest.mark.parametrize(
    ("changes", "error", "difference"),
    [
        ({"amount": -1}, "wrong_value", ("amount", "1", "-1")),
        ({"code": "ab-10.50"}, "wrong_value", ("code", '"Ab-10.50"', '"ab-10.50"')),
        ({"code": "Ab1050"}, "wrong_value", ("code", '"Ab-10.50"', '"Ab1050"')),
        ({"amount": "1"}, "wrong_type", ("amount", "1", '"1"')),
        ({"amount": True}, "wrong_type", ("amount", "1", "true")),
        ({"address": [{"city": "Bern"}]}, "wrong_value", ("address[0].city", '"Berlin"', '"Bern"')),
        ({"address": {"city": "Berlin"}}, "wrong_type", ("address", '[{"city": "Berlin"}]', '{"city": "Berlin"}')),
        ({"tags": ["b", "a"]}, "wrong_value", ("tags[0]", '"a"', '"b"')),
        ({"tags": ["a"]}, "wrong_value", ("tags", '["a", "b"]', '["a"]')),
        ({"code": ...}, "missing_argument", ("code", '"Ab-10.50"', "left out")),
        ({"speed": 2}, "extra_argument", ("speed", "left out", "2")),
        ({"note": None}, "extra_argument", ("note", "left out", "null")),
        ({"currency": "USD"}, "extra_argument", ("currency", "left out", '"USD"')),
    ],
)
def test_a_single_wrong_argument_is_caught_and_named_with_both_values(refund, changes, error, difference):
    found = refund(changes)
    where, expected, actual = difference
    assert (found.score, found.error, found.metrics["right_tool"]) == (0, error, 1)
    assert found.explanation.difference == Difference(f"refund({where})", expected, actual)
    assert found.reason.startswith(f"Line 1, refund({where}): expected {expected}, got {actual}.")


@pytest.mark.parametrize(
    ("changes", "gold"),
    [
        ({"amount": 1.0}, {}),
        ({"currency": "EUR"}, {}),
        ({}, {"currency": "EUR"}),
        ({"address": [{"floor": None, "city": "Berlin"}]}, {}),
    ],
)
def test_equal_json_values_and_defaults_match(refund, changes, gold):
    assert refund(changes, gold).score == 1


def test_a_unions_default_is_that_of_the_branch_in_use(tmp_path):
    branches = [{"properties": {"kind": {"const": k}, "days": {"default": d}}} for k, d in (("post", 5), ("air", 1))]
    tools, logged = [tool("ship", by={"oneOf": branches})], [("ship", {"by": {"kind": "air"}})]
    scores = [
        verdict(tmp_path, tools, logged, reply(("ship", {"by": {"kind": "air", "days": n}}))).score for n in (1, 5)
    ]
    assert scores == [1, 0]


@pytest.mark.parametrize(
    ("changes", "valid"),
    [({"amount": 2, "note": None}, 1), ({"amount": ...}, 0), ({"code": "7"}, 0), ({"address": [{"floor": "2"}]}, 0)],
)
def test_valid_follows_the_schema_whatever_the_log_says(refund, changes, valid):
    assert refund(changes).metrics["valid"] == valid


@pytest.mark.parametrize(
    ("rules", "changes", "score"),
    [
        ({"refund.code": "ignore"}, {"code": ...}, 1),
        ({"*.note": "ignore"}, {"note": "Sorry"}, 1),
        ({"refund.code": "ignore"}, {"code": "x", "amount": 2}, 0),
        ({"refund.address.city": "loose"}, {"address": [{"city": " berlin"}]}, 1),
        ({"refund.address": "loose"}, {"address": [{"city": "BERLIN"}]}, 1),
        ({"*": "loose"}, {"amount": "1.00", "tags": ["B", "a"], "note": None}, 1),
        ({"*": "loose"}, {"tags": ["a", "a"]}, 0),
        ({"*": "loose"}, {"amount": "-1"}, 0),
        ({"*": "loose"}, {"amount": True}, 0),
        ({"*": "loose"}, {"code": "ab1050"}, 0),
        ({"refund.code": "exact", "*": "loose"}, {"code": "ab-10.50"}, 0),
    ],
)
def test_options_ignore_an_argument_or_compare_it_loosely(refund, rules, changes, score):
    assert refund(changes, arguments=rules).score == score


@pytest.mark.parametrize("pattern", ["refund.nte", "note"])
def test_a_pattern_that_names_no_argument_is_refused(refund, pattern):
    with pytest.raises(InputError, match=r"Did you mean refund\.note"):
        refund({}, arguments={pattern: "ignore"})


ONE, TWO, PING = ("refund", {"amount": 1}), ("refund", {"amount": 2}), ("ping", {})


@pytest.mark.parametrize(
    ("logged", "made", "error", "metrics"),
    [
        ([ONE, TWO, PING], [PING, TWO, ONE], None, {"right_tool": 1, "score[refund]": 1, "score[ping]": 1}),
        ([ONE, TWO, PING], [ONE, ONE, PING], "wrong_value", {"right_tool": 1, "score[refund]": 0, "score[ping]": 0}),
        ([ONE, PING], [ONE], "missing_call", {"right_tool": 0, "score[refund]": 0, "score[ping]": 0}),
        ([ONE], [ONE, ONE], "extra_call", {"right_tool": 0, "score[refund]": 0}),
        ([ONE], [("pay", {})], "wrong_tool", {"right_tool": 0, "score[refund]": 0, "valid": 0}),
        ([], [PING], "unwanted_call", {"unwanted_call": 1, "score[no call]": 0}),
        ([ONE], [], "no_call", {"right_tool": 0, "score[refund]": 0}),
        ([], [], None, {"unwanted_call": 0, "score[no call]": 1}),
    ],
)
def test_calls_match_in_any_order_and_each_once(tmp_path, logged, made, error, metrics):
    found = verdict(tmp_path, TOOLS, logged, reply(*made))
    assert (found.score, found.error) == (error is None, error)
    assert found.metrics == ({"valid": 1} if made else {}) | metrics


@pytest.mark.parametrize("logged", [[], [PING]])
@pytest.mark.parametrize(
    ("name", "given", "error"),
    [
        ("custom_tools", Reply("<tool_call>{", malformed_call=True), "malformed_call"),
        ("custom_tools", Reply(tool_calls=[ToolCall("a", "ping", "{}")], malformed_call=True), "malformed_call"),
        *(
            ("custom_tools", Reply(tool_calls=[ToolCall("a", "ping", text)]), "malformed_call")
            for text in ("{", "[]", '{"a": NaN}', '{"a": 1e999}', '{"a":' * 5000)
        ),
        ("custom_tools", Reply(too_long=True), "too_long"),
        ("custom_tools", Reply(refusal="filtered"), "refused"),
        ("custom_tools", Reply(thinking="Hm", cut_off=True), "cut_off"),
        ("custom_tools_structured", Reply('[{"name": "pi', cut_off=True), "cut_off"),
        ("custom_tools_structured", Reply(""), "malformed_call"),
    ],
)
def test_a_malformed_or_missing_reply_is_neither_a_call_nor_an_abstention(tmp_path, logged, name, given, error):
    found = verdict(tmp_path, TOOLS, logged, given, name)
    assert (found.score, found.error, found.parsed) == (0, error, False)
    assert found.metrics.get("unwanted_call") != 0


SCALARS = st.sampled_from([None, True, False, 0, 1, 1.0, -1, "", "1", "a", "A"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner), max_leaves=4
)


@settings(max_examples=150)
@given(VALUES, VALUES)
def test_values_match_exactly_when_json_schema_calls_them_equal(tmp_path_factory, logged, made):
    from jsonschema import Draft202012Validator

    def score(value):
        calls = [("ping", {"x": logged})]
        return verdict(tmp_path_factory.getbasetemp(), TOOLS[1:], calls, reply(("ping", {"x": value}))).score

    assert (score(logged), score(made)) == (1, Draft202012Validator({"const": logged}).is_valid(made))
