"""`_fc` through the harness, on model-written templates in the manner of each family, and through an API."""

import json

import pytest

from lm_eval_ext.api import Reply, RunContext, ToolCall
from lm_eval_ext.benchmarks.bfcl.export import export
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import read_run
from lm_eval_ext.runner.saved import score_saved
from support.bfcl import bfcl_task, chat_tokenizer, converse, item_of, loopback, score_live
from support.scripted import ScriptedLM
from support.templates import Writer, real_tokenizer, tokenizer_with, written_calls

TEMPLATE = (
    "Tools: {{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{% if m.tool_calls %}"
    "{% set calls = m.tool_calls | map(attribute='function') | list %}CALLS{% else %}{{ m.content }}{% endif %}"
    "</{{ m.role }}>{% endfor %}<assistant>"
)
# How a template writes calls, and how its model does.
FAMILIES = {
    "hermes": (
        "{% for c in calls %}<tool_call>\n{{ c | tojson }}\n</tool_call>{% endfor %}",
        lambda call: f"<tool_call>\n{json.dumps(call)}\n</tool_call>",
    ),
    "xlam": ("{{ calls | tojson }}", lambda call: json.dumps([call])),
    "parsed": ("[TOOL_CALLS]{{ calls | tojson }}", lambda call: f"[TOOL_CALLS]{json.dumps([call])}"),
    "llama31": (
        "{{ raise_exception('one call') if calls[1] }}"
        "{{ {'name': calls[0].name, 'parameters': calls[0].arguments} | tojson }}",
        lambda call: "<|python_tag|>" + json.dumps({"name": call["name"], "parameters": call["arguments"]}),
    ),
    "python": (
        "<|call|>[{% for c in calls %}{{ c.name }}({% for k, v in c.arguments.items() %}{{ k }}={{ v | tojson }}"
        "{{ '' if loop.last else ', ' }}{% endfor %}){{ '' if loop.last else ', ' }}{% endfor %}]<|done|>",
        lambda call: "<|call|>[{}({}={!r})]<|done|>".format(call["name"], *next(iter(call["arguments"].items()))),
    ),
}
CALLS = {
    "When is the next high tide at Whitby?": {"name": "tides.next_high", "arguments": {"harbour": "Whitby"}},
    "Show me ticket 4.": {"name": "get_ticket", "arguments": {"ticket_id": 4}},
    "That is fixed, so close it.": {"name": "close_ticket", "arguments": {"ticket_id": 4}},
}
TASKS = ["bfcl_simple_python_fc", "bfcl_multi_turn_base_fc", "bfcl_irrelevance_fc"]
SAMPLE = {"data_dir": "sample"}


def scores(results, metric="score"):
    return [results["results"][task][f"{metric},none"] for task in TASKS]


def dialect(results):
    return list(results["lm_eval_ext"]["tasks"][TASKS[0]]["signature"]["options"].values())[:2]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_format_is_worked_out_from_the_template(family, tiny_model, evaluate):
    written, write = FAMILIES[family]

    def reply(prompt):
        call = CALLS.get(prompt.rpartition("<user>")[2].removesuffix("</user><assistant>"))
        return "<think>Which tool?</think>" + (write(call) if call else "Nothing more.")

    model = ScriptedLM(reply, chat_tokenizer(tiny_model, TEMPLATE.replace("CALLS", written)))
    results = evaluate(model, TASKS, metadata=SAMPLE)
    assert (scores(results), dialect(results)) == ([0.25, 0.5, 1], ["template", False])
    assert scores(results, "score_upstream") == [0.25, 0.5, 1]
    assert any('"type": "number"' in prompt and "<system>" not in prompt for prompt in model.prompts)
    assert any("get_ticket" in p.partition("<user>")[2] and "Gate sticks" in p for p in model.prompts)


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        (None, "has no chat template"),
        ("{% for m in messages %}{{ m.content }}{% endfor %}", "ignores tools"),
        (TEMPLATE.replace("CALLS", ""), "Set reply_format"),
    ],
)
def test_a_template_that_cannot_serve_is_refused(template, problem, tiny_model, evaluate):
    model = ScriptedLM(str, chat_tokenizer(tiny_model, template))
    with pytest.raises(InputError, match=problem):
        evaluate(model, TASKS[0], metadata=SAMPLE)
    assert not model.prompts


