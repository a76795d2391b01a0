import pytest

from support.scripted import ScriptedLM
from support.templates import CHAT, TURNS, ask, tokenizer_with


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
