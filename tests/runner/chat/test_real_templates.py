"""Every real chat template, with a model that writes as the template does."""

import json

import pytest

from lm_eval_ext.api import Prompt
from lm_eval_ext.runner.chat.tool_support import why_no_tools
from lm_eval_ext.runner.client import ModelClient
from support.docs import ROOT
from support.templates import REASONS, REFUSED, Writer, tool, written, written_calls

TOOLS = [
    tool("post.send", code="string", note="string", count="integer", kilos="number", fast="boolean"),
    tool("pack", items="array", box="object", zip="string"),
    tool("wait"),
]
SEND = ("post.send", {"code": "007", "note": 'Say "hi",\nthen (go): é', "count": 3, "kilos": 2.5, "fast": True})
PACK = ("pack", {"items": ["a, b", "1"], "box": {"size": [1, 2.5], "lid": {"shut": False, "tag": "9"}}, "zip": "12"})
USER = {"role": "user", "content": "Send it."}


def calls_of(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.tool_calls]


def test_only_the_templates_that_the_manual_names_are_refused(tokenizers):
    reasons = {name: reason for name, tokenizer in tokenizers.items() if (reason := why_no_tools(tokenizer, {}))}
    assert {name: reason[: len(REASONS.get(name, ""))] for name, reason in reasons.items()} == REASONS
    manual = (ROOT / "docs/chat.md").read_text(encoding="utf-8")
    assert [name for name in reasons if f"`{name}`" not in manual] == []


def test_calls_are_read_with_their_types_and_the_words_around_them(writing_calls):
    wrong = {}
    for name, tokenizer in writing_calls.items():
        cases = [([SEND], ""), ([PACK, ("wait", {}), SEND], ""), ([PACK], "\nThat is all."), ([], "")]
        texts = [written_calls(tokenizer, calls) + words for calls, words in cases[:-1]]
        texts.append(written(tokenizer, {"content": "I cannot."}))
        model = Writer(lambda prompt, texts=texts: texts[int(prompt.partition("Case ")[2][0])], tokenizer)
        prompts = [Prompt([{"role": "user", "content": f"Case {n}"}], 2000, tools=TOOLS) for n in range(len(texts))]
        got = [(calls_of(r), r.text, r.malformed_call) for r in ModelClient(model).respond(prompts)]
        expected = [(calls, words.strip() if calls else "I cannot.", False) for calls, words in cases]
        wrong |= {(name, text): one for text, one, other in zip(texts, got, expected, strict=True) if one != other}
    assert (wrong, len(writing_calls)) == ({}, 40)


def test_a_call_that_is_cut_short_is_malformed(writing_calls):
    read = {}
    for name, tokenizer in writing_calls.items():
        text = written_calls(tokenizer, [SEND]).partition("kilos")[0]
        (reply,) = ModelClient(Writer(text, tokenizer)).respond([Prompt([USER], 2000, tools=TOOLS)])
        read[name] = (reply.tool_calls, reply.malformed_call)
    assert read == dict.fromkeys(writing_calls, ((), True))


@pytest.mark.parametrize("encode", [dict, json.dumps])
def test_any_history_is_accepted_and_shown_in_full(tokenizers, encode):
    calls = [
        {"id": f"toolu_{n}", "type": "function", "function": {"name": "pack", "arguments": encode({"zip": f"Zip{n}"})}}
        for n in range(3)
    ]
    results = [{"role": "tool", "tool_call_id": f"toolu_{n}", "content": f"Result{n}"} for n in range(3)]
    history = [
        {"role": "system", "content": "Rules."},
        USER,
        {"role": "assistant", "content": "", "tool_calls": []},
        USER,
        {"role": "assistant", "content": "<|channel|>final<|message|>Odd.", "provider_fields": {"a": 1}},
        USER,
        {"role": "assistant", "content": None, "tool_calls": calls[:2]},
        *results[:2],
        {"role": "assistant", "content": "Now this.", "reasoning_content": "Hm.", "tool_calls": calls[2:]},
        results[2],
    ]
    lost = {}
    for name in tokenizers.keys() - REASONS.keys():
        prompt = ModelClient(Writer("", tokenizers[name])).formatter.template.render(history, TOOLS)
        lost[name] = [word for n in range(3) for word in (f"Zip{n}", f"Result{n}") if prompt.count(word) != 1]
        lost[name] += ["quoted arguments"] * ('\\"zip' in prompt) + ["null content"] * ("None" in prompt[-900:])
    assert {name: words for name, words in lost.items() if words} == {}


def test_a_schema_that_leaves_out_keywords_or_has_a_choice_of_numbers_is_shown(writing_calls):
    properties = {
        "box": {"type": "object"},
        "rows": {"type": "array"},
        "size": {"type": "integer", "enum": [1], "default": 1},
    }
    tools = [
        {"type": "function", "function": {"name": "pack", "parameters": {"type": "object", "properties": properties}}}
    ]
    prompts = {
        name: ModelClient(Writer("", one)).formatter.template.render([USER], tools)
        for name, one in writing_calls.items()
    }
    assert [name for name, prompt in prompts.items() if "rows" not in prompt] == []


def thinking_turn(tokenizer, **fields):
    """Returns the template's own rendering of a turn with thinking, or None if it never writes thinking."""
    keys = dict.fromkeys(("reasoning_content", "thinking", "thought"), "Let me see.")
    parts = [{"type": "thinking", "thinking": "Let me see."}, {"type": "text", "text": fields["content"]}]
    blocks = [{"type": "thoughts", "text": "Let me see."}, {"type": "response", "text": fields["content"]}]
    for shape in (keys, {"content": parts}, {"content": {"blocks": blocks}}):
        try:
            text = written(tokenizer, fields | shape, enable_thinking=True)
        except Exception:
            continue
        if "Let me see." in text and "type" not in text and fields["content"] in text:
            return text
    return None


@pytest.mark.parametrize("budget", [2, 2000])
def test_thinking_round_trips(tokenizers, budget):
    got = {}
    for name, tokenizer in tokenizers.items():
        if text := thinking_turn(tokenizer, content="42"):
            model = Writer(text, tokenizer, enable_thinking=True)
            (reply,) = ModelClient(model).respond([Prompt([USER], budget)])
            got[name] = (reply.thinking, reply.text)
    assert (got, len(got)) == (dict.fromkeys(got, ("Let me see.", "42")), 18)


def test_a_reply_that_skips_thinking_is_an_answer(tokenizers):
    got = {}
    for name in tokenizers.keys() - REFUSED["has a chat template that fails"]:
        model = Writer(
            written(tokenizers[name], {"content": "42"}, enable_thinking=True), tokenizers[name], enable_thinking=True
        )
        (reply,) = ModelClient(model).respond([Prompt([USER], 200)])
        got[name] = reply.text
    assert got == dict.fromkeys(got, "42")


def test_calls_follow_thinking(writing_calls):
    got = {}
    for name, tokenizer in writing_calls.items():
        call = {"id": "abcdefg00", "type": "function", "function": {"name": PACK[0], "arguments": PACK[1]}}
        text = thinking_turn(tokenizer, content="", tool_calls=[call])
        if text and "pack" in text:
            model = Writer(text, tokenizer, enable_thinking=True)
            (reply,) = ModelClient(model).respond([Prompt([USER], 2000, tools=TOOLS)])
            got[name] = (reply.thinking, calls_of(reply), reply.text)
    assert (got, len(got)) == (dict.fromkeys(got, ("Let me see.", [PACK], "")), 21)
