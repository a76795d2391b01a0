"""lm-eval's real SGLang class runs over a stand-in for the engine, written from the source of SGLang 1.0.1."""

import asyncio
import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import ANY

import pytest
from lm_eval.models import sglang_causallms
from transformers import AutoTokenizer

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.backends import connect, default_batch_size
from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.backends.request import Request
from support.api_requests import completion, completions, plain

SAMPLING_PARAMETERS = {
    *("max_new_tokens", "stop", "temperature", "top_p", "sampling_seed", "json_schema", "ebnf"),
    *("skip_special_tokens", "spaces_between_special_tokens"),
}
REPLY = "one, two. three"
load_tokenizer = cache(AutoTokenizer.from_pretrained)


class Engine:
    """Always writes `REPLY`, and gives each token the negative of its position as its log-probability."""

    def __init__(self, model_path, **_):
        self.tokenizer = load_tokenizer(model_path)
        self.tokenizer_manager = SimpleNamespace(tokenizer=self.tokenizer, max_req_input_len=3000)
        self.loop = asyncio.new_event_loop()
        self.asked, self.running, self.most_running = [], 0, 0

    async def async_generate(self, *, input_ids, sampling_params, return_logprob=False, logprob_start_len=None):
        if unknown := sampling_params.keys() - SAMPLING_PARAMETERS:
            raise TypeError(f"Unexpected keyword argument {unknown}")
        limit = sampling_params["max_new_tokens"]
        if len(input_ids) + limit > self.tokenizer_manager.max_req_input_len:
            raise ValueError("Requested token count exceeds the model's maximum context length.")
        self.asked.append(sampling_params)
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            for _ in range(limit):
                await asyncio.sleep(0)
        finally:
            self.running -= 1
        tokens = self.tokenizer.encode(REPLY)[:limit]
        text, reason = self.tokenizer.decode(tokens), "length" if len(tokens) == limit else "stop"
        for stop in sampling_params.get("stop", ()):
            text, reason = (text.partition(stop)[0], "stop") if stop in text else (text, reason)
        facts = {"finish_reason": {"type": reason}, "prompt_tokens": len(input_ids), "completion_tokens": len(tokens)}
        if return_logprob:
            start = logprob_start_len
            scored = [(-float(position), input_ids[position], None) for position in range(start + 1, len(input_ids))]
            facts["input_token_logprobs"] = [(None, input_ids[start], None), *scored]
        return {"text": text, "meta_info": facts}


@pytest.fixture
def sglang(tiny_model, monkeypatch):
    monkeypatch.setattr(sglang_causallms, "find_spec", lambda name: True)
    monkeypatch.setattr(sglang_causallms, "sgl", SimpleNamespace(Engine=Engine), raising=False)
    loaded = []

    def load(batch_size="auto", **arguments):
        loaded.append(sglang_causallms.SGLangLM(str(tiny_model), batch_size, **arguments))
        return connect(loaded[-1]), loaded[-1].model

    yield load
    for lm in loaded:
        lm.model.loop.close()


def test_each_request_ends_at_its_own_stop_strings_and_for_its_own_reason(sglang):
    asked = [plain("Go", until=["."]), plain("Go"), plain("Go", 2), plain("Go", until=[","])]
    replies = completions(sglang()[0], asked)
    assert [reply.text for reply in replies] == ["one, two", REPLY, "one,", "one"]
    assert [reply.cut_off for reply in replies] == [False, False, True, False]
    assert replies[2].usage == Usage(prompt_tokens=1, output_tokens=2, requests=1, seconds=ANY)


def test_the_model_has_its_name_and_gets_no_stored_replies_that_lm_eval_may_have_cut(sglang, tiny_model):
    backend, _ = sglang()
    assert backend.describe()["name"] == backend.describe()["tokenizer"] == str(tiny_model)
    assert backend.identity() == [str(tiny_model), *Backend(backend.lm).identity()[1:]]


@pytest.mark.parametrize(("batch_size", "most"), [("auto", 6), (2, 2), (1, 1)])
def test_requests_are_batched_unless_the_user_says_otherwise(sglang, batch_size, most):
    backend, engine = sglang(batch_size)
    completions(backend, [plain("Go")] * 6)
    assert engine.most_running == most
    assert [default_batch_size(name) for name in ("vllm", "vllm-vlm", "sglang", "hf")] == ["auto"] * 3 + [None]


def test_a_dialogues_next_turn_does_not_wait_for_a_slow_request(sglang):
    order, successors = [], [[plain("Go", 1)]]
    sglang()[0].complete(
        [plain("Go", 500), plain("Go", 1)],
        lambda index, _: order.append(index),
        lambda: successors.pop() if successors else [],
    )
    assert order == [1, 2, 0]


def test_the_context_is_the_engines_with_one_token_spare(sglang):
    backend, engine = sglang()
    capped, too_long = completions(backend, [plain(" a" * 2997), plain(" a" * 2999)])
    assert (engine.asked[0]["max_new_tokens"], capped.cut_off, too_long.too_long) == (2, True, True)
    assert completion(sglang(max_model_len=100)[0], plain(" a" * 99)).too_long


def test_only_the_continuation_is_scored(sglang):
    scored = completion(sglang()[0], Request("a b c", {}, continuation=" d e"))
    assert (scored.logprob, scored.tokens) == (-3 - 4, 2)


def test_constraints_and_seeds_reach_the_engine(sglang):
    backend, engine = sglang(grammar_backend="llguidance")
    sampled = replace(plain("Go", do_sample=True, temperature=0.7), seed=5)
    completions(backend, [plain("Go", json_schema={"type": "null"}), plain("Go", grammar='start: "a"'), sampled])
    assert backend.supports_grammar
    assert json.loads(engine.asked[0]["json_schema"]) == {"type": "null"}
    assert engine.asked[1]["ebnf"].endswith('\nstart: "a"')
    assert engine.asked[2]["sampling_seed"] == 5
    with pytest.raises(InputError, match="grammar_backend=llguidance"):
        completion(sglang()[0], plain("Go", grammar='start: "a"'))


def test_a_refused_request_is_explained_and_leaves_the_engine_empty(sglang):
    backend, engine = sglang()
    with pytest.raises(InputError, match="num_beams"):
        completions(backend, [plain("Go", 500), plain("Go", num_beams=2)])
    assert engine.running == 0
    assert completion(backend, plain("Go")).text == REPLY


def test_data_parallel_vllm_is_refused_with_the_command_that_serves_it():
    with pytest.raises(InputError, match="vllm serve MODEL --data-parallel-size 4"):
        connect(type("VLLM", (), {"data_parallel_size": 4})())
