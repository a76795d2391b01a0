"""What the engine cannot do exactly takes `hf`'s path."""

import pytest
import torch
import transformers

from lm_eval_ext.models.engine.attention import prefix_tree
from support.engine_models import GROUPED, assert_same_scores, engine_lm, generate, random_model, reference_lm, score

PROMPTS = ["abc" * 9, "abc" * 9 + "d", "ba"]
PAIRS = [(prompt, "ab") for prompt in PROMPTS]


def same_as_hf(model, **settings):
    ours, reference = engine_lm(model), reference_lm(model)
    assert generate(ours, PROMPTS, max_gen_toks=5, **settings) == generate(
        reference, PROMPTS, max_gen_toks=5, **settings
    )
    assert_same_scores(score(ours, PAIRS), score(reference, PAIRS))
    return ours


@pytest.mark.parametrize(
    ("shape", "settings", "reason"),
    [
        ("mamba", {"hidden_size": 16, "num_hidden_layers": 1}, "it has"),
        ("bloom", {"hidden_size": 16, "n_layer": 1, "n_head": 2}, "because"),
        (
            "t5",
            {"auto": transformers.AutoModelForSeq2SeqLM, "d_model": 16, "d_ff": 16, "num_layers": 1}
            | {"decoder_start_token_id": 0, "pad_token_id": 0},
            "encoder-decoder",
        ),
    ],
)
def test_other_architectures_fall_back_and_say_why(shape, settings, reason, caplog):
    assert same_as_hf(random_model(shape, **settings)).describe()["engine"] is False
    assert reason in caplog.text


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_self_check_finds_a_layer_that_mixes_neighbouring_tokens(dtype, caplog):
    model = random_model(torch_dtype=dtype)
    model.model.layers[0].mlp.register_forward_hook(lambda module, inputs, output: output.cumsum(1))
    lm = engine_lm(model)
    assert score(lm, PAIRS) == score(reference_lm(model), PAIRS)
    assert "when requests are packed" in caplog.text


def test_a_model_that_takes_far_positions_from_its_cache_falls_back(caplog):
    def scale_far_tokens(module, args, kwargs):
        cache = next((it for it in kwargs.values() if isinstance(it, transformers.Cache)), None)
        is_far = cache is not None and cache.get_seq_length() > 1000
        return args, kwargs | {"hidden_states": kwargs["hidden_states"] * (1.1 if is_far else 1)}

    model = random_model()
    model.model.layers[1].self_attn.register_forward_pre_hook(scale_far_tokens, with_kwargs=True)
    assert not same_as_hf(model).use_engine and "position from its place" in caplog.text


def batch_sizes(model, fails_above=64, **options):
    """Returns the sizes of the batches in which a model that the engine refuses generates `hf`'s replies."""
    lm, sizes, prompts = engine_lm(model, **options), [], [prompt + end for prompt in PROMPTS for end in "abcd"]
    inner = lm._model_generate

    def noted(context, **settings):
        if len(context) > fails_above:
            raise torch.cuda.OutOfMemoryError("out of memory")
        sizes.append(len(context))
        return inner(context, **settings)

    lm._model_generate = noted
    assert generate(lm, prompts, max_gen_toks=3) == generate(reference_lm(model), prompts, max_gen_toks=3)
    return sizes


def test_a_model_that_falls_back_gets_batches_that_fit_unless_the_user_sets_them():
    model = random_model("bloom", hidden_size=16, n_layer=1, n_head=2)
    assert batch_sizes(model) == [12]
    assert batch_sizes(model, fails_above=5) == [3] * 4
    assert batch_sizes(model, batch_size=6) == [6, 6]
    assert batch_sizes(model, max_batch_size=1) == [1] * 12


def test_a_model_whose_replies_change_with_padding_is_not_batched():
    model = random_model()
    model.model.layers[0].mlp.register_forward_hook(lambda module, inputs, output: output.cumsum(1))
    assert batch_sizes(model) == [1] * 12


def test_beam_search_falls_back_request_by_request():
    lm = same_as_hf(random_model(), num_beams=3)
    assert lm.use_engine and not lm.stats.generated_tokens


def test_engine_false_never_starts_it():
    lm = engine_lm(random_model(), engine=False)
    assert generate(lm, PROMPTS) == generate(reference_lm(lm.model), PROMPTS)
    assert not lm.stats.steps


def test_sequences_that_would_switch_the_rotary_embedding_fall_back():
    rope = {"type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
    lm = same_as_hf(random_model("phi3", original_max_position_embeddings=16, rope_scaling=rope))
    assert lm.use_engine and 0 < lm.stats.prompt_tokens < 16


def test_a_window_that_only_the_mask_knows_limits_the_engine_to_that_length():
    lm = same_as_hf(random_model("phimoe", **GROUPED, num_local_experts=4, sliding_window=16))
    assert lm.stats.prompt_tokens < 16


def test_the_self_check_covers_prefixes_that_are_read_together(monkeypatch, caplog):
    def losing_a_shared_key(chunks, *arguments, build=prefix_tree.build):
        tree = build(chunks, *arguments)
        if all(chunk.start for chunk in chunks):
            tree.edges["start"][tree.edges["start"] == 0] += 1
        return tree

    monkeypatch.setattr(prefix_tree, "build", losing_a_shared_key)
    assert not same_as_hf(random_model()).use_engine
    assert "when requests are packed" in caplog.text
