"""What is sent to an API that speaks OpenAI's protocol, and what happens when it refuses a field."""

from unittest.mock import ANY

import pytest
from lm_eval.models.openai_completions import LocalChatCompletion, LocalCompletionsAPI, OpenAIChatCompletion
from lm_eval.models.sglang_generate_API import SGLANGGENERATEAPI
from transformers import AutoTokenizer

from lm_eval_ext.results.usage import Usage
from support.api_requests import CALL, TOOLS, after_call, chat, completion, completions, plain
from support.loopback import failed, said

SIGNATURE = {"extra_content": {"google": {"thought_signature": "abc"}}}


def test_the_body_and_the_identity_are_those_that_stored_replies_were_made_with(served):
    backend, received = served(lambda _: said("Hi."))
    completion(backend, chat())
    expected = {"messages": chat().context, "model": "m", "max_tokens": 8, "temperature": 0.0}
    assert received == [{**expected, "stop": None, "seed": 1234}]
    assert backend.identity() == ["m", backend.lm.base_url, 1234]


def test_a_sampled_request_has_its_own_seed(served):
    backend, received = served(lambda _: said("Hi."))
    completions(backend, [chat(seed=seed, do_sample=True, temperature=0.7) for seed in (0, 9)])
    assert [sent["seed"] for sent in received] == [0, 9]


def test_a_name_with_a_5_in_it_gets_the_tasks_settings(served):
    backend, received = served(lambda _: said("Hi."), OpenAIChatCompletion, model="Qwen2.5-7B")
    completion(backend, chat(until=["."]))
    assert [(sent["model"], sent["temperature"], sent["stop"]) for sent in received] == [("Qwen2.5-7B", 0, ["."])]
    assert (backend.describe()["sent"], backend.describe()["dropped"]) == ({"temperature": [0]}, [])


def test_refused_settings_are_dropped_once_and_recorded(served):
    def reasoning_model(sent):
        if "max_tokens" in sent:
            return failed(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        refused = [name for name in ("stop", "temperature") if name in sent]
        return failed(400, f"Unsupported value: '{refused[0]}'.") if refused else said("\nOne.\nTwo.", "length")

    backend, received = served(reasoning_model)
    replies = completions(backend, [chat(until=["\n"], top_p=0.9)] * 2)
    assert [(reply.text, reply.cut_off) for reply in replies] == [("\nOne.", False)] * 2
    assert (len(received), received[-1]["max_completion_tokens"]) == (5, 8)
    assert (backend.describe()["sent"], backend.describe()["dropped"]) == ({"top_p": [0.9]}, ["stop", "temperature"])


def test_an_error_that_only_mentions_a_setting_drops_nothing(served):
    refusal = failed(400, "Flagged: the temperature of a stop.")
    backend, received = served(lambda sent: refusal if sent["messages"][0]["content"] == "b" else said("Hi."))
    assert [bool(reply.refusal) for reply in completions(backend, [chat("b"), chat("a")])] == [True, False]
    assert (received[-1]["temperature"], backend.describe()["dropped"]) == (0, [])


def calling(sent):
    return said(None, "tool_calls", tool_calls=[{**CALL, "index": 0, **SIGNATURE}], reasoning_content="Hm.")


def test_the_providers_fields_go_back_where_they_came_from(served):
    backend, received = served(calling)
    completion(backend, after_call(completion(backend, chat(tools=TOOLS))))
    expected = {"role": "assistant", "content": "", "tool_calls": [CALL | SIGNATURE], "reasoning_content": "Hm."}
    assert received[1]["messages"][1] == expected
    assert completion(backend, chat()).provider_fields == {}


@pytest.mark.parametrize(
    ("message", "dropped"),
    [("'reasoning_content' is unsupported", ["reasoning_content"]), ("Bad.", ["extra_content", "reasoning_content"])],
)
def test_the_providers_fields_are_dropped_if_it_refuses_them(served, message, dropped):
    backend, _ = served(lambda sent: failed(400, message) if "reasoning_content" in str(sent) else calling(sent))
    assert completion(backend, after_call(completion(backend, chat(tools=TOOLS)))).tool_calls
    assert backend.describe()["dropped"] == dropped


def test_special_tokens_are_asked_for_where_the_model_thinks_in_them(served, tiny_model, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    tokenizer.add_tokens(["<|channel|>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    asked = []
    for folder in map(str, (tiny_model, tmp_path)):
        answer = {"choices": [{"text": "Hi."}]}, 200
        backend, received = served(
            lambda _, a=answer: a, LocalCompletionsAPI, model=folder, tokenizer_backend="huggingface"
        )
        completion(backend, plain("Hello."))
        asked.append(received[0].get("skip_special_tokens"))
        assert (backend.describe()["tokenizer"], received[0]["prompt"]) == (folder, [tokenizer.encode("Hello.")])
    assert asked == [None, False]


def test_sglangs_own_endpoint_is_read(served):
    facts = {"finish_reason": {"type": "length"}, "prompt_tokens": 3, "cached_tokens": 1, "completion_tokens": 8}
    backend, received = served(lambda _: ({"text": "Hi", "meta_info": facts}, 200), SGLANGGENERATEAPI)
    reply = completion(backend, plain("Hello.", json_schema={"type": "object"}))
    assert (reply.text, reply.cut_off, reply.usage) == ("Hi", True, Usage(3, 1, 8, 0, 1, ANY))
    assert received[0]["sampling_params"]["json_schema"] == '{"type": "object"}'


@pytest.mark.parametrize(("name", "was_sampled"), [("gpt-5", True), ("o3", True), ("Qwen2.5", True), ("gpt-4o", False)])
def test_replies_that_lm_eval_sampled_are_not_served_as_greedy_ones(served, name, was_sampled):
    for model_class, changes in ((OpenAIChatCompletion, was_sampled), (LocalChatCompletion, False)):
        backend, _ = served(lambda _: said("Hi."), model_class, model=name)
        assert (backend.identity() != [name, backend.lm.base_url, 1234]) is changes


def test_a_server_that_takes_one_call_a_turn_gets_them_in_turn(served):
    def llama(sent):
        several = any(len(message.get("tool_calls", ())) > 1 for message in sent["messages"])
        return failed(400, "One call at a time.") if several else said("Done.")

    calls = [CALL | {"id": key} for key in "abc"]
    results = [{"role": "tool", "tool_call_id": key, "content": key} for key in "abc"]
    history = [*chat().context, {"role": "assistant", "content": "", "tool_calls": calls}, *results]
    backend, received = served(llama)
    assert completion(backend, plain(history, tools=TOOLS)).text == "Done."
    assert [message["tool_calls"] for message in received[-1]["messages"][1::2]] == [[call] for call in calls]
    assert received[-1]["messages"][2::2] == results
