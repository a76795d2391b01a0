import pytest

from lm_eval_ext.api import Prompt, drive
from lm_eval_ext.runner.backends.request import Completion, Request
from lm_eval_ext.runner.chat.parser import ReplyParser
from lm_eval_ext.runner.chat.thinking import reply_from_chat_api, reply_from_text_model
from lm_eval_ext.runner.chat.thinking_tags import COMMON_TAGS
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.generation import GenerationConfig, configure
from support.templates import CHAT, TURNS, Writer, ask, real_tokenizer, tokenizer_with

THINK = COMMON_TAGS[0]
# Its words mark the thinking, and its closer also ends the answer.
SPELLED = (
    "{% for m in messages %}<|o|>{{ m.role }}<|s|>{% if m.role == 'assistant' %}"
    "{% if thinking is not false %}<|o|>muse<|s|>{{ m.reasoning_content }}<|c|>muse<|s|>{% endif %}<|o|>say<|s|>"
    "{% endif %}{{ m.content }}<|c|>say<|s|><|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|o|>assistant<|s|><|o|>{{ 'say' if thinking is false else 'muse' }}<|s|>{% endif %}"
)


@pytest.mark.parametrize(
    ("template", "opener"),
    [(TURNS + "{# <think> #}", "<think>"), (TURNS + "{# <think> #}", "\n<think>"), (TURNS + "<think>", "")],
)
@pytest.mark.parametrize("budget", [1, 12, 100])
def test_thinking_has_its_own_budget_and_is_stripped(template, opener, budget):
    model = Writer(f"{opener}Let me see. Yes.</think>\n\n7. More", tokenizer_with(template))
    reply = ask(model, CHAT, budget, stop=["."])
    assert (reply.text, reply.thinking) == ("7", "Let me see. Yes.")


@pytest.mark.parametrize(("thinking", "start"), [(True, "Hm.<|c|>muse<|s|><|o|>say<|s|>"), (False, "")])
def test_tags_that_are_spelled_in_words_are_learned(thinking, start):
    reply = ask(Writer(f"{start}42<|c|>say<|s|>", tokenizer_with(SPELLED), thinking=thinking), CHAT, 50)
    assert (reply.thinking, reply.text) == ("Hm." * thinking, "42")


def test_unfinished_thinking_is_no_answer():
    prompt = configure(Prompt(CHAT, 20), GenerationConfig(thinking_tokens=30))
    (reply,) = ModelClient(Writer("<think>" + "on and " * 99, tokenizer_with(TURNS))).respond([prompt])
    assert (reply.missing, reply.text) == (True, "")


def test_a_channel_header_does_not_use_up_a_short_answers_tokens(shared):
    model = Writer("<|channel|>final<|message|>2", real_tokenizer(shared, "openai-gpt-oss-120b"))
    assert ask(model, CHAT, 1).text == "2"


def test_a_blank_line_after_thinking_that_the_prompt_closed_is_no_part_of_the_answer():
    assert ask(Writer("\n\n2", tokenizer_with(TURNS + "<think></think>")), CHAT, 9).text == "2"


def test_a_plain_prompts_reply_keeps_its_white_space():
    model = Writer(" 2", tokenizer_with(TURNS + "{# <think> #}"))
    assert (ask(model, "Answer:", 1).text, len(model.prompts)) == (" ", 1)


def run(exchange, *completions):
    left = list(completions)
    reply = drive(exchange, lambda _: [left.pop(0)])
    assert not left
    return reply


@pytest.mark.parametrize(("then", "expected"), [("", ("", "Paris.")), ("</think>", ("Paris.", ""))])
def test_a_model_that_ends_its_turn_inside_the_prompts_opener_has_answered(then, expected):
    exchange = reply_from_text_model(Request("<think>", {}), "<think>", "", 99, ReplyParser(THINK))
    reply = run(exchange, Completion("Paris."), Completion(""), Completion(then))
    assert (reply.thinking, reply.text) == expected


def from_api(*completions, tags=None):
    return run(reply_from_chat_api(Request(CHAT, {"max_gen_toks": 1}), 99, ReplyParser(tags)), *completions)


@pytest.mark.parametrize(
    "completion",
    [
        Completion("\n\n2", thinking="Hm."),
        Completion("\n\n2"),
        Completion("Hm.</think> 2"),
        Completion("<think>Hm.</think>\n<think>So.</think>\n2"),
        Completion("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>2"),
    ],
)
def test_an_apis_answer_has_no_framing(completion):
    assert from_api(completion).text == "2"


def test_an_api_whose_template_opens_the_thinking_gets_the_thinking_budget():
    short, long = Completion("Well", cut_off=True), Completion("Well, 3 or", cut_off=True)
    assert from_api(short, Completion("Well, so.</think>2"), tags=THINK).text == "2"
    assert from_api(short, long, tags=THINK).missing


def test_a_refusal_is_not_asked_again_and_an_apis_fields_are_passed_on():
    reply = from_api(Completion(cut_off=True, refusal="filtered", malformed_call=True, provider_fields={"a": 1}))
    assert (reply.refusal, reply.malformed_call, reply.provider_fields) == ("filtered", True, {"a": 1})
