import json
import logging
import re

import pytest
from llguidance import LLMatcher, grammar_from
from lm_eval.models.openai_completions import LocalCompletionsAPI

from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends.constraints import lark_grammar
from support.api_requests import CALL, chat, completion
from support.loopback import failed, said

FIELDS = {
    "vllm": lambda sent: sent.get("structured_outputs", {}).get("grammar"),
    "sglang": lambda sent: sent.get("ebnf"),
}


def obeying(field):
    """A server that writes the one string which a grammar in its field allows, and ignores other fields."""
    return lambda sent: said(re.search(r'start: "(.*)"', field(sent))[1] if field(sent) else "OK")


@pytest.mark.parametrize("server", FIELDS)
def test_a_grammar_goes_in_the_field_that_the_server_obeys(served, server):
    backend, received = served(obeying(FIELDS[server]))
    assert completion(backend, chat()).text == "OK"
    assert len(received) == 1
    assert backend.supports_grammar
    probes = len(received)
    assert backend.supports_grammar
    assert completion(backend, chat(grammar='start: "[]"')).text == "[]"
    assert len(received) == probes + 1


@pytest.mark.parametrize("status", [200, 400, 500])
def test_a_server_that_ignores_or_refuses_grammars_supports_none(served, status):
    def server(sent):
        return failed(status, "No.") if status != 200 and "%llguidance" in str(sent) else said("OK")

    backend, received = served(server)
    assert not backend.supports_grammar
    assert not any("grammar" in sent for sent in received), "this field can abort a llama.cpp server"


@pytest.mark.parametrize("status", [500, 503])
def test_a_passing_fault_does_not_decide_the_probe(served, status):
    faults = [failed(status, "Restarting.")] * 4
    assert served(lambda sent: faults.pop() if faults else obeying(FIELDS["vllm"])(sent))[0].supports_grammar


@pytest.mark.parametrize(
    "constraint", [{"grammar": "%llguidance {}\nstart: /a+/"}, {"json_schema": '{"type": "null"}'}]
)
def test_llguidance_compiles_what_engines_are_given(constraint):
    assert LLMatcher.validate_grammar(grammar_from("grammar", lark_grammar(constraint))) == ""


@pytest.mark.parametrize("obeys", [True, False])
def test_a_completions_api_takes_a_schema_only_if_it_follows_it(served, obeys):
    backend, _ = served(lambda _: ({"choices": [{"text": '{"n": 1}' if obeys else " time"}]}, 200), LocalCompletionsAPI)
    assert backend.takes_json_schema() is obeys


def counting(*parts):
    """A server whose model never calls a tool, and whose prompt holds these parts of the request."""
    return lambda sent: said("Hm.", usage={"prompt_tokens": len(json.dumps([sent.get(part) for part in parts]))})


def test_a_server_that_ignores_tools_is_refused(served):
    with pytest.raises(InputError, match="ignores tools"):
        served(counting("messages"))[0].check_tools()


def test_a_server_that_refuses_tools_is_quoted(served):
    with pytest.raises(InputError, match="enable-auto-tool-choice"):
        served(lambda _: failed(400, "This requires --enable-auto-tool-choice."))[0].check_tools()


@pytest.mark.parametrize(
    ("server", "warns"),
    [
        (counting("messages", "tools"), False),
        (lambda _: said(None, "tool_calls", tool_calls=[CALL]), False),
        (lambda sent: said("", "length") if sent["max_tokens"] < 999 else said(tool_calls=[CALL]), False),
        (lambda _: said("Hm."), True),
        (counting(), True),
    ],
    ids=["longer prompt", "call", "call after thinking", "no counts", "constant counts"],
)
def test_tools_that_may_arrive_pass_and_doubt_is_logged(served, caplog, monkeypatch, server, warns):
    monkeypatch.setattr(logging.getLogger("lm_eval"), "propagate", True)
    served(server)[0].check_tools()
    assert ("test tool" in caplog.text) is warns
