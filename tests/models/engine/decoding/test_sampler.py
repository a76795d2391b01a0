"""The batched sampler draws from the distribution that transformers' processors give."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from lm_eval_ext.models.engine.decoding.sampler import SamplingParams, TokenChoice, choose
from support.engine_models import engine_lm, generate, random_model

DRAWS = 400
WARPERS = {
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}
SETTINGS = [
    {},
    {"top_k": 1},
    {"temperature": 3.0, "top_k": 70},
    {"top_p": 0.6},
    {"min_p": 0.2},
    {"repetition_penalty": 1.7, "temperature": 2.0, "top_k": 20, "top_p": 0.8, "min_p": 0.1},
]


def test_rows_with_different_settings_share_a_batch_and_each_gets_its_own_distribution():
    logits = 2 * torch.randn(1, 101, generator=torch.Generator().manual_seed(0))
    seen = np.arange(101) % 3 == 0
    bits = np.packbits(seen, bitorder="little")
    rows = [(SamplingParams(**it), (draw + 0.5) / DRAWS) for draw in range(DRAWS) for it in SETTINGS]
    choices = [TokenChoice(row, params, draw, seen=bits) for row, (params, draw) in enumerate(rows)]
    tokens = choose(logits.expand(len(rows), -1), choices).view(DRAWS, -1)
    for settings, drawn in zip(SETTINGS, tokens.T, strict=True):
        processors = transformers.LogitsProcessorList(WARPERS[name](value) for name, value in settings.items())
        expected = processors(torch.from_numpy(np.flatnonzero(seen))[None], logits.clone()).softmax(-1)[0]
        assert (drawn.bincount(minlength=101) / DRAWS - expected).abs().max() <= 1.01 / DRAWS
        assert expected[drawn].min() > 0
        alone = [TokenChoice(row, SamplingParams(**settings), (row + 0.5) / DRAWS, seen=bits) for row in range(DRAWS)]
        assert torch.equal(choose(logits.expand(DRAWS, -1), alone), drawn)


@pytest.mark.parametrize("layout", ["exact", "static"])
def test_planning_ahead_and_drafting_give_the_replies_of_plain_steps(layout):
    settings = [
        {},
        {"repetition_penalty": 1.2},
        {"temperature": 0.4, "top_p": 0.9, "seed": 3},
        {"no_repeat_ngram_size": 3},
        {"grammar": 'start: ("call(" /[a-c]{2,9}/ ") and ")+'},
        {"grammar": "start: /[ab]+/", "temperature": 1.0, "repetition_penalty": 1.1, "seed": 4},
        {"until": ["e", "a", "7"]},
    ]
    requests = [(prompt, own) for prompt in ("abab" * 5, "call(ab) and call(") for own in settings]
    model, replies = random_model(vocab_size=97), []
    for changes in (
        {"max_seqs": 1, "max_logits": 1},
        {"plan_ahead_seqs": 1},
        {"plan_ahead_seqs": math.inf, "overhead": 999},
    ):
        lm = engine_lm(model, layout=layout)
        engine = lm.ensure_engine()
        engine.limits = replace(engine.limits, **changes)
        replies.append(generate(lm, requests, max_gen_toks=24))
    assert replies[0] == replies[1] == replies[2]
