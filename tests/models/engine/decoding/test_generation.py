"""Generation settings behave as in `hf`."""

import copy
from collections import Counter

import pytest
import torch

from lm_eval_ext.errors import InputError
from support.engine_models import assert_same_scores, engine_lm, generate, instances, random_model, reference_lm, score

PROMPTS = ["the cat sat", "the cat ran off", "a dog", "xyzzy " * 5]


@pytest.fixture
def model():
    """Its replies are printable, as it has only the first of the tokenizer's ids."""
    return random_model(vocab_size=97)


def agree(model, options=None, **settings):
    ours = engine_lm(model, **options or {})
    replies = generate(ours, PROMPTS, **settings)
    assert replies == generate(reference_lm(model, **options or {}), PROMPTS, **settings)
    assert ours.stats.generated_tokens
    return replies


def test_stop_strings_end_a_reply_early(model):
    free = agree(model)
    stopped = agree(model, until=[free[0][3:5], free[2][6]])
    assert len(stopped[0]) <= 3 and len(stopped[2]) <= 6


def test_each_of_a_checkpoints_end_tokens_ends_a_reply(model):
    free = agree(model)
    model.generation_config.eos_token_id = [0, *engine_lm(model).tok_encode(free[0][4] + free[1][2])]
    assert all(len(reply) <= 5 for reply in agree(model)[:2])


@pytest.mark.parametrize(
    "settings",
    [{"repetition_penalty": 5.0}, {"no_repeat_ngram_size": 1}, {"suppress_tokens": list(range(1, 60))}],
    ids=lambda settings: next(iter(settings)),
)
def test_penalties_hold_from_the_request_and_from_the_checkpoint(model, settings):
    free, asked = agree(model, max_gen_toks=30), agree(model, max_gen_toks=30, **settings)
    model.generation_config.update(**settings)
    assert agree(model, max_gen_toks=30) == asked != free


def test_min_new_tokens_and_max_length_count_from_each_prompt(model):
    model.generation_config.eos_token_id = list(range(60))
    assert all(len(reply) >= 6 for reply in agree(model, min_new_tokens=6))
    assert len(agree(model, max_length=33, min_new_tokens=3)[3]) == 3


@pytest.mark.parametrize("engine", [True, False])
def test_a_requests_limit_wins_over_the_checkpoints(model, engine):
    model.generation_config.max_new_tokens = 40
    assert len(generate(engine_lm(model, engine=engine), PROMPTS[:1], max_gen_toks=3)[0]) == 3


def test_thinking_is_stripped_by_its_end_token_or_its_text(model):
    free = agree(model)[0]
    mark = next(character for character in free[3:] if character.isalpha())
    for end in (mark, engine_lm(model).tok_encode(mark)[0]):
        assert agree(model, {"think_end_token": end})[0] == free.split(mark)[-1].lstrip()


def test_sampling_follows_the_seed_and_not_the_layout(model):
    def sample(seed, **options):
        torch.manual_seed(seed)
        return generate(engine_lm(model, **options), PROMPTS[:1] * 4, temperature=1.5)

    replies = sample(1)
    assert replies == sample(1, layout="static") == sample(1, cache_tokens=30) != sample(2)
    assert len(set(replies)) == 4


def test_samples_follow_the_models_distribution_after_temperature_and_top_k(model):
    lm = engine_lm(model)
    top = model(torch.tensor([lm.tok_encode("a dog")])).logits[0, -1].detach().topk(3)
    torch.manual_seed(0)
    counts = Counter(generate(lm, ["a dog"] * 1500, max_gen_toks=1, temperature=0.3, top_k=3))
    shares = [counts.pop(lm.tok_decode([token]), 0) / 1500 for token in top.indices.tolist()]
    assert shares == pytest.approx((top.values / 0.3).softmax(0).tolist(), abs=0.04)
    assert not counts


def test_a_lora_adapter_is_applied(model, peft):
    config = peft.LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    adapted = peft.get_peft_model(copy.deepcopy(model), config)
    assert agree(adapted) != agree(model)
    assert_same_scores(score(engine_lm(adapted), [("ab", "cd")]), score(reference_lm(adapted), [("ab", "cd")]))


def test_a_reply_that_loops_takes_fewer_steps_than_tokens(model):
    lm = engine_lm(model)
    assert generate(lm, ["a dog"], max_gen_toks=80, sequence_bias=[[[5], 100.0]]) == ["e" * 80]
    assert lm.stats.steps < 20


def test_an_empty_prompt_starts_from_the_prefix_token(model):
    assert generate(engine_lm(model), [""]) == generate(reference_lm(model), ["<end>"])


def test_no_requests_give_no_results(model):
    lm = engine_lm(model)
    assert generate(lm, []) == score(lm, []) == lm.loglikelihood_rolling([]) == []
    assert lm.loglikelihood_rolling(instances("loglikelihood_rolling", [("",)])) == [0]


@pytest.mark.parametrize("limit", [0, 96])
def test_a_limit_that_leaves_no_reply_or_no_prompt_is_refused(model, limit):
    with pytest.raises(InputError, match="max_gen_toks"):
        generate(engine_lm(model), PROMPTS, max_gen_toks=limit)


@pytest.mark.parametrize("option", [{"engine": "maybe"}, {"layout": "paged"}, {"cache_tokens": 0}])
def test_bad_options_are_named(model, option):
    with pytest.raises(InputError, match=next(iter(option))):
        engine_lm(model, **option)
