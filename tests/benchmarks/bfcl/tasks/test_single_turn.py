import pytest

from lm_eval_ext.api import Reply
from support.bfcl import bfcl_task, converse, item_of, score_live, verdict_of


@pytest.mark.parametrize(
    ("result", "official", "strict"),
    [
        ("None of these fits.", 1, 1),
        ("[]", 1, 1),
        ("I have only `determine_body_mass_index(weight, height)`, which is no use.", 1, 1),
        ("A long refusal. " * 9000, 1, 1),
        ("[f(x=]", 1, 0),
        ("Sure: determine_body_mass_index(weight=70.0)", 1, 0),
        ("```python\n[f(x=1)]\n```", 1, 0),
        ('{"name": "f", "arguments": {}}', 1, 0),
        ("Error during inference: timeout", 1, 0),
        ("[f(x=1)]", 0, 0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_strict_irrelevance_takes_no_broken_call_for_an_abstention(result, official, strict):
    verdict = verdict_of("irrelevance", "irrelevance_0", result)
    assert (verdict.score, verdict.metrics) == (official, {"score_strict": strict, "score_upstream": official})


@pytest.mark.parametrize("reply", [Reply(too_long=True), Reply(thinking="Let me see", cut_off=True)])
def test_a_reply_that_never_came_is_no_abstention(reply):
    task = bfcl_task("irrelevance")
    items = task.items[:1]
    (verdict,) = score_live(task, items, converse(task, items, lambda _: reply)).verdicts
    assert (verdict.score, verdict.parsed, verdict.metrics["score_upstream"]) == (0, False, 1)


def test_a_format_that_would_read_the_replies_is_named(caplog):
    task = bfcl_task("simple_python", "sample")
    answers = converse(task, task.items, lambda _: '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>')
    assert score_live(task, task.items, answers).details["better_format"] == "hermes"
    assert "--option reply_format=hermes" in caplog.text


def test_v1_asks_in_three_messages_and_reads_json():
    task, prompts = bfcl_task("v1_simple", "sample"), []
    reply = '[{"name": "tides.next_high", "arguments": {"harbour": "Whitby"}}] I hope that helps.'
    items = [item_of(task, "simple_0")]
    answers = converse(task, items, lambda prompt: prompts.append(prompt) or reply)
    assert [message["role"] for message in prompts[0].content] == ["user"] * 3
    assert score_live(task, items, answers).verdicts[0].score == 1


def test_format_sensitivity_reports_the_spread_of_its_styles():
    task = bfcl_task("format_sensitivity", "sample")
    items = [item_of(task, "simple_python_1")]
    scores = score_live(task, items, converse(task, items, lambda _: "[paint_needed(width=4.5, height=2.4, coats=2)]"))
    assert (len({verdict.part for verdict in scores.verdicts}), sum(v.score for v in scores.verdicts)) == (26, 5)
    assert scores.metrics == pytest.approx({"max_delta_points": 100, "std_points": 40.19}, abs=0.01)


@pytest.mark.parametrize(
    ("reply_format", "text", "upstream"),
    [
        ("llama31", '{"name": "preheat_oven", "parameters": OVEN}', 0),
        ("llama31", 'I will: {"type": "function", "name": "preheat_oven", "parameters": OVEN}; done.', 0),
        ("xlam", 'Here.\n[{"name": "preheat_oven", "arguments": OVEN}]', 0),
        ("hermes", '<tool_call>{"name": "preheat_oven", "arguments": OVEN}</tool_call>', 0),
        ("hermes", 'Here.\n<tool_call>\n{"name": "preheat_oven", "arguments": OVEN}\n</tool_call>', 1),
    ],
)
def test_a_saved_json_call_is_read_where_upstream_overlooks_it(reply_format, text, upstream):
    answers = [{"result": text.replace("OVEN", '{"settings": {"celsius": 190, "fan": true}}')}]
    found = []
    for name, key in [("simple_python", "simple_python_3"), ("irrelevance", "irrelevance_0")]:
        task = bfcl_task(name, "sample")
        (verdict,) = task.score([item_of(task, key)], answers, {"reply_format": reply_format}).verdicts
        found.append((verdict.score, verdict.metrics["score_upstream"]))
    assert found == [(1, upstream), (0, 1 - upstream)]


def test_a_quoted_function_description_is_no_call():
    task = bfcl_task("irrelevance", "sample")
    answers = [{"result": 'I have only {"name": "f", "description": "-", "parameters": {}}.'}]
    assert task.score(task.items[:1], answers, {"reply_format": "llama31"}).verdicts[0].score == 1
