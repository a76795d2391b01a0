import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_ext.benchmarks.custom_tools.chat_logs import MAX_MESSAGES, NO_RESULT, read_chat_logs
from lm_eval_ext.errors import InputError
from lm_eval_ext.tool_calls.calls import Call
from support.chat_logs import calling, tool, user, write_logs
from support.loopback import serving

TOOLS = [tool("add", n={"type": ["integer", "null"]})]
FUNCTION = TOOLS[0]["function"]
SYSTEM, CALL, DONE = {"role": "system", "content": "Count."}, calling(("add", {"n": 1})), calling()
RESULT = {"role": "tool", "tool_call_id": "c0", "content": '{"sum": 1}'}
CLEAN = {"messages": [SYSTEM, user(), CALL, RESULT, DONE], "tools": TOOLS}


@pytest.fixture
def read(tmp_path):
    return lambda *logs: read_chat_logs(write_logs(tmp_path, *logs))[0]


def replaced(index, *messages):
    return CLEAN | {"messages": [*CLEAN["messages"][:index], *messages, *CLEAN["messages"][index + 1 :]]}


def with_call(**function):
    return replaced(2, {"role": "assistant", "tool_calls": [{"id": "c0", "function": {"name": "add", **function}}]})


def with_parameters(parameters):
    return CLEAN | {"tools": [{"name": "add", "parameters": parameters}]}


def test_each_assistant_turn_is_a_question_on_the_messages_before_it(read):
    (log,) = read(CLEAN)
    assert [(turn.position, turn.calls) for turn in log.turns] == [(2, (Call("add", {"n": 1}),)), (4, ())]
    assert log.messages[3] == RESULT | {"name": "add"}


@pytest.mark.parametrize(
    "log",
    [
        CLEAN | {"parallel_tool_calls": False, "functions": None, "tools": json.dumps(TOOLS)},
        {"Messages": json.dumps(CLEAN["messages"]), "Functions": [FUNCTION]},
        CLEAN | {"tools": [{"type": "function", **FUNCTION}]},
        replaced(0, {"role": "developer", "content": [{"type": "text", "text": "Count."}]}),
        replaced(2, {"Role": "Assistant", "toolCalls": CALL["tool_calls"], "weight": 1, "reasoning_content": "Hm."}),
        replaced(3, {"role": "function", "name": "add", "content": {"sum": 1}}),
        replaced(4, DONE | {"tool_calls": [], "function_call": None, "tool_call_id": None}),
        replaced(0) | {"system": "Count."},
        replaced(3, RESULT | {"role": "ipython"}),
        replaced(
            2, CALL | {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "reasoning", "text": "Hm."}]}
        ),
        replaced(2, CALL, {"role": "assistant", "content": None}),
        with_call(arguments={"n": 1}),
        with_call(arguments=json.dumps('{"n": 1}')),
    ],
)
def test_a_log_as_other_programs_write_it_reads_as_the_clean_one(read, log):
    assert read(log)[0].id == read(CLEAN)[0].id


def test_every_call_gets_its_own_id_and_a_result(read):
    both = calling(("add", {"n": 1}), ("add", {"n": 2}))
    older = {"role": "assistant", "function_call": {"name": "add", "arguments": ""}}
    second = {"role": "tool", "tool_call_id": "c1", "content": "two"}
    (log,) = read({"messages": [user(), both, second, CALL, RESULT, older, user(), DONE], "tools": TOOLS})
    calls = {call["id"]: call["function"]["arguments"] for m in log.messages for call in m.get("tool_calls", ())}
    results = [(calls.pop(m["tool_call_id"]), m["content"]) for m in log.messages if m["role"] == "tool"]
    assert results == [({"n": 2}, "two"), ({"n": 1}, NO_RESULT), ({"n": 1}, '{"sum": 1}'), ({}, NO_RESULT)]


def test_calls_and_words_in_messages_of_their_own_are_one_turn_if_the_results_follow_them_all(read):
    both, second = calling(("add", {"n": 1}), ("add", {"n": 2})), RESULT | {"tool_call_id": "c1"}
    split = [both | {"tool_calls": [call]} for call in both["tool_calls"]]
    whole, apart, unanswered = (
        read({"messages": [user(), *messages], "tools": TOOLS})[0]
        for messages in (
            [both | DONE, second, RESULT],
            [*split, DONE, second, RESULT],
            [CALL, CALL, RESULT, CALL, DONE],
        )
    )
    assert apart.id == whole.id
    assert [len(turn.calls) for turn in unanswered.turns] == [1, 1, 1, 0]


