import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.tool_calls.calls import MAX_REPLY_CHARACTERS, Call, DecodeError, UnsafeCall, WrongShape
from lm_eval_ext.tool_calls.decoding import decode_within_limits, with_bracket_repair
from lm_eval_ext.tool_calls.json_formats import decode_hermes, decode_llama31, decode_xlam
from lm_eval_ext.tool_calls.python_syntax import decode_literal_calls

HERMES = f"<tool_call>\n{json.dumps({'name': 'a.b', 'arguments': {'x': [1]}})}\n</tool_call>"


@pytest.mark.parametrize(
    ("decoder", "reply"),
    [
        (decode_hermes, f"I will call it. {HERMES}"),
        (decode_xlam, '[{"name": "a.b", "arguments": {"x": [1]}}]'),
        (decode_llama31, '<|python_tag|>{"name": "a.b", "parameters": {"x": [1]}}'),
        (decode_literal_calls, "[a.b(x=[1])]"),
        (with_bracket_repair(decode_literal_calls), "```\na.b(x=[1])\n```"),
    ],
)
def test_each_format_gives_the_same_call(decoder, reply):
    assert decode_within_limits(decoder, reply) == [Call("a.b", {"x": [1]})]


def test_python_arguments_get_the_values_that_python_would_give():
    assert decode_literal_calls("[f(+1, x=2**3, y='a' * 2)]") == [Call("f", {"x": 8, "y": "aa"}, (1,))]


@pytest.mark.parametrize(
    ("decoder", "reply", "error"),
    [
        (decode_xlam, '[{"name": "f"}]', DecodeError),
        (decode_xlam, '[{"name": "f", "arguments": 1}]', WrongShape),
        (decode_literal_calls, "[f(x=len('abc'))]", UnsafeCall),
        (decode_literal_calls, "[f(x=9**9**9)]", UnsafeCall),
        (decode_literal_calls, f"[f(x={'[' * 100}{']' * 100})]", UnsafeCall),
        (decode_literal_calls, "[" * (MAX_REPLY_CHARACTERS + 1), UnsafeCall),
        (decode_literal_calls, "No. " * MAX_REPLY_CHARACTERS, DecodeError),
    ],
    ids=["no arguments", "not an object", "code", "power", "nesting", "long call", "long prose"],
)
def test_the_error_says_how_a_reply_failed(decoder, reply, error):
    with pytest.raises(DecodeError) as raised:
        decode_within_limits(decoder, reply)
    assert raised.type is error


@given(st.lists(st.sampled_from([*"[](){},;:='\"*f1", '"name"', '"arguments"', HERMES]), max_size=12).map("".join))
def test_any_text_gives_calls_or_a_decode_error(text):
    for decoder in (decode_hermes, decode_xlam, decode_llama31, decode_literal_calls):
        with suppress(DecodeError):
            assert all(isinstance(call.arguments, dict) for call in decode_within_limits(decoder, text))