def test_options_override_what_is_worked_out(tiny_model, evaluate):
    model = ScriptedLM(lambda _: "No.", chat_tokenizer(tiny_model, TEMPLATE.replace("CALLS", FAMILIES["xlam"][0])))
    options = {**SAMPLE, "reply_format": "hermes", "underscore_to_dot": True}
    assert dialect(evaluate(model, TASKS[0], metadata={"bfcl": options})) == ["hermes", True]
    assert any("tides_next_high" in prompt for prompt in model.prompts)


def test_a_saved_run_is_scored_again_in_its_own_dialect(tiny_model, evaluate, tmp_path):
    written, write = FAMILIES["hermes"]
    call = write({"name": "tides_next_high", "arguments": {"harbour": "Whitby"}})
    model = ScriptedLM(lambda _: call, chat_tokenizer(tiny_model, TEMPLATE.replace("CALLS", written)))
    results = evaluate(model, TASKS[0], metadata={"bfcl": {**SAMPLE, "underscore_to_dot": True}})
    (tmp_path / "results.json").write_text(json.dumps(results, default=str))
    again = score_saved(TASKS[0], tmp_path / "results.json")
    assert (again["results"][TASKS[0]]["score,none"], dialect(again)) == (0.25, ["template", True])
    assert (
        score_saved(TASKS[0], tmp_path / "results.json", {"reply_format": "xlam"})["results"][TASKS[0]][
            "score_upstream,none"
        ]
        == 0
    )


def through_api(evaluate, answer, tasks):
    with loopback(answer) as url:
        arguments = {"base_url": f"{url}/v1/chat/completions", "model": "m", "max_retries": 1}
        return evaluate("local-chat-completions", tasks, model_args=arguments, metadata=SAMPLE)


def test_an_api_is_sent_tools_and_its_calls_are_read(evaluate):
    def answer(_, body):
        message = {"role": "assistant", "content": "Nothing more."}
        if call := CALLS.get(body["messages"][-1]["content"]):
            name = next(t["function"]["name"] for t in body["tools"] if t["function"]["name"][-9:] == call["name"][-9:])
            function = {"name": name, "arguments": json.dumps(call["arguments"])}
            message = {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "function": function}]}
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    results = through_api(evaluate, answer, TASKS)
    assert (scores(results), dialect(results)) == ([0.25, 0.5, 1], ["tool_calls", True])


@pytest.mark.parametrize("task", ["bfcl_irrelevance", "bfcl_irrelevance_fc"])
def test_an_error_body_and_unfinished_thinking_never_pass_as_irrelevance(evaluate, task):
    with pytest.raises(InputError, match="overloaded"):
        through_api(evaluate, lambda *_: (200, {"error": {"message": "overloaded"}}), task)
    thinking = {"message": {"role": "assistant", "content": "<think>Perhaps"}, "finish_reason": "length"}
    assert through_api(evaluate, lambda *_: (200, {"choices": [thinking]}), task)["results"][task]["score,none"] == 0


@pytest.mark.parametrize(
    ("family", "reply"),
    [
        ("hermes", '<tool_call>\n{"name": 7, "arguments": {}}\n</tool_call>'),
        ("hermes", '<tool_call>\n{"name": "\\ud83d", "arguments": {"\\ud83d": "\\ud83d"}}\n</tool_call>'),
        ("xlam", '[{"name": null, "arguments": {}}]'),
        ("python", "[get_ticket(ticket_id=b'4', more={(1, 2): 3j})]"),
        ("python", "[get_ticket(ticket_id='\\ud83d\\ude00')]"),
        ("llama31", "{'name': 'get_ticket', 'parameters': {'\\ud83d': {4}}}"),
    ],
)
def test_an_odd_call_can_be_shown_to_the_model_again(family, reply, tiny_model, evaluate):
    def script(prompt):
        model.tokenizer.encode(prompt)
        return reply if prompt.endswith("</user><assistant>") and "<tool>" not in prompt else "Done."

    # Real templates join a call's name to text, and write its arguments as JSON.
    strict = "{% for c in calls if ('' + c.name + c.arguments | tojson) is none %}{% endfor %}"
    model = ScriptedLM(script, chat_tokenizer(tiny_model, TEMPLATE.replace("CALLS", strict + FAMILIES[family][0])))
    assert (
        evaluate(model, TASKS[1], metadata={"bfcl": {**SAMPLE, "reply_format": family}})["results"][TASKS[1]][
            "score,none"
        ]
        == 0
    )
    assert any("<tool>" in prompt for prompt in model.prompts)