def test_a_greeting_a_turn_of_weight_0_and_the_words_before_a_call_are_not_asked(read):
    messages = [SYSTEM, DONE, user(), DONE | {"weight": 0}, user(), DONE, CALL]
    (log,) = read({"messages": messages, "tools": TOOLS})
    assert [(turn.position, len(turn.calls)) for turn in log.turns] == [(5, 1)]
    assert log.messages[5]["content"] == "No."


def test_a_conversation_that_tests_nothing_is_listed_and_a_repeated_one_is_kept(tmp_path):
    path = write_logs(tmp_path, CLEAN, {"messages": [user(), DONE]}, CLEAN | {"messages": [user()]}, CLEAN)
    logs, skipped = read_chat_logs(path)
    assert len({log.id for log in logs}) == 2
    assert [text.removeprefix(str(path)) for text in skipped] == [
        ", line 2: the conversation offers no tools.",
        ", line 3: the conversation has no assistant turn to ask.",
    ]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"conversations": []}, "'messages' is missing"),
        (CLEAN | {"tools": []}, "calls 'add', which 'tools' does not offer"),
        (CLEAN | {"tools": [*TOOLS, tool("add")]}, "two different tools"),
        (CLEAN | {"tools": [{"type": "web_search"}]}, "needs a 'function' with a 'name'"),
        (CLEAN | {"messages": [user()] * (MAX_MESSAGES + 1)}, "more than the limit"),
        (replaced(1, {"role": "human", "content": "Hi"}), 'message 2: its role is "human"'),
        (replaced(1, user([{"type": "image_url", "image_url": {}}])), 'of the type "image_url"'),
        (replaced(1, user("\ud800")), "half of a character"),
        (replaced(2, {"role": "assistant", "content": [{"type": "tool_use"}]}), 'of the type "tool_use"'),
        (replaced(2, DONE | {"tool_call": CALL["tool_calls"][0]}), "must stand in 'tool_calls'"),
        (replaced(2, DONE | {"content": '<tool_call>{"name": "add"}</tool_call>'}), "must stand in 'tool_calls'"),
        (replaced(4, DONE | {"content": '{"name": "add", "arguments": {}}'}), "must stand in 'tool_calls'"),
        (replaced(4, DONE | {"content": '```json\n[{"name": "add", "parameters": {}}]```'}), "must stand in"),
        (replaced(4, DONE | {"content": "<|python_tag|>add.call(n=1)"}), "must stand in 'tool_calls'"),
        (replaced(2, calling(*[("add", {})] * 129)), "limit of 128 calls"),
        (replaced(3, RESULT | {"tool_call_id": "other"}), "message 4: it is the result of no call"),
        (with_call(arguments="{'n': 1}"), "message 3: the arguments of 'add' are no JSON object"),
        (with_call(arguments='{"n":' * 70 + "1" + "}" * 70), "nested more than 64"),
        (with_call(args={"n": 1}), "has no 'arguments'"),
        (with_parameters({"n": {"type": "int"}}), "must stand under 'properties'"),
        (with_parameters({"type": "dict"}), r"no valid JSON Schema: at \$.type"),
        (with_parameters({"properties": {"n": {"pattern": "("}}}), "is not valid"),
        (with_parameters({"properties": {"n": {"$ref": "#/$defs/absent"}}}), "leads to nothing"),
        (with_parameters({"anyOf": [{"$ref": "#"}]}), "leads back to itself"),
    ],
)
def test_bad_input_is_refused_with_its_line(read, log, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(CLEAN, log)


def test_a_remote_reference_is_never_fetched(read):
    requests = []
    with serving(lambda request: (requests.append(request.path), request.send(b"{}"))) as url:
        with pytest.raises(InputError, match="leads to nothing"):
            read(with_parameters({"properties": {"n": {"$ref": url}}}))
        (log,) = read(with_parameters({"type": "object", "not": {"$ref": url}}))
        assert "cannot be applied" in log.tools["add"].violation({})
    assert requests == []


def places(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((*path, key), *places(value[key], (*path, key)))]


@settings(max_examples=300)
@given(st.sampled_from(places(CLEAN)), st.sampled_from([None, True, 0, 1.5, "", "x", [], [1], [[]], {}, {"a": {}}]))
def test_any_one_damaged_value_gives_turns_or_a_clear_error(tmp_path_factory, place, value):
    holder = log = json.loads(json.dumps(CLEAN))
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    with suppress(InputError):
        assert len(read_chat_logs(write_logs(tmp_path_factory.getbasetemp(), log))[0][0].turns) == 2
