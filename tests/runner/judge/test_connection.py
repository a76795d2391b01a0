import pytest

from lm_eval_ext.api import Judge, Prompt
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends import api_errors
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.judge.connection import check_judge, connect
from lm_eval_ext.runner.judge.model import JudgeModel
from support.loopback import failed, json_api, said

RATING = Prompt([{"role": "user", "content": "Rate."}], constraint={"json_schema": {"type": "object"}})


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(api_errors, "pause", lambda stopping, seconds: None)


def connected(address, kind="local-chat-completions", **arguments):
    judge = Judge(kind, {"model": "referee", "base_url": address, **arguments})
    check_judge(judge)
    client = ModelClient(JudgeModel(judge).load(), single_process=True)
    return connect(client), client.respond


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_brief_fault_during_the_format_probe_leaves_the_judge_constrained(status):
    faults = [failed(status, "Later.")] * 4
    with json_api(lambda sent: faults.pop() if faults and "response_format" in sent else said("{}")) as (address, _):
        assert connected(address)[0].supports_grammar
    assert not faults


def test_a_lasting_503_during_the_probe_is_an_error():
    server = json_api(lambda sent: failed(503, "Later.") if "response_format" in sent else said("{}"))
    with server as (address, _), pytest.raises(InputError, match="HTTP 503"):
        connected(address)


@pytest.mark.parametrize("status", [400, 422, 500])
def test_a_server_that_takes_no_format_judges_unconstrained(status):
    with json_api(lambda sent: failed(status, "No.") if "response_format" in sent else said("{}")) as (address, _):
        assert connected(address)[0].supports_grammar is False


def test_a_litellm_judge_needs_no_address_and_uses_its_own_key(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("OPENAI_API_KEY", "the-tested-models")
    JudgeModel(Judge("litellm", "model=anthropic/claude-sonnet-4-5")).check()
    with json_api(lambda _: said("{}")) as (address, received):
        context, respond = connected(address, "litellm", model="openai/gpt-4o", api_key="the-judges")
        assert (context.supports_grammar, respond([RATING])[0].text) == (True, "{}")
    assert received[-1]["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert {sent.headers["Authorization"] for sent in received} == {"Bearer the-judges"}
