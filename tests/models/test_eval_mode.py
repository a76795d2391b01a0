"""A model that was left in training mode is evaluated without dropout, and gets its mode back."""

import pytest
from transformers import AutoModelForCausalLM

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.fp8 import inc
from lm_eval_ext.models.gaudi_hf import GaudiHF
from support.engine_models import engine_lm, generate, instances, random_model, score
from support.models import save_model, scores

PROMPTS = ["abc" * 9, "abc" * 9 + "d", "ba"]
PAIRS = [(prompt, "ab") for prompt in PROMPTS]


def with_dropout(**options):
    return engine_lm(random_model("gpt2", resid_pdrop=0.5, attn_pdrop=0.5), GaudiHF, **options)


def results(lm):
    texts = instances("loglikelihood_rolling", [(prompt,) for prompt in PROMPTS])
    return score(lm, PAIRS), generate(lm, PROMPTS), lm.loglikelihood_rolling(texts, disable_tqdm=True)


def modes(lm):
    return [module.training for module in lm.model.modules()]


@pytest.mark.parametrize("options", [{}, {"layout": "static"}, {"engine": False}])
def test_training_mode_gives_the_results_of_eval_mode_and_is_restored_layer_by_layer(options):
    lm = with_dropout(**options)
    lm.model.train().transformer.h[0].eval()
    before = modes(lm)
    assert results(lm) == results(with_dropout(**options))
    assert modes(lm) == before
    assert lm.use_engine == options.get("engine", True)


def test_the_mode_is_restored_after_an_error():
    lm = with_dropout()
    lm.model.train()
    with pytest.raises(InputError, match="max_gen_toks"):
        generate(lm, PROMPTS, max_gen_toks=10_000)
    assert all(modes(lm))


def test_toggling_the_mode_keeps_the_prefix_cache_and_the_fingerprint():
    lm = with_dropout()
    score(lm, PAIRS[:1])
    fingerprint, computed = lm.fingerprint(), lm.stats.computed_prompt_tokens
    for training in (True, False):
        lm.model.train(training)
        score(lm, PAIRS[:1])
        assert lm.fingerprint() == fingerprint
    # Only the two positions that predict the continuation run again.
    assert lm.stats.computed_prompt_tokens - computed == 2 * 2


def test_fp8_is_calibrated_without_dropout(own_folders, monkeypatch):
    folder, measure = save_model("model", attention_dropout=0.5), inc.measure
    expected = scores(GaudiHF(folder, fp8=True))
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(own_folders / "empty"))
    monkeypatch.setattr(inc, "measure", lambda model, *rest: measure(model.train(), *rest))
    lm = GaudiHF(folder, fp8=True)
    assert scores(lm) == expected
    assert lm.model.training


def test_a_model_that_is_passed_in_keeps_its_training_mode(tiny_model):
    model = AutoModelForCausalLM.from_pretrained(tiny_model).train()
    GaudiHF(model, tokenizer=str(tiny_model))
    assert all(module.training for module in model.modules())
