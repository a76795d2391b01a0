"""Whole tasks against an API, on the samples."""

import pytest

from lm_eval_ext.errors import InputError
from support.api_requests import CALL
from support.loopback import failed, said

pytestmark = pytest.mark.usefixtures("sample")
TASK = "bfcl_irrelevance_fc"


def is_probe(sent):
    return "ping_7f3a" in str(sent)


def with_tools(answer):
    return lambda sent: said(None, "tool_calls", tool_calls=[CALL]) if is_probe(sent) else answer(sent)


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        (said("No tool fits."), 1),
        (said(None, "tool_calls"), 0),
        (said("", "MALFORMED_FUNCTION_CALL"), 0),
        (said(None, "function_call", function_call=CALL["function"]), 0),
        (said(None, reasoning_content='Hm. <tool_call>{"name": "f"}</tool_call>'), 0),
        (said(None, "content_filter"), 0),
        (failed(500, "Failed to parse input."), 0),
    ],
    ids=["abstention", "dropped", "malformed", "legacy", "in thinking", "filtered", "unparsed"],
)
def test_only_a_real_abstention_counts_as_one(evaluate, served, answer, score):
    backend, _ = served(with_tools(lambda _: answer))
    assert evaluate(backend.lm, TASK, limit=1)["results"][TASK]["score,none"] == score


def test_a_run_finishes_although_one_item_is_always_refused(evaluate, served):
    refused = []

    def server(sent):
        refused[:] = refused or [sent["messages"]]
        return failed(400, "Filtered.") if sent["messages"] == refused[0] else said("No tool fits.")

    row = evaluate(served(with_tools(server))[0].lm, TASK, limit=2)["results"][TASK]
    assert (row["score,none"], row["refused,none"]) == (0.5, 0.5)


def test_a_server_that_ignores_tools_is_refused_before_the_first_item(evaluate, served):
    backend, received = served(lambda sent: said("Hm.", usage={"prompt_tokens": len(str(sent["messages"]))}))
    with pytest.raises(InputError, match="ignores tools"):
        evaluate(backend.lm, TASK)
    assert len(received) == 3


def test_a_run_sends_no_needless_probe_and_records_what_was_dropped(evaluate, served):
    backend, received = served(lambda sent: failed(400, "No 'temperature'.") if "temperature" in sent else said("[]"))
    model = evaluate(backend.lm, "bfcl_irrelevance", limit=1)["lm_eval_ext"]["model"]
    assert (model["dropped"], len(received)) == (["temperature"], 2)


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ('One moment. <tool_call>\n{"name": "NAME", "arguments": {"x": }\n</tool_call>', 0),
        ("<function=NAME><parameter=x>1", 0),
        ("<｜tool▁calls▁begin｜>NAME", 0),
        ('```json\n{"type": "function", "name": "NAME", "parameters": {"x": 1}}\n```', 0),
        ("[NAME(x=1)]", 0),
        ("<think>A <tool_call> would not help.</think>No tool fits.", 1),
        ("NAME(x) does not fit, and neither would NAME(x=1).", 1),
        ('{"name": "Ada"}', 1),
    ],
)
def test_a_call_that_the_server_leaves_in_the_text_is_no_abstention(evaluate, served, text, score):
    backend, _ = served(with_tools(lambda sent: said(text.replace("NAME", sent["tools"][0]["function"]["name"]))))
    row = evaluate(backend.lm, TASK, limit=1)["results"][TASK]
    assert (row["score,none"], row["score_upstream,none"]) == (score, 1)
