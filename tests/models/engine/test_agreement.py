"""In float32 the engine gives `hf`'s results, whatever the model, the layout and the way requests overlap."""

import dataclasses
import json
import math
from functools import cache
from unittest import mock

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lm_eval.models.huggingface import HFLM

from lm_eval_ext.models.engine import cpu
from lm_eval_ext.models.engine.attention import block_plan
from lm_eval_ext.models.engine.attention.block_plan import PairShape
from lm_eval_ext.models.engine_lm import EngineLM
from support.engine_models import (
    MAX_LENGTH,
    SHAPES,
    assert_same_scores,
    engine_lm,
    generate,
    instances,
    random_model,
    reference_lm,
    score,
)


@st.composite
def prefix_trees(draw):
    """Each prompt goes on from some part of an earlier one, by nothing, a little or a lot."""
    prompts = [draw(st.text("abc", min_size=1, max_size=60))]
    for _ in range(draw(st.integers(1, 7))):
        parent = draw(st.sampled_from(prompts))
        kept = draw(st.sampled_from([len(parent), draw(st.integers(1, len(parent)))]))
        prompts.append(parent[:kept] + draw(st.text("abc", max_size=4)) * draw(st.sampled_from([1, 1, 12])))
    return prompts


AWKWARD = ["abcabc", "abcabc", "abc", "a", "ab" * MAX_LENGTH, "ab" * MAX_LENGTH + "c", *("cab" * 20 + x for x in "abc")]


@cache
def models(shape):
    """The exact layout as on a CPU, the static layout, and the exact layout without its kernel."""
    model = random_model(shape)
    ours = [engine_lm(model, layout=layout, cache_tokens=256) for layout in ("exact", "static", "exact")]
    with mock.patch.object(cpu, "attention_kernel", return_value=None):
        ours[-1].ensure_engine()
    return reference_lm(model), ours


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    """So that short prompts are cut up too."""
    shapes = (PairShape(64, 16, 24), PairShape(4, 8, 2), PairShape(1, 8, 1))
    monkeypatch.setattr(block_plan, "PAIR_SHAPES", shapes)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=6)
@given(prompts=prefix_trees(), step=st.sampled_from([7, 50, 128]), ahead=st.sampled_from([1, 3, math.inf]))
@example(prompts=AWKWARD, step=128, ahead=1)
def test_random_prefix_trees_give_hfs_results_in_both_layouts(shape, prompts, step, ahead):
    reference, ours = models(shape)
    requests = [(prompt, {"max_gen_toks": 3 + 4 * (index % 4)}) for index, prompt in enumerate(prompts)]
    pairs = [(prompt, choice) for prompt in ["", *prompts] for choice in ("a", "b", "cab" * 3)]
    texts = instances("loglikelihood_rolling", [(prompt,) for prompt in prompts])
    replies, scores = generate(reference, requests), score(reference, pairs)
    totals = reference.loglikelihood_rolling(texts)
    for lm in ours:
        engine = lm.ensure_engine()
        engine.limits = dataclasses.replace(engine.limits, max_tokens=step, max_logits=step // 2, plan_ahead_seqs=ahead)
        assert generate(lm, requests) == replies
        assert_same_scores(score(lm, pairs), scores)
        assert lm.loglikelihood_rolling(texts) == pytest.approx(totals, abs=1e-3)


def test_real_prompts_give_hfs_results_on_a_real_model(shared):
    lines = (shared / "benchmarks/shopping_mmlu/data/development.json").read_text(encoding="utf-8").splitlines()
    prompts = sorted((json.loads(line)["input_field"] for line in lines), key=len)[:24:4]
    reference = HFLM("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", dtype="float32")
    ours = EngineLM(reference.model, tokenizer=reference.tokenizer)
    pairs = [(prompt, choice) for prompt in prompts[:3] for choice in (" 1", " a kind of switch")]
    assert generate(ours, prompts, max_gen_toks=8) == generate(reference, prompts, max_gen_toks=8)
    assert_same_scores(score(ours, pairs), score(reference, pairs))
    long = instances("loglikelihood_rolling", [(max((json.loads(it)["input_field"] for it in lines), key=len)[:2000],)])
    assert ours.loglikelihood_rolling(long) == pytest.approx(reference.loglikelihood_rolling(long), abs=1e-3)
    assert ours.use_engine


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_as_close_to_float32_as_in_hf_even_where_scores_are_huge(dtype):
    model = random_model("qwen2", rope_theta=1e12, head_dim=16)
    for layer in model.model.layers:
        # The slowest rotary pair stands still, so this adds 1,600 to every score, as Qwen's biases can.
        layer.self_attn.q_proj.bias.data[7::16] = layer.self_attn.k_proj.bias.data[7::16] = 80
        layer.self_attn.q_proj.weight.data[7::8] = layer.self_attn.k_proj.weight.data[7::8] = 0
    pairs = [("abc" * 20 + start, "cabbac") for start in "abcdefghijklmnop"]
    truth = score(reference_lm(model.to(dtype).float()), pairs)
    errors = []
    for lm in (reference_lm(model.to(dtype), softmax_dtype="float32"), ours := engine_lm(model)):
        errors.append(sum(abs(found[0] - true[0]) for found, true in zip(score(lm, pairs), truth, strict=True)))
    assert ours.use_engine
    assert errors[1] < 2 * errors[0]


@pytest.mark.parametrize("way", ["kernel", "blocks", "static"])
@pytest.mark.parametrize("step", [16, 128])
def test_a_request_that_overflows_spoils_none_that_shares_its_step_or_its_prefix(way, step, monkeypatch, caplog):
    if way == "blocks":
        monkeypatch.setattr(cpu, "attention_kernel", lambda kv_cache: None)
    model = random_model(num_hidden_layers=3)
    lm, reference = engine_lm(model, layout="static" if way == "static" else "exact"), reference_lm(model)
    model.get_input_embeddings().weight.data[lm.tok_encode("#")] = torch.inf
    engine = lm.ensure_engine()
    engine.limits = dataclasses.replace(engine.limits, max_tokens=step)
    broken, sound = "abc" * 20 + "#ab" * 9, [*("abc" * 20 + tail for tail in ("a", "bcab", "cc")), "cb" * 16]
    scores = score(lm, [(prompt, "ab") for prompt in (broken, *sound)])
    assert math.isnan(scores[0][0]) and "NaN" in caplog.text
    assert_same_scores(scores[1:], score(reference, [(prompt, "ab") for prompt in sound]))
    assert generate(lm, [broken, *sound])[1:] == generate(reference, sound)
