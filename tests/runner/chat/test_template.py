import datetime

import pytest

from lm_eval_ext.api import Prompt
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.generation import GenerationConfig, configure
from support.scripted import ScriptedLM
from support.templates import CHAT, TURNS, Writer, ask, tokenizer_with, tool


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (TURNS, "<system>Rules.<user>Hello.<assistant>"),
        ("{{ raise_exception('no') if messages[0].role == 'system' }}" + TURNS, "<user>Rules.\n\nHello.<assistant>"),
        (TURNS.replace("in messages", "in messages if m.role != 'system'"), "<user>Rules.\n\nHello.<assistant>"),
        (None, "System: Rules.\n\nUser: Hello.\n\nAssistant:"),
    ],
)
def test_a_system_message_always_reaches_the_model(template, expected):
    lm = ScriptedLM(lambda _: "Hi.", tokenizer_with(template))
    ask(lm, CHAT, 5)
    assert lm.prompts == [expected]


@pytest.mark.parametrize("start", ["", "\n", "  {% set x = 1 %}\n"])
def test_a_template_is_told_a_fixed_date_and_is_otherwise_unchanged(start):
    clock = "{{ strftime_now('%d %b %Y, %A %-d/%m %H:%M') if strftime_now is defined }}"
    model = Writer("", tokenizer_with(start + clock + TURNS))
    ModelClient(model).respond([configure(Prompt(CHAT, 5), GenerationConfig(date=datetime.date(2024, 3, 9)))])
    expected = tokenizer_with(start + "09 Mar 2024, Saturday 9/03 00:00" + TURNS)
    assert model.prompts == [expected.apply_chat_template(CHAT, tokenize=False, add_generation_prompt=True)]


def test_the_date_reaches_the_one_of_several_templates_that_is_chosen():
    templates = {name: name + " {{ strftime_now('%Y') }}" for name in ("default", "tool_use", "other")}
    date = datetime.date(2024, 3, 9)
    plain, named = (ModelClient(Writer("", tokenizer_with(templates)), name).formatter for name in (True, "other"))
    texts = [
        one.template.render(CHAT, tools, date=date) for one, tools in ((plain, []), (plain, [tool("f")]), (named, []))
    ]
    assert texts == ["default 2024", "tool_use 2024", "other 2024"]


def test_a_model_is_shown_its_calls_as_it_wrote_them_if_the_template_writes_none():
    asks = '{{ tools }} Write <tool_call> and an object with "name" and "arguments".'
    text = 'Sure. <tool_call>{"name":"f","arguments":{}}</tool_call>'
    model = Writer(text, tokenizer_with(asks + TURNS))
    reply = ask(model, CHAT, 99, tools=[tool("f")])
    call = {"id": reply.tool_calls[0].id, "type": "function", "function": {"name": "f", "arguments": {}}}
    said = {"role": "assistant", "content": reply.text, "tool_calls": [call], "provider_fields": reply.provider_fields}
    ask(model, [*CHAT, said, {"role": "tool", "content": "Done."}], 99, tools=[tool("f")])
    assert model.prompts[-1].endswith(f"<assistant>{text}<tool>Done.<assistant>")


def test_a_template_that_refuses_every_version_of_a_conversation_is_quoted():
    with pytest.raises(InputError, match="refuses this task's conversation: Never"):
        ask(Writer("", tokenizer_with("{{ raise_exception('Never') }}")), CHAT, 5)


def test_a_chat_api_is_never_sent_an_empty_reply():
    formatter = ModelClient(Writer("")).formatter
    formatter.backend.chat = True
    sent = formatter.render(configure(Prompt([*CHAT, {"role": "assistant", "content": " "}]), GenerationConfig()))
    assert sent == [*CHAT, {"role": "assistant", "content": "(no reply)"}]
