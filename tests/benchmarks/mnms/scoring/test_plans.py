"""Plan scores where the golden vectors do not reach."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.benchmarks.mnms.parsing import parse
from lm_eval_ext.benchmarks.mnms.plans import as_program
from lm_eval_ext.benchmarks.mnms.scoring.metrics import flow_metrics, official_metrics, read, tool_counts
from lm_eval_ext.benchmarks.mnms.verifier import verify
from lm_eval_ext.benchmarks.mnms.wording import own_wording
from lm_eval_ext.metrics.plans.data_flow import calls, edges
from support.mnms import json_values, nodes, plans, program

WORDING = own_wording()
GOLD = nodes(("get year fact", {"year": "2016"}), ("text generation", {"text": "A poem on <node-0>.text"}))


@pytest.mark.parametrize(
    "lines",
    [
        ["output0 = get_year_fact(year=2016)", "output1 = text_generation(text=f\"a poem on {output0['text']}\")"],
        ["fact = get_year_fact(2016)['text']", "return text_generation(\n text='A poem on ' + fact)"],
        ["year: int = 2016", "return text_generation(text='A poem ' + 'on ' + str(get_year_fact(year)['text']))"],
    ],
)
def test_right_code_has_the_golds_values_and_flow_however_it_is_written(lines):
    pair = read(GOLD), read(program(*lines), code=True)
    assert official_metrics([pair])["argvalue_f1"] == 0
    assert flow_metrics([pair]) == {"flow_edge_f1": 1, "flow_argvalue_f1": 1}


def test_steps_that_are_not_wired_have_no_flow():
    pair = read(GOLD), read([GOLD[0], GOLD[1] | {"args": {"text": "A poem on 2016"}}])
    assert official_metrics([pair])["edge_f1"] == 1
    assert flow_metrics([pair]) == {"flow_edge_f1": 0, "flow_argvalue_f1": 0.5}


def test_data_flows_through_any_expression():
    code = program(
        "for one in get_weather(1, 2)['objects']:", "    pass", "a, b = get_location('x').values()", "count([a])"
    )
    assert edges(calls(code, code=True)) == {("get_location", "count")}


@given(plans)
def test_json_and_code_are_read_alike(plan):
    assert calls(plan) == calls(as_program(plan), code=True) != set()


@given(plans)
def test_a_gold_plan_matches_itself(plan):
    for predicted in read(plan), read(as_program(plan), code=True):
        assert tool_counts(read(plan), predicted) == {node["name"].replace(" ", "_"): (1, 0, 0) for node in plan}


def test_a_gold_step_with_a_line_break_still_counts():
    gold, predicted = (read(nodes(("text summarization", {"text": text}))) for text in ("a\nb", "a b"))
    assert official_metrics([(gold, predicted)])["tool_macro_f1"] == 0
    assert tool_counts(gold, predicted) == {"text_summarization": (1, 0, 0)}


def test_a_plan_cannot_make_its_reading_large():
    assert not read(nodes(("count", {"objects": "{:>9999999999} <node-0>.text"}))).labels.valid
    assert calls(program("a = 'xx'", *["a = a + a"] * 60, "count(a)"), code=True) == set()
    assert not parse(WORDING, "json", '{"a":' * 60 + "1" + "}" * 60)[0].ok
    assert not parse(WORDING, "code", f"```python\nx = {'-' * 90_000}1```")[0].ok


@given(json_values | st.lists(st.fixed_dictionaries({"id": json_values, "name": json_values, "args": json_values})))
def test_json_of_any_shape_scores_0_and_gets_feedback(value):
    for code in (False, True):
        assert not any(hits for hits, _, _ in tool_counts(read(GOLD), read(value, code)).values())
    assert not verify(WORDING, "step", value).ok


@given(
    st.lists(
        st.sampled_from(["```", "python\n", "{", "}", '"nodes"', ":", "[]", "\\", "RESULT #:", "\0", "\ud800", "1"])
    )
)
def test_any_reply_gives_a_plan_or_a_message(pieces):
    for plan_format in ("json", "code", "step"):
        result, plan = parse(WORDING, plan_format, "".join(pieces))
        assert result.message
        assert result.ok or plan is None