OVEN = ("preheat_oven", {"settings": {"celsius": 190, "fan": True}})


def test_a_named_format_reads_a_model_whose_template_shows_no_calls(evaluate):
    model = Writer(json.dumps({"name": OVEN[0], "arguments": OVEN[1]}), tokenizer_with(TEMPLATE.replace("CALLS", "")))
    results = evaluate(model, TASKS[0], metadata={"bfcl": {**SAMPLE, "reply_format": "xlam"}})
    assert results["results"][TASKS[0]]["score,none"] == 0.25


@pytest.mark.parametrize(
    ("template", "words", "upstream"),
    [
        ("meta-llama-Llama-3.1-8B-Instruct", "", 0),
        ("Qwen-Qwen2.5-7B-Instruct", "One moment.\n", 1),
        ("Qwen3-Coder", "One moment.\n", 1),
        ("CohereForAI-c4ai-command-r7b-12-2024-tool_use", "", 1),
        ("openai-gpt-oss-120b", "", 1),
        ("mistralai-Mistral-Nemo-Instruct-2407", "", 1),
    ],
)
def test_a_call_as_a_real_template_writes_it_counts_live_and_after_export(
    shared, evaluate, tmp_path, template, words, upstream
):
    tokenizer = real_tokenizer(shared, template)
    results = evaluate(Writer(words + written_calls(tokenizer, [OVEN]), tokenizer), TASKS[::2], metadata=SAMPLE)
    (tmp_path / "results.json").write_text(json.dumps(results, default=str))
    export(read_run(tmp_path / "results.json"), tmp_path)
    for task, expected in [(TASKS[0], (0.25, 0.25 * upstream)), (TASKS[2], (0, 1 - upstream))]:
        for run in (results, score_saved(task, tmp_path / "result", SAMPLE)):
            assert (run["results"][task]["score,none"], run["results"][task]["score_upstream,none"]) == expected


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(malformed_call=True), "malformed_call"),
        (Reply(tool_calls=[ToolCall("c1", "get_ticket", '{"ticket_id": ')]), "malformed_call"),
        (Reply(refusal="content_filter"), "no_reply:refused"),
    ],
)
@pytest.mark.parametrize(
    "name", ["irrelevance", "irrelevance_fc", "live_relevance_fc", "parallel_fc", "multi_turn_base_fc", "memory_kv_fc"]
)
def test_a_lost_call_or_a_refusal_is_wrong_and_has_its_own_error_type(name, reply, error):
    task, context = bfcl_task(name, "sample"), RunContext(chat_api=True)
    verdicts = score_live(task, task.items, converse(task, task.items, lambda _: reply, context), context).verdicts
    assert {(verdict.score, verdict.error) for verdict in verdicts} == {(0, error)}
    assert {verdict.metrics["score_upstream"] for verdict in verdicts} == {name.startswith("irrelevance")}


def test_an_apis_history_has_the_providers_fields_and_no_empty_message():
    task, prompts = bfcl_task("multi_turn_base_fc", "sample"), []
    fields = {"reasoning_content": "Look it up."}
    replies = iter(
        [Reply(tool_calls=[ToolCall("c1", "get_ticket", '{"ticket_id": 4}')], provider_fields=fields), "", ""]
    )
    items = [item_of(task, "multi_turn_base_0")]
    converse(task, items, lambda prompt: prompts.append(prompt) or next(replies), RunContext(chat_api=True))
    _, call, result, empty, _ = prompts[-1].content
    assert (call["provider_fields"], result["tool_call_id"], empty["content"]) == (fields, "c1", "(no reply)")
