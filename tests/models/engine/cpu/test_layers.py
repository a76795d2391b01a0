"""Stock layers take quicker ways on a CPU, to the same results."""

import pytest
import torch

from lm_eval_ext.models.engine import cpu
from support.engine_models import GROUPED, assert_same_scores, engine_lm, generate, random_model, reference_lm, score

pytestmark = pytest.mark.skipif(not cpu.load_kernels(), reason="no kernels")
PROMPTS = ["abc" * 20, "abc" * 9 + "ba", "c"]
PAIRS = [(prompt, "cabbac") for prompt in PROMPTS]


def model_of(family, **changes):
    model = random_model(family, **GROUPED | {"head_dim": 32} | changes)
    for name, weight in model.named_parameters():
        if "norm" in name or "bias" in name:
            weight.data.uniform_(0.5, 1.5)
    return model


def replaced(lm, name):
    return [module in lm._engine._forward_overrides for path, module in lm.model.named_modules() if path.endswith(name)]


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", "smollm3", "granite"])
def test_each_family_gives_hfs_results(family):
    model = model_of(family, **{"no_rope_layers": [1, 0]} if family == "smollm3" else {})
    lm, reference = engine_lm(model), reference_lm(model)
    assert_same_scores(score(lm, PAIRS), score(reference, PAIRS))
    assert generate(lm, PROMPTS) == generate(reference, PROMPTS)
    assert all(replaced(lm, "norm") + replaced(lm, "mlp"))
    assert replaced(lm, "self_attn") == [True, family != "smollm3"]


def test_bfloat16_is_as_close_to_float32_as_in_hf():
    model, pairs = model_of("llama").bfloat16(), [("abc" * 20 + start, "cabbac") for start in "abcdefghijklmnop"]
    found = [score(lm, pairs) for lm in (engine_lm(model), reference_lm(model, softmax_dtype="float32"))]
    truth = score(reference_lm(model.float()), pairs)
    ours, theirs = (sum(abs(it[0] - true[0]) for it, true in zip(each, truth, strict=True)) for each in found)
    assert ours < 1.5 * theirs


def test_a_hook_on_a_part_keeps_its_layer_as_it_is():
    model = model_of("qwen3")
    model.model.layers[0].self_attn.k_norm.register_forward_hook(lambda module, inputs, output: -output)
    lm = engine_lm(model)
    assert_same_scores(score(lm, PAIRS), score(reference_lm(model), PAIRS))
    assert replaced(lm, "self_attn") == [False, True]


def test_widths_that_fill_no_vector_are_left_to_torch():
    model = model_of("llama", hidden_size=36, head_dim=12)
    lm = engine_lm(model)
    assert_same_scores(score(lm, PAIRS), score(reference_lm(model), PAIRS))
    assert not any(replaced(lm, "norm") + replaced(lm, "self_attn"))


def test_a_kernel_refuses_a_tensor_that_it_would_read_beyond():
    with pytest.raises(RuntimeError, match="shape"):
        cpu.load_kernels().rotate(torch.ones(1, 3, 2, 32), torch.ones(1, 3, 16), torch.ones(1, 3, 16))
    with pytest.raises(RuntimeError, match="shape"):
        cpu.load_kernels().rms_norm(torch.ones(32), 1e-5, torch.ones(1, 3, 16))
