import datetime
import json
from collections import deque
from inspect import signature

import pytest

from lm_eval_ext.api import Reply, RunContext, ToolCall
from lm_eval_ext.benchmarks.bfcl.data.items import answer_calls
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox
from lm_eval_ext.tool_calls.calls import Call
from support.bfcl import MULTI_TURN, bfcl_task, converse, item_of, score_live


def perfect_replies(task, item):
    """The answer's calls with every argument named, two to a step, and then a word to end each turn."""
    owners = Toolbox(task.simulators(item)).owners
    for turn in item.expected:
        calls = []
        for call in answer_calls(turn):
            names = signature(getattr(owners[call.name], call.name)).parameters
            calls.append(Call(call.name, dict(zip(names, call.positional, strict=False)) | call.arguments))
        yield from (str(calls[start : start + 2]) for start in range(0, len(calls), 2))
        yield "Done."


def play(task, item, replies, context=None):
    prompts, replies = [], deque(replies)
    (answer,) = converse(task, [item], lambda prompt: prompts.append(prompt) or replies.popleft(), context)
    return score_live(task, [item], [answer], context).verdicts[0], answer, prompts


@pytest.mark.parametrize("name", MULTI_TURN)
def test_every_answer_passes_through_the_live_loop_twice(name):
    task = bfcl_task(name)
    assert len(task.items) == 200
    for item in [*task.items, *task.items]:
        replies = list(perfect_replies(task, item))
        verdict, _, prompts = play(task, item, replies)
        assert (verdict.error, len(prompts)) == (None, len(replies)), item.id


@pytest.fixture
def tickets():
    task = bfcl_task("multi_turn_base", "sample")
    return task, item_of(task, "multi_turn_base_0")


SHOW, CLOSE = "[get_ticket(ticket_id=4)]", "[close_ticket(ticket_id=4)]"


def test_a_local_model_gets_each_result_as_a_tool_message(tickets):
    _, answer, prompts = play(*tickets, [SHOW, "There.", CLOSE, "Closed."])
    message = prompts[1].content[-1]
    assert (message["role"], message["name"]) == ("tool", "get_ticket(ticket_id=4)")
    assert json.loads(message["content"])["title"] == "Gate sticks"
    assert answer == {"result": [[SHOW, "There."], [CLOSE, "Closed."]]}


def test_an_api_in_prompt_mode_gets_results_from_the_user(tickets):
    _, _, prompts = play(*tickets, [SHOW, "There.", CLOSE, "Closed."], RunContext(chat_api=True))
    assert prompts[1].content[-1]["role"] == "user"
    assert prompts[1].content[-1]["content"].startswith("[{'role': 'tool', 'name': 'get_ticket(ticket_id=4)', ")


def test_a_withheld_function_joins_an_apis_tools():
    task = bfcl_task("multi_turn_miss_func_fc", "sample")
    call = Reply(tool_calls=[ToolCall("id7", "close_ticket", '{"ticket_id": 4}')])
    item = item_of(task, "multi_turn_miss_func_0")
    verdict, _, prompts = play(task, item, ["I cannot.", call, "Closed."], RunContext(chat_api=True))
    offered = [any(tool["function"]["name"] == "close_ticket" for tool in prompt.tools) for prompt in prompts]
    assert (verdict.score, offered) == (1, [False, True, True])
    assert prompts[2].content[-2]["tool_calls"][0]["id"] == prompts[2].content[-1]["tool_call_id"] == "id7"


def test_a_withheld_function_is_described_in_prompt_mode():
    task = bfcl_task("multi_turn_miss_func", "sample")
    _, _, prompts = play(task, item_of(task, "multi_turn_miss_func_0"), ["I cannot.", CLOSE, "Closed."])
    assert "close_ticket" not in prompts[0].content[0]["content"]
    assert prompts[1].content[-1]["content"].startswith("[{'name': 'close_ticket'")


@pytest.mark.parametrize(
    ("replies", "error", "turn"),
    [
        (["No.", CLOSE, "Closed."], "multi_turn:empty_turn_model_response", 0),
        (["[get_ticket(ticket_id=5)]", "Hm.", CLOSE, "Closed."], "multi_turn:execution_response_mismatch", 0),
        ([SHOW, "There.", SHOW, "Closed."], "multi_turn:instance_state_mismatch", 1),
        ([SHOW] * 21, "multi_turn:force_terminated", 0),
        ([SHOW, "There.", CLOSE, Reply(too_long=True)], "no_reply:too_long", 1),
    ],
)
def test_a_failure_names_its_kind_and_first_turn(tickets, replies, error, turn):
    verdict, _, prompts = play(*tickets, replies)
    assert (verdict.score, verdict.error, verdict.failed_turn, len(prompts)) == (0, error, turn, len(replies))


def test_a_broken_call_counts_as_unparsed_and_prose_does_not(tickets):
    assert play(*tickets, [SHOW, "There.", CLOSE, "Closed."])[0].parsed
    assert not play(*tickets, ["[get_ticket(ticket_id=]", CLOSE, "Closed."])[0].parsed


@pytest.mark.parametrize(("day", "adult"), [({}, False), ({"date": datetime.date(2026, 6, 1)}, True)])
def test_the_travel_simulator_goes_by_the_runs_date(day, adult):
    task, context = bfcl_task("multi_turn_base"), RunContext(**day)
    item = next(item for item in task.items if "TravelAPI" in item.states)
    travel = task.simulators(item)["TravelAPI"]
    person = f"first_name={travel.user_first_name!r}, last_name={travel.user_last_name!r}, "
    person += "date_of_birth='2008-06-01', passport_number='US1'"
    call = f"[verify_traveler_information({person})]"
    verdict, _, prompts = play(task, item, [call, *["Done."] * 9], context)
    seen = prompts[1].content[-1]["content"]
    assert (json.loads(seen)["verification_status"], "date" in task.settings(context)) == (adult, adult)
    assert verdict.explanation.turns[0].steps[0].results == [seen]
