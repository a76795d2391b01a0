"""Reuse, memory and the number of graphs."""

import logging
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.engine import cpu, memory
from lm_eval_ext.models.engine.kv_cache import KVCache
from lm_eval_ext.models.engine.prompt import PromptImage, TokenPrompt
from lm_eval_ext.models.engine_lm import EngineLM
from support.engine_models import assert_same_scores, engine_lm, generate, random_model, reference_lm, score


@pytest.fixture
def model():
    return random_model(vocab_size=97)


def distinct(count, length):
    return [f"{index:04}"[::-1] * (length // 4) for index in range(count)]


def test_a_shared_prefix_is_computed_once_and_the_saving_is_logged(model, caplog):
    lm = engine_lm(model)
    with caplog.at_level(logging.INFO, "lm_eval.ext"):
        generate(lm, ["h" * 50 + letter * 10 for letter in "abcd"])
    assert lm.stats.computed_prompt_tokens == 50 + 4 * 10
    assert "reused 150 of 240 prompt tokens" in caplog.text


def test_the_next_turn_of_a_dialogue_computes_only_what_is_new(model):
    lm, prompts = engine_lm(model), distinct(3, 60)
    turns = [f"{prompt}{reply}more" for prompt, reply in zip(prompts, generate(lm, prompts), strict=True)]
    before = lm.stats.computed_prompt_tokens
    assert generate(lm, turns) == generate(reference_lm(model), turns)
    assert lm.stats.computed_prompt_tokens - before == 3 * len(".more")


def test_the_kv_cache_grows_for_dialogues_and_not_with_the_number_of_requests(model, monkeypatch):
    monkeypatch.setattr(memory, "CPU_SLOTS", 512)
    monkeypatch.setattr(memory, "MIN_SLOTS", 64)
    lm, prompts = engine_lm(model), distinct(100, 64)
    generate(lm, prompts[:2], max_gen_toks=1)
    assert lm._engine._kv_cache.size == 256
    lm.release()
    generate(lm, prompts, max_gen_toks=1)
    assert lm._engine._kv_cache.size == 512
    generate(lm, [prompt + "next" for prompt in prompts], max_gen_toks=1)
    before = lm.stats.computed_prompt_tokens
    generate(lm, [prompt + "next, last" for prompt in prompts], max_gen_toks=1)
    assert lm.stats.computed_prompt_tokens - before == 100 * len(", last")


def test_scoring_ten_times_the_requests_takes_the_same_kv_cache_and_still_computes_each_prefix_once(model):
    sizes = []
    for groups in (15, 150):
        lm = engine_lm(model)
        score(lm, [(head + tail * 9, "z") for head in distinct(groups, 60) for tail in "abc"])
        assert lm.stats.computed_prompt_tokens <= groups * (60 + 3 * 9)
        sizes.append(lm._engine._kv_cache.size)
    assert sizes == [memory.MIN_SLOTS] * 2


def test_weights_are_copied_once_and_only_for_work_that_pays_for_it(model, monkeypatch):
    copies = Mock(wraps=torch.ops.mkldnn._reorder_linear_weight)
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", copies)
    lm, prompts = engine_lm(model), distinct(40, 60)
    generate(lm, ["abc"], max_gen_toks=1)
    assert not copies.called
    assert generate(lm, prompts) == generate(reference_lm(model, batch_size=40), prompts)
    assert copies.call_count == sum(isinstance(module, torch.nn.Linear) for module in model.modules()) * cpu.has_avx()


@pytest.mark.parametrize("layout", ["exact", "static"])
def test_replies_that_outgrow_the_kv_cache_are_preempted_and_resume(model, layout):
    prompts = distinct(6, 8)
    replies = generate(engine_lm(model, layout=layout, cache_tokens=200), prompts, max_gen_toks=80)
    assert replies == generate(reference_lm(model, batch_size=6), prompts, max_gen_toks=80)


def fail_above(model, tokens):
    def hook(module, inputs):
        if inputs[0].shape[1] > tokens:
            raise torch.cuda.OutOfMemoryError("out of memory")

    model.model.layers[1].input_layernorm.register_forward_pre_hook(hook)


@pytest.mark.parametrize("layout", ["exact", "static"])
def test_running_out_of_memory_shrinks_the_step_and_goes_on(model, layout, caplog):
    prompts = distinct(8, 60)
    pairs = [(prompt[:30], prompt[30:]) for prompt in prompts]
    replies, scores = generate(reference_lm(model), prompts), score(reference_lm(model), pairs)
    fail_above(model, 50)
    assert generate(engine_lm(model, layout=layout), prompts) == replies
    assert_same_scores(score(engine_lm(model, layout=layout), pairs), scores)
    assert "Out of memory" in caplog.text


def test_too_little_memory_for_one_token_is_a_clear_error(model, monkeypatch):
    lm = engine_lm(model)
    generate(lm, ["a"])
    monkeypatch.setattr(KVCache, "write", Mock(side_effect=MemoryError))
    with pytest.raises(InputError, match="too little memory"):
        generate(lm, ["b"])


def test_weights_are_not_copied_when_little_memory_is_free(model, monkeypatch):
    free = SimpleNamespace(total=64 << 30, available=memory.weight_bytes(model))
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: free)
    lm = engine_lm(model)
    assert generate(lm, ["abc"]) == generate(reference_lm(model), ["abc"])
    assert not lm._engine._forward_overrides and lm._engine._kv_cache.size == 1024


def test_the_model_is_as_before_once_a_call_ends(model):
    before = model.config._attn_implementation
    generate(engine_lm(model), ["a"])
    assert model.config._attn_implementation == before
    assert not any("forward" in vars(module) for module in model.modules())


@pytest.mark.parametrize("layout", ["exact", "static"])
def test_images_share_a_prefix_only_with_themselves_and_are_embedded_once(model, layout):
    """An image here is the embedding of a word, so that `hf` can read the same input as text."""
    embedded = []

    class WithImages(EngineLM):
        def encode_prompt(self, arguments):
            word = arguments[0][3:8]

            def embed():
                embedded.append(word)
                return model.get_input_embeddings()(torch.tensor(self.tok_encode(word)))

            tokens = self.tok_encode(arguments[0].replace(word, "#####"))
            return TokenPrompt(tokens, [PromptImage(range(3, 8), word.encode(), embed)])

    prompts = [f"in {word} is {question}" for word in ("apple", "grape") for question in ("what", "who")]
    assert generate(engine_lm(model, WithImages, layout=layout), prompts) == generate(reference_lm(model), prompts)
    assert sorted(embedded) == ["apple", "grape"]


@pytest.mark.parametrize("layout", ["exact", "static"])
def test_padding_spoils_no_request_where_a_row_of_zeros_becomes_nan(model, layout):
    """As it does under torchao's FP8, which divides each row by its largest value."""

    def scaled(module, inputs):
        largest = inputs[0].abs().amax(-1, keepdim=True)
        return inputs[0] / largest * largest

    model.model.layers[0].self_attn.o_proj.register_forward_pre_hook(scaled)
    lm, pairs = engine_lm(model, layout=layout), [("abc" * 7, "a"), ("cb" * 11, "a")]
    assert_same_scores(score(lm, pairs), score(reference_lm(model), pairs))
    assert lm.use_engine


def test_mixed_precision_stays_on_the_engine(model):
    lm, pairs = engine_lm(model, mixed_precision_dtype="bfloat16"), [("abc" * 20, "a")]
    assert score(lm, pairs)[0][0] == pytest.approx(score(reference_lm(model), pairs)[0][0], abs=0.2)
    assert lm.use_engine


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.mlp.up_proj.weight.mul_(2),
        lambda layer: layer.load_state_dict(random_model(seed=1).model.layers[0].state_dict()),
        lambda layer: layer.mlp.down_proj.register_forward_hook(lambda module, inputs, output: -output),
    ],
    ids=["in place", "loaded", "hooked"],
)
def test_a_model_that_changes_between_calls_gets_no_old_weights_or_prefixes(model, change):
    lm, pairs = engine_lm(model), [("abc" * 20, "ab")]
    score(lm, pairs)
    with torch.no_grad():
        change(model.model.layers[0])
    assert_same_scores(score(lm, pairs), score(reference_lm(model), pairs))


def test_a_gaudi_cards_kv_cache_follows_its_memory(monkeypatch):
    """Its `get_device_properties` gives only text."""
    card = SimpleNamespace(mem_get_info=lambda index: (1 << 30, 96 << 30), get_device_properties=lambda index: "()")
    monkeypatch.setattr(torch, "hpu", card, raising=False)
    device = torch.device("hpu")
    assert memory.spare_bytes(device, 16 << 30) == 80 << 30
    slots = memory.max_slots(device, 80 << 30, 128 << 10)  # A slot of Llama 3.1 8B.
    assert (slots, memory.step_limits(device, slots, static=True).max_seqs) == (491_520, 1024)
    assert memory.max_slots(device, 80 << 30, 1024) == 2_097_152  # A tiny model's are limited, for the host's sake.


def test_fp8_weights_count_at_their_real_size():
    quantization = pytest.importorskip("torchao.quantization")
    layer = torch.nn.Sequential(torch.nn.Linear(256, 64, bias=False, dtype=torch.bfloat16))
    quantization.quantize_(layer, quantization.Float8WeightOnlyConfig())
    assert memory.weight_bytes(layer) == 64 * (256 + 4)
