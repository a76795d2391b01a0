"""`generate_stream` reports each request as it ends, and takes further requests while it runs."""

from unittest import mock

import pytest
import torch

from support.engine_models import engine_lm, generate, random_model, reference_lm

ROUTES = {"exact": {}, "static": {"layout": "static"}, "hf": {"engine": False, "batch_size": 3}}
routes = pytest.mark.parametrize("route", ROUTES)


@pytest.fixture(scope="module")
def model():
    return random_model(vocab_size=97)


def stream(lm, arguments):
    results = {}
    lm.generate_stream(arguments, results.__setitem__)
    return [results[index] for index in range(len(arguments))]


@routes
def test_next_turns_join_the_run_and_find_their_prefix(model, route):
    lm, settings = engine_lm(model, **ROUTES[route]), {"max_gen_toks": 5}
    prompts, results, pending = [letter * 20 for letter in "abcd"], {}, []

    def on_finish(index, result):
        results[index] = result
        if len(prompts[index]) < 40:
            pending.append(f"{prompts[index]}{result.text} and then")

    def more():
        prompts.extend(added := [pending.pop() for _ in list(pending)])
        return [(prompt, settings) for prompt in added]

    lm.generate_stream([(prompt, settings) for prompt in prompts], on_finish, more)
    assert len(prompts) == 12
    assert [results[index].text for index in range(12)] == generate(reference_lm(model), prompts, **settings)
    assert all(results[index].prompt_tokens == len(prompt) for index, prompt in enumerate(prompts))
    computed = {results[index].prompt_tokens - results[index].cached_tokens for index in range(4, 12)}
    assert computed == ({34, 48} if route == "hf" else {len(". and then")})


@routes
def test_a_result_says_whether_its_limit_ended_it(model, route):
    lm = engine_lm(model, **ROUTES[route])
    (free,) = generate(lm, ["a dog"])
    stop = next(at for at in range(2, 12) if free[at] not in free[:at])
    limits = [("a dog", {"max_gen_toks": limit, "until": [free[stop]]}) for limit in (stop, stop + 1, 12)]
    found = [(it.text, it.cut_off, it.output_tokens) for it in stream(lm, limits)]
    assert found == [(free[:stop], True, stop), *[(free[:stop], False, stop + 1)] * 2]


@routes
def test_a_requests_own_seed_alone_decides_its_sample(model, route):
    def sample(*seeds):
        torch.manual_seed(len(seeds))
        requests = [("a dog", {"max_gen_toks": 9, "temperature": 1.5, "seed": seed}) for seed in seeds]
        return [result.text for result in stream(engine_lm(model, **ROUTES[route]), requests)]

    first, second = sample(0, 1)
    assert sample(5, 1, 0, 0)[1:] == [second, first, first] and first != second


@pytest.mark.parametrize("more", [{}, {"grammar": "start: /[a-f]{6}/"}, {"typical_p": 0.9}])
def test_seeded_requests_share_a_batch_on_hfs_path_where_the_engines_sampler_serves_them(model, more):
    settings = {"max_gen_toks": 9, "temperature": 1.5, "top_p": 0.9, "repetition_penalty": 1.3} | more
    requests = [("a dog", settings | {"seed": seed}) for seed in (0, 1, 0)]
    lm = engine_lm(model, **ROUTES["hf"])
    with mock.patch.object(lm, "_model_generate", wraps=lm._model_generate) as calls:
        texts = [result.text for result in stream(lm, requests)]
    assert texts[0] == texts[2] != texts[1]
    assert calls.call_count == (3 if "typical_p" in more else 1)
    assert "typical_p" in more or texts == [result.text for result in stream(engine_lm(model), requests)]


def test_dialogues_that_outgrow_the_kv_cache_start_later_and_are_seldom_computed_again(model):
    lm, settings = engine_lm(model, cache_tokens=1000, max_length=128), {"max_gen_toks": 4, "min_new_tokens": 4}
    prompts, pending, lengths = [f"{number:02}"[::-1] * 12 for number in range(60)], [], []

    def on_finish(index, result):
        if len(history := prompts[index] + result.text) < 64:
            pending.append(history + "then" * 2)
        else:
            lengths.append(len(history))

    def more():
        prompts.extend(added := [pending.pop() for _ in list(pending)])
        return [(prompt, settings) for prompt in added]

    lm.generate_stream([(prompt, settings) for prompt in prompts], on_finish, more)
    assert len(lengths) == 60
    assert lm.stats.computed_prompt_tokens + 3 * len(prompts) < 1.3 * sum(lengths)


def test_a_callbacks_lack_of_memory_is_not_taken_for_the_engines(model):
    def on_finish(index, result):
        raise MemoryError

    with pytest.raises(MemoryError):
        engine_lm(model).generate_stream([("a", {"max_gen_toks": 2})], on_finish)
