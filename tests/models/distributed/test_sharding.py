"""Real DeepSpeed on two CPU ranks, started once by torchrun, against the same models in one process."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.distributed import sharding
from lm_eval_ext.models.gaudi_hf import GaudiHF
from support.models import SIZES, largest_gap, replies, run, save_model, scores
from support.ranks import TWO_RANKS
from support.vision import TEXT, save_vlm

EXACT = ["llama", "plain", "static", "qwen2", "gemma3", "one_shared_head", "adapter", "vision"]


def save_adapter(base, folder):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    config = LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def cases(tmp_path_factory, wide_model):
    folder = tmp_path_factory.mktemp("checkpoints")
    with patch.dict(TEXT, intermediate_size=128):
        vision = save_vlm("llava", folder / "llava")
    return {
        "llama": {"pretrained": wide_model},
        "plain": {"pretrained": wide_model, "engine": False, "batch_size": 4},
        "static": {"pretrained": wide_model, "layout": "static"},
        # Small files put a layer's bias in another file than its weight.
        "qwen2": {"pretrained": save_model(folder / "qwen2", "qwen2", shard_size="100KB")},
        "gemma3": {"pretrained": save_model(folder / "gemma3", "gemma3_text", sliding_window=4)},
        "one_shared_head": {"pretrained": save_model(folder / "one", "qwen2", num_key_value_heads=1)},
        "adapter": {"pretrained": wide_model, "peft": save_adapter(wide_model, folder / "adapter")},
        "vision": {"pretrained": vision},
        "cast": {"pretrained": save_model(folder / "half", dtype=torch.float16), "dtype": "bfloat16"},
        "gpt2": {"pretrained": save_model(folder / "gpt2", "gpt2")},
        "narrow": {"pretrained": save_model(folder / "narrow", intermediate_size=64)},
        "whole_copies": {"pretrained": wide_model, "tensor_parallel": 1},
        "fp8_copies": {"pretrained": wide_model, "tensor_parallel": 1, "fp8": True},
        "fp8_split": {"pretrained": wide_model, "fp8": True},
        "fp8_split_again": {"pretrained": wide_model, "fp8": True},
        "too_many": {"pretrained": wide_model, "tensor_parallel": 4},
    }


@pytest.fixture(scope="module")
def job(tmp_path_factory, cases):
    folder = tmp_path_factory.mktemp("job")
    (folder / "cases.json").write_text(json.dumps(cases))
    script = Path(__file__).with_name("sharded_models.py")
    finished = run([*TWO_RANKS, script, "cases.json"], folder, LM_EVAL_EXT_CACHE="cache")
    assert (folder / "rank0.json").exists(), finished.stderr
    return finished, [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)], folder


@pytest.mark.parametrize("case", EXACT)
def test_two_ranks_give_the_scores_and_text_of_one(job, cases, case):
    whole = GaudiHF(**cases[case])
    for seen in (rank[case] for rank in job[1]):
        assert largest_gap(seen["scores"], scores(whole)) < 1e-3
        assert seen["replies"] == replies(whole)
        assert seen["parameters"] < sum(parameter.numel() for parameter in whole.model.parameters())
        assert seen["described"] == whole.describe() | {"world_size": 2, "parallelism": "tensor"}


@pytest.mark.parametrize("case", ["llama", "qwen2", "cast"])
def test_no_rank_holds_a_copy_of_the_weights_before_they_are_split(job, case):
    assert {Path(name).suffix for name in job[1][1][case]["before_splitting"]} == {".safetensors"}


def test_a_cast_spares_the_rotary_frequencies(job, cases):
    seen = job[1][0]["cast"]
    assert (seen["described"]["dtype"], seen["buffers"]) == ("bfloat16", ["torch.float32"])
    assert largest_gap(seen["scores"], scores(GaudiHF(**cases["cast"]))) < 0.5


@pytest.mark.parametrize(
    ("case", "cause"),
    [("gpt2", "cannot split this gpt2 model"), ("narrow", "too narrow for 2 ranks"), ("too_many", "this job has 2")],
)
def test_what_cannot_be_split_is_refused_on_every_rank(job, case, cause):
    assert all(cause in rank[case]["error"] for rank in job[1])


def test_tensor_parallel_1_under_torchrun_is_data_parallel(job):
    assert job[1][1]["whole_copies"]["described"]["parallelism"] == "data"


def test_whole_copies_in_fp8_score_as_one_process_does(job, wide_model, own_folders):
    alone = scores(GaudiHF(wide_model, fp8=True))
    assert all(largest_gap(rank["fp8_copies"]["scores"], alone) < 1e-3 for rank in job[1])


def test_each_world_size_has_its_own_measurements(job):
    stored = sorted(path.name for path in job[2].glob("cache/fp8-1/*/*.npz"))
    assert stored == [f"measure_hooks_maxabs{suffix}.npz" for suffix in ("", "_0_2", "_1_2")]
    assert job[1][0]["fp8_split"]["scores"] == job[1][1]["fp8_split_again"]["scores"]


def test_a_judge_on_rank_0_waits_for_no_other_rank(job):
    judge, llama = job[1][0]["judge"], job[1][0]["llama"]
    assert judge["described"]["world_size"] == 1
    assert judge["replies"] == llama["replies"]


def test_a_rank_that_fails_ends_the_job_with_its_error(job):
    assert job[0].returncode != 0
    assert "card 1 is on fire" in job[0].stderr


def test_more_ranks_than_heads_are_refused_before_loading():
    from transformers import LlamaConfig, T5Config

    with pytest.raises(InputError, match="6 attention heads, too few for 8 ranks"):
        sharding.check(LlamaConfig(**SIZES), 8)
    with pytest.raises(InputError, match="decoder-only"):
        sharding.check(T5Config(), 2)
