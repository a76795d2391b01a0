import json
import logging

import pytest
from lm_eval.models.openai_completions import LocalChatCompletion, LocalCompletionsAPI

from lm_eval_ext.api import Prompt, ToolCall
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.client import ModelClient
from support.loopback import serving

CHAT = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "Hello."}]
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {}}}]


def ask(lm, *arguments, **fields):
    return ModelClient(lm).respond([Prompt(*arguments, **fields)])[0]


def through_api(answer, *arguments, model=LocalChatCompletion, eos=None, **fields):
    sent = []

    def respond(handler):
        sent.append(json.loads(handler.rfile.read(int(handler.headers["Content-Length"]))))
        body, status = answer(sent[-1])
        handler.send(json.dumps(body).encode(), status)

    with serving(respond) as address:
        header = {"Authorization": "Bearer SECRET"}
        lm = model(address, model="m", max_retries=1, tokenizer_backend=None, header=header, eos_string=eos)
        return ask(lm, *arguments, **fields), sent


def said(reason="stop", **message):
    return {"choices": [{"index": 0, "finish_reason": reason, "message": {"content": None, **message}}]}, 200


def test_an_api_gets_the_tools_and_its_calls_are_read():
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    earlier = {"role": "assistant", "content": "", "tool_calls": [{**call, "function": {"name": "f", "arguments": {}}}]}
    reply, (sent,) = through_api(lambda _: said(tool_calls=[call]), [*CHAT, earlier], 4096, tools=TOOLS)
    assert reply.tool_calls == (ToolCall("c1", "f", '{"x": 1}'),)
    assert (sent["tools"], sent["max_tokens"]) == (TOOLS, 4096)
    assert sent["messages"][-1]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("status", [200, 401, 500])
def test_an_apis_error_is_an_error_and_shows_no_key(status, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lm_eval"), "propagate", True)
    with pytest.raises(InputError, match=r"bad key \*\*\*"):
        through_api(lambda _: ({"error": {"message": "bad key SECRET"}}, status), CHAT, 5)
    assert ("bad key ***" in caplog.text, "SECRET" in caplog.text) == (status != 200, False)


def test_an_apis_context_limit_caps_the_reply_or_fails_the_item():
    def server(room):
        full = {"error": {"message": "This model's maximum context length is 8192 tokens."}}, 400
        return lambda sent: said(content="Hi.") if sent["max_tokens"] <= room else full

    assert through_api(server(1000), CHAT, 4096)[0].text == "Hi."
    assert through_api(server(0), CHAT, 4096)[0].too_long


def test_an_api_that_ran_out_while_thinking_gets_the_thinking_budget():
    def server(sent):
        return said(content="7", reasoning="Hm.") if sent["max_tokens"] > 100 else said("length", reasoning="Hm")

    assert through_api(server, CHAT, 1)[0].text == "7"
    assert through_api(lambda _: said("length", content="<think>Hm"), CHAT, 1)[0].missing


def test_a_completions_api_gets_the_whole_prompt():
    body = {"choices": [{"index": 0, "text": "2", "finish_reason": "length"}]}
    reply, (sent,) = through_api(lambda _: (body, 200), "word " * 5000, 1, model=LocalCompletionsAPI)
    assert (reply.text, sent["prompt"]) == ("2", "word " * 5000)


@pytest.mark.parametrize(("stop", "eos", "expected"), [([], None, None), (["."], None, ["."]), ([], "</s>", ["</s>"])])
def test_an_api_never_gets_an_empty_list_of_stop_strings(stop, eos, expected):
    _, (sent,) = through_api(lambda _: said(content="Hi"), CHAT, 5, stop=stop, eos=eos)
    assert sent["stop"] == expected


def test_a_blank_token_from_an_api_earns_no_further_tokens():
    reply, sent = through_api(lambda _: said("length", content=" "), CHAT, 1)
    assert (reply.text, len(sent)) == (" ", 1)
