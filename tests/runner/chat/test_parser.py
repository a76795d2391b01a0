"""Replies in made-up framings, and replies that depart from their template as real models' do."""

import json

import pytest

from lm_eval_ext.runner.chat.tool_support import why_no_tools
from support.templates import CHAT, TURNS, Writer, ask, real_tokenizer, tokenizer_with, tool, written_calls

TOOLS = [tool("a.b", code="string", count="integer", fast="boolean", box="object", rows="array"), tool("wait")]
CALL = ("a.b", {"code": "007", "count": 3, "fast": True, "box": {"lid": {"sizes": [1, 2.5]}}, "rows": ["x", "y z"]})
FRAME = (
    "{% macro nest(v) %}{% if v is mapping %}{% for k, x in v.items() %}~<{{ k }}>{{ nest(x) }}~</{{ k }}>{% endfor %}"
    "{% elif v is sequence and v is not string %}{% for x in v %}~<item>{{ nest(x) }}~</item>{% endfor %}"
    "{% else %}{{ v }}{% endif %}{% endmacro %}"
    "{{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{{ m.content }}"
    "{% for call in m.tool_calls %}{% set c = call.function %}EACH{% endfor %}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
PAIRS = "{% for k, v in c.arguments.items() %}PAIR{% endfor %}"
FORMATS = {
    "nested object": "<go>{{ {'kind': 'call', 'do': {'fn': c.name, 'with': c.arguments} } | tojson }}</go>",
    "printed arguments": "<go>{{ c.name }}<with>{{ c.arguments }}</go>",
    "name in the id": "<go>{{ call.id }}<with>{{ c.arguments | tojson }}</go>",
    "quotes of its own": "<go>{{ c.name }}{{ '{' }}" + PAIRS.replace("PAIR", "{{ k }}:<q>{{ v }}<q>,") + "}</go>",
    "python": "<go>{{ c.name }}(" + PAIRS.replace("PAIR", "{{ k }}={{ v | tojson }}, ") + ")</go>",
    "python without commas": "[{{ c.name }}(" + PAIRS.replace("PAIR", "{{ k }}={{ v | tojson }}") + ")]",
    "python without quotes": "[{{ c.name }}({{ c.arguments.items() | map('join', '=') | join(', ') }})]",
    "python with all quoted": "[{{ c.name }}(" + PAIRS.replace("PAIR", '{{ k }}="{{ v }}", ') + ")]",
    "attributes": '<do name="{{ c.name }}">' + PAIRS.replace("PAIR", '<p name="{{ k }}">{{ v }}</p>') + "</do>",
    "stated types": '<|o|>do fn="{{ c.name }}" n="{{ loop.index }}"<|s|>'
    + PAIRS.replace("PAIR", '<|o|>p k="{{ k }}" t="{{ "text" if v is string else "json" }}"<|s|>{{ v }}<|c|>p<|s|>')
    + "<|c|>do<|s|>",
    "elements": '~<do name="{{ c.name }}">{{ nest(c.arguments) }}~</do>',
}


def read(tokenizer, text, tools=TOOLS):
    reply = ask(Writer(text, tokenizer), CHAT, 10**6, tools=tools)
    return [(call.name, json.loads(call.arguments)) for call in reply.tool_calls], reply.text, reply.malformed_call


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_learned_from_its_template(name):
    tokenizer = tokenizer_with(FRAME.replace("EACH", FORMATS[name]))
    calls = [CALL, ("wait", {}), CALL]
    if name == "name in the id":
        text = "".join(f"<go>functions.{call[0]}:{n}<with>{json.dumps(call[1])}</go>" for n, call in enumerate(calls))
    else:
        text = written_calls(tokenizer, calls)
    assert read(tokenizer, f"First this.\n{text}\nDone.") == (calls, "First this.\nDone.", False)


def test_a_tag_that_ends_both_thinking_and_calls_hides_no_call():
    each = "<to>{{ c.name }}<say>{{ c.arguments | tojson }}<over>"
    thinks = "{{ '<self>' ~ m.reasoning_content ~ '<over>' if m.reasoning_content }}{{ m.content }}"
    tokenizer = tokenizer_with(FRAME.replace("EACH", each).replace("{{ m.content }}", thinks))
    assert read(tokenizer, written_calls(tokenizer, [CALL, CALL])) == ([CALL, CALL], "", False)


def test_a_format_that_loses_values_is_refused():
    tokenizer = tokenizer_with(FRAME.replace("EACH", "<go>{{ c.name }} {{ c.arguments.values() | join(' ') }}</go>"))
    assert "how calls are written" in why_no_tools(tokenizer, {})


ONE = [("a.b", {"code": "1"})]
HERMES = '<tool_call>\n{"name": "a.b", "arguments": {"code": "1"}}\n</tool_call>'
QWEN, LLAMA, CODER, OSS = "Qwen-Qwen3-0.6B", "meta-llama-Llama-3.1-8B-Instruct", "Qwen3-Coder", "openai-gpt-oss-120b"


@pytest.mark.parametrize(
    ("template", "text", "expected"),
    [
        (QWEN, HERMES.replace("\n", ""), (ONE, "", False)),
        (QWEN, f"<think>Perhaps {HERMES}</think>No.", ([], "No.", False)),
        (QWEN, HERMES.replace('"1"', '"</think>"'), ([("a.b", {"code": "</think>"})], "", False)),
        (QWEN, HERMES.replace('"1"', '"</tool_call>"'), ([("a.b", {"code": "</tool_call>"})], "", False)),
        (QWEN, f"{HERMES}\n<tool_call>\n{{oops", (ONE, "<tool_call>\n{oops", True)),
        (QWEN, '{"name": "Ada", "arguments": {}}', ([], '{"name": "Ada", "arguments": {}}', False)),
        (LLAMA, '<|python_tag|>{"name": "a.b", "parameters": {"fast": true}}', ([("a.b", {"fast": True})], "", False)),
        (
            LLAMA,
            "{'name': 'wait', 'parameters': {}}; {'name': 'wait', 'parameters': {}}",
            ([("wait", {})] * 2, "", False),
        ),
        (LLAMA, 'Like {"name": "Ada"} or [1].', ([], 'Like {"name": "Ada"} or [1].', False)),
        (CODER, "<function=a.b><parameter=code>1</parameter></function>", (ONE, "", False)),
        (
            CODER,
            "<function=a.b>\n<parameter=code>\n a</parameter>b\n\n</parameter>\n"
            "<parameter=count>\n007\n</parameter>\n</function>",
            ([("a.b", {"code": " a</parameter>b\n", "count": "007"})], "", False),
        ),
        (
            OSS,
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>On it.<|end|>"
            '<|start|>assistant<|channel|>commentary to=functions.a.b <|constrain|>json<|message|>{"code": "1"}',
            (ONE, "On it.", False),
        ),
        ("Mistral-Small-3.2-24B-Instruct-2506", '[TOOL_CALLS]a.b[ARGS]{"code": "1"}', (ONE, "", False)),
        ("mistralai-Mistral-Nemo-Instruct-2407", "[TOOL_CALLS][]", ([], "", False)),
        ("meetkai-functionary-medium-v3.2", 'all\nLook.>>>a.b\n{"code": "1"}', (ONE, "Look.", False)),
        ("meetkai-functionary-medium-v3.2", 'all\n{"code": "1"}', ([], '{"code": "1"}', False)),
        (
            "ibm-granite-granite-3.3-2B-Instruct",
            '<|tool_call|>[{"name": "a.b", "arguments": {"code": "1"}}]',
            (ONE, "", False),
        ),
    ],
)
def test_replies_as_real_models_write_them(shared, template, text, expected):
    tokenizer = real_tokenizer(shared, template)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|python_tag|>"]})
    assert read(tokenizer, text) == expected


@pytest.mark.parametrize(
    ("template", "arguments", "text"),
    [
        (
            "unsloth-Apriel-1.5",
            {},
            "Here are my reasoning steps:\nHm.\n[BEGIN FINAL RESPONSE]\n42\n[END FINAL RESPONSE]",
        ),
        ("ibm-granite-granite-3.3-2B-Instruct", {"thinking": True}, "<think>Hm.</think><response>42</response>"),
        ("google-gemma-4-31B-it", {"enable_thinking": True}, "<|channel>thought\nHm.\n<channel|>42"),
        ("HuggingFaceTB-SmolLM3-3B", {}, "<think>\nHm.\n</think>\n42"),
        ("Kimi-K2-Thinking", {}, "<think>Hm.</think>42"),
        (
            "CohereForAI-c4ai-command-r7b-12-2024-tool_use",
            {"enable_thinking": True},
            "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>42<|END_RESPONSE|>",
        ),
    ],
)
def test_thinking_that_a_template_leaves_out_of_a_plain_turn_is_read(shared, template, arguments, text):
    reply = ask(Writer(text, real_tokenizer(shared, template), **arguments), CHAT, 50)
    assert (reply.thinking, reply.text) == ("Hm.", "42")


def test_special_tokens_stay_only_in_the_raw_text():
    model = Writer("<think>Hm.</think>\n\n<s>call", tokenizer_with(TURNS + "{{ tools }}"))
    reply = ask(model, CHAT, 50, tools=TOOLS)
    assert (reply.text, reply.raw_text) == ("call", "<s>call")


def test_a_response_template_is_used_where_the_tokenizer_has_one():
    calls = {
        "open_pattern": r"@(?P<name>[\w.]+) ",
        "close": "@@",
        "repeats": True,
        "content": "xml-inline",
        "content_args": {"tag_pattern": r"(?P<key>\w+)~(?P<value>\w+)"},
        "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}},
    }
    fields = {"thinking": {"open": "<hm>", "close": "</hm>"}, "tool_calls": calls, "content": {"close": "<end>"}}
    template = {"start_anchor": "<assistant>", "fields": fields}
    tokenizer = tokenizer_with("{{ tools }}" + TURNS, response_template=template)
    assert why_no_tools(tokenizer, {}) is None
    text = "<hm>Well.</hm>Here.@a.b code~007 count~3@@"
    assert read(tokenizer, text) == ([("a.b", {"code": "007", "count": 3})], "Here.", False)
