"""`--use_cache` resumes a killed run, and never mixes models."""

import pytest
import torch
from lm_eval.api.model import CachingLM

from support.engine_models import engine_lm, generate, instances, random_model, score

REQUESTS = instances("generate_until", [(f"prompt {n}", {"max_gen_toks": 1 + 9 * (n % 2)}) for n in range(4)])


def cached_run(model, path, **options):
    """The replies, and how many prompt tokens they took."""
    lm = engine_lm(model, **options)
    cache = CachingLM(lm, str(path / "cache.db"))
    try:
        return cache.generate_until(REQUESTS), lm.stats.prompt_tokens
    finally:
        cache.dbdict.close()


def test_a_killed_run_resumes_from_the_requests_that_had_ended(tmp_path):
    model, calls = random_model(), []
    expected = engine_lm(model).generate_until(REQUESTS)

    def kill(module, inputs):
        calls.append(inputs)
        if len(calls) == 8:  # Six passes at start-up, then the step that ends the one-token replies.
            raise KeyboardInterrupt

    hook = model.model.embed_tokens.register_forward_pre_hook(kill)
    with pytest.raises(KeyboardInterrupt):
        cached_run(model, tmp_path)
    hook.remove()
    assert cached_run(model, tmp_path) == (expected, 2 * len("prompt 0"))
    assert cached_run(model, tmp_path) == (expected, 0)


def nudged():
    model = random_model()
    model.model.layers[1].mlp.up_proj.weight.data[3, 5] += 1e-3
    return model


def penalised():
    model = random_model()
    model.generation_config.repetition_penalty = 1.3
    return model


@pytest.mark.parametrize(
    ("other", "options"),
    [
        (nudged, {}),
        (penalised, {}),
        (lambda: random_model().to(torch.bfloat16), {}),
        (lambda: random_model(rms_norm_eps=0.1), {}),
        (random_model, {"max_length": 50}),
        (random_model, {"think_end_token": "a"}),
    ],
)
def test_another_model_gets_no_old_replies_and_does_not_lose_them(tmp_path, other, options):
    replies, tokens = cached_run(random_model(), tmp_path)
    assert cached_run(other(), tmp_path, **options)[1] == tokens
    assert cached_run(random_model(), tmp_path) == (replies, 0)


def test_an_adapters_scale_is_part_of_the_fingerprint(peft):
    configs = [peft.LoraConfig(target_modules=["q_proj"], lora_alpha=alpha) for alpha in (8, 8, 16)]
    first, same, other = (engine_lm(peft.get_peft_model(random_model(), config)).fingerprint() for config in configs)
    assert first == same != other


def test_running_requests_does_not_change_the_fingerprint():
    lm = engine_lm(random_model())
    before = lm.fingerprint()
    generate(lm, ["a"])
    score(lm, [("a", "b")])
    assert lm.fingerprint() == before
