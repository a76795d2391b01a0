import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.api import ToolCall
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.backends.api_errors import ApiError
from lm_eval_ext.runner.backends.api_responses import read_response
from support.api_requests import CALL, TOOLS, chat, completion
from support.loopback import failed, said


def read(*arguments, **message):
    return read_response(said(*arguments, **message)[0])


def from_anthropic(reason, *blocks, **fields):
    return read_response({"type": "message", "stop_reason": reason, "content": list(blocks), **fields})


@pytest.mark.parametrize(
    "choice",
    [
        {"finish_reason": "tool_calls", "message": {"content": None, "tool_calls": []}},
        {"finish_reason": "function_call", "message": {"content": "One moment."}},
        {"finish_reason": "stop", "message": {"tool_calls": [{"id": "c1", "function": {"arguments": "{}"}}]}},
        {"finish_reason": "stop", "message": {"content": [{"type": "tool_use", "name": "f", "input": {}}]}},
        {"finish_reason": "MALFORMED_FUNCTION_CALL", "message": {"content": ""}},
        {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"},
        {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL", "message": {"content": ""}},
        {"finish_reason": "stop", "provider_specific_fields": {"native_finish_reason": "UNEXPECTED_TOOL_CALL"}},
    ],
)
def test_a_dropped_call_is_marked(choice):
    reply = read_response({"choices": [choice]})
    assert (reply.malformed_call, reply.tool_calls, reply.refusal) == (True, (), "")


def test_a_call_that_the_server_reports_as_an_error_is_marked(served):
    assert completion(served(lambda _: failed(400, "tool_use_failed"))[0], chat()).malformed_call


@pytest.mark.parametrize(("tokens", "thinking", "lost"), [(40, 0, True), (2, 0, False), (40, 38, False)])
def test_an_answer_that_was_counted_and_not_returned_is_a_dropped_call(served, tokens, thinking, lost):
    backend, _ = served(lambda _: said("", usage={"completion_tokens": tokens, "reasoning_tokens": thinking}))
    assert completion(backend, chat(tools=TOOLS)).malformed_call is lost
    assert not completion(backend, chat()).malformed_call


def test_calls_are_read_in_every_shape():
    expected = (ToolCall("c1", "f", '{"x": 1}'),)
    assert read(None, "tool_calls", tool_calls=[CALL]).tool_calls == expected
    used = from_anthropic("tool_use", {"type": "tool_use", "id": "c1", "name": "f", "input": {"x": 1}})
    assert (used.tool_calls, used.malformed_call) == (expected, False)
    legacy = read(None, "function_call", function_call={"name": "f", "arguments": ""})
    assert (legacy.tool_calls, legacy.malformed_call) == ((ToolCall("call_0", "f", "{}"),), False)
    assert from_anthropic("tool_use").malformed_call


def test_a_filtered_reply_is_a_refusal_and_no_cut_off():
    replies = [
        read(None, "content_filter"),
        read("Half of", "content_filter"),
        read(None, refusal="I cannot."),
        read([{"type": "refusal", "refusal": "I cannot."}]),
        read_response({"choices": [{"finish_reason": "content_filter"}]}),
        read_response({"choices": [{"finish_reason": "content_filter", "text": ""}]}),
        from_anthropic("refusal"),
    ]
    assert {(bool(reply.refusal), reply.cut_off) for reply in replies} == {(True, False)}


@pytest.mark.parametrize("thinking", ["Hm.", [{"type": "text", "text": "Hm."}]])
def test_content_in_parts_is_joined(thinking):
    reply = read([{"type": "thinking", "thinking": thinking}, {"type": "text", "text": "1"}, {"text": "2"}])
    assert (reply.text, reply.thinking) == ("12", "Hm.")


def test_usage_is_the_apis_own():
    details = {"prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 5}}
    expected = Usage(10, 4, 7, 5)
    assert read("", usage={"prompt_tokens": 10, "completion_tokens": 7, **details}).usage == expected
    assert (
        read("", usage={"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 17, **details}).usage == expected
    )
    counts = {"input_tokens": 1, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 5, "output_tokens": 7}
    assert from_anthropic("end_turn", usage=counts).usage == Usage(10, 4, 7)
    assert read("", usage={"prompt_tokens": None, "prompt_tokens_details": None}).usage == Usage()


@pytest.mark.parametrize(
    "body", [None, {}, {"choices": []}, {"choices": [{"message": {}}]}, said("Ha", "error")[0], said("", None)[0]]
)
def test_an_answer_without_a_reply_is_an_error(body):
    with pytest.raises(ApiError, match="holds no reply"):
        read_response(body)


KEYS = st.sampled_from(["content", "tool_calls", "function", "name", "arguments", "type", "text", "refusal", "id"])
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "text", "thinking"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, JSON))
def test_any_message_gives_text_or_an_api_error(message):
    try:
        reply = read_response({"choices": [{"message": message}]})
    except ApiError:
        return
    assert isinstance(reply.text, str)
    assert all(isinstance(call.name, str) and isinstance(call.arguments, str) for call in reply.tool_calls)
