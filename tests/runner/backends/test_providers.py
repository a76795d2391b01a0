"""Anthropic's Messages API, through lm-eval's own class and through the real litellm, and Gemini through litellm."""

import json
from dataclasses import replace
from unittest.mock import ANY

import PIL.Image
import pytest
from lm_eval.models.anthropic_llms import AnthropicChat
from lm_eval.models.litellm_llms import LiteLLMChatCompletion

from lm_eval_ext.api import Image, ToolCall
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.usage import Usage
from support.api_requests import TOOLS, after_call, chat, completion, plain
from support.loopback import failed, said

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")

CLAUDE = "claude-sonnet-4-5"
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
USE = {"type": "tool_use", "id": "c1", "name": "f", "input": {"x": 1}}


def message(reason="end_turn", *blocks):
    content = list(blocks) or [{"type": "text", "text": "One.\nTwo."}]
    usage = {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 4}
    return {
        "type": "message",
        "role": "assistant",
        "model": CLAUDE,
        "content": content,
        "stop_reason": reason,
        "usage": usage,
    }, 200


def anthropic(answer=lambda sent: message()):
    """Refuses the requests that the Messages API is known to refuse."""

    def checked(sent):
        if not all(isinstance(stop, str) and stop.strip() for stop in sent.get("stop_sequences", ())):
            return failed(400, "stop_sequences: each stop sequence must contain non-whitespace")
        blocks = [block for turn in sent["messages"] for block in turn["content"]]
        valid = (
            sent.keys() <= {"model", "messages", "system", "tools", "max_tokens", "temperature", "stop_sequences"}
            and sent.headers["x-api-key"] == "sk-ant-SECRET"
            and all(turn["role"] in ("user", "assistant") for turn in sent["messages"])
            and all(block["text"].strip() for block in blocks if block["type"] == "text")
            and all({"name", "input_schema"} <= tool.keys() for tool in sent.get("tools", ()))
        )
        return answer(sent) if valid else failed(400, "Invalid request.")

    return checked


@pytest.fixture(params=["anthropic-chat", "litellm"])
def claude(request, served):
    if request.param == "litellm":
        return lambda answer: served(answer, LiteLLMChatCompletion, model=f"anthropic/{CLAUDE}")
    return lambda answer: served(answer, AnthropicChat, model=CLAUDE)


def test_a_dialogue_with_tools_and_signed_thinking(claude):
    backend, received = claude(anthropic(lambda _: message("tool_use", THOUGHT, USE)))
    reply = completion(backend, chat(tools=TOOLS))
    assert (reply.tool_calls, reply.thinking) == ((ToolCall("c1", "f", '{"x": 1}'),), "Hm.")
    assert reply.usage == Usage(10, 7, 4, reply.usage.thinking_tokens, 1, ANY)
    assert not completion(backend, after_call(reply)).refusal
    _, call, result = received[1]["messages"]
    assert call["content"] == [THOUGHT, USE]
    assert result == {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "2"}]}


def test_an_image_goes_as_an_image_block(claude):
    backend, received = claude(anthropic())
    request = plain([{"role": "system", "content": "Rules."}, *chat().context])
    completion(backend, replace(request, images=[Image("red", lambda: PIL.Image.new("RGB", (4, 4), "red"))]))
    image, text = received[0]["messages"][0]["content"]
    assert (image["type"], image["source"]["media_type"], text["text"]) == ("image", "image/png", "Hello.")
    assert received[0]["system"] == [{"type": "text", "text": "Rules."}]


@pytest.mark.parametrize(("until", "text"), [([], "One.\nTwo."), (["\n"], "One.")])
def test_stop_strings_that_anthropic_cannot_take_are_applied_here(claude, until, text):
    assert completion(claude(anthropic())[0], chat(until=until)).text == text


def test_an_empty_reply_in_the_history_is_no_error(claude):
    history = [*chat().context, {"role": "assistant", "content": ""}, *chat().context]
    assert completion(claude(anthropic())[0], plain(history)).text == "One.\nTwo."


def test_a_refusal_is_one(claude):
    assert completion(claude(anthropic(lambda _: message("refusal")))[0], chat()).refusal


def test_rate_limits_and_overload_are_waited_out(claude, waits):
    faults = [failed(529, "Overloaded")] * 4 + [failed(429, "Slow down.", {"Retry-After": "70"})]
    backend, received = claude(lambda _: faults.pop() if faults else message())
    assert completion(backend, chat()).text == "One.\nTwo."
    assert (waits[0], len(received)) == (70, 6)


def test_a_long_prompt_fails_alone_and_a_bad_key_stops_the_run_unseen(claude, caplog):
    assert completion(claude(lambda _: failed(400, "prompt is too long: 9 > 8"))[0], chat()).too_long
    with pytest.raises(InputError, match=r"Bad key \*\*\*") as error:
        completion(claude(lambda _: failed(401, "Bad key sk-ant-SECRET"))[0], chat())
    assert "SECRET" not in str(error.value) + caplog.text


def test_plain_text_goes_to_anthropic_as_lm_eval_writes_it(served):
    backend, received = served(anthropic(), AnthropicChat, model=CLAUDE)
    completion(backend, chat())
    turn = {"role": "user", "content": [{"type": "text", "text": "Hello."}]}
    assert received == [{"messages": [turn], "model": CLAUDE, "max_tokens": 8, "temperature": 0, "stop_sequences": []}]


def test_what_litellm_drops_is_recorded(served):
    backend, received = served(lambda _: said("One.\nTwo."), LiteLLMChatCompletion, model="openai/gpt-5")
    assert completion(backend, chat(until=["\n"])).text == "One."
    assert not {"temperature", "stop"} & received[0].keys()
    assert (backend.describe()["sent"], backend.describe()["dropped"]) == ({}, ["stop", "temperature"])


@pytest.fixture
def gemini(served, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "gemini-SECRET")
    return lambda candidate: served(
        lambda _: ({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1}}, 200),
        LiteLLMChatCompletion,
        model="gemini/gemini-2.5-flash",
    )


def test_geminis_thought_signature_goes_back(gemini):
    part = {"functionCall": {"name": "f", "args": {"x": 1}}, "thoughtSignature": "c2lnbmVk"}
    backend, received = gemini({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"})
    completion(backend, after_call(completion(backend, chat(tools=TOOLS))))
    assert "c2lnbmVk" in json.dumps(received[1]["contents"][1])
    assert "sk-openai" not in str(received[0].headers)


def test_geminis_malformed_call_is_marked(gemini):
    assert completion(gemini({"finishReason": "MALFORMED_FUNCTION_CALL"})[0], chat(tools=TOOLS)).malformed_call
