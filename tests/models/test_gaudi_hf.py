import logging
import socket
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.models.huggingface import HFLM

from lm_eval_ext.errors import InputError
from lm_eval_ext.models import device
from lm_eval_ext.models.gaudi_hf import GaudiHF
from lm_eval_ext.models.hpu.buckets import bucket
from lm_eval_ext.models.loading import checkpoint
from support.models import largest_gap, replies, save_model, scores

pytestmark = pytest.mark.usefixtures("own_folders")


def test_it_scores_and_writes_as_hf_does_one_request_at_a_time(wide_model):
    ours = GaudiHF(wide_model, batch_size=4)
    theirs = HFLM(wide_model, device="cpu", tokenizer=ours.tokenizer, batch_size=1)
    assert largest_gap(scores(ours), scores(theirs)) < 1e-3
    assert replies(ours) == replies(theirs)


def test_the_default_model_is_named_and_its_commit_needs_no_network(caplog, monkeypatch):
    with caplog.at_level(logging.INFO, "lm_eval"):
        lm = GaudiHF(device="cuda:0")
    assert "HuggingFaceTB/SmolLM2-135M-Instruct runs" in caplog.text and "runs on cpu" in caplog.text
    monkeypatch.setattr(socket.socket, "send", lambda *_: pytest.fail("the network was used"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    info = lm.get_model_info()
    assert (len(info["model_sha"]), info["model_num_parameters"]) == (40, 134_515_008)
    assert info["gaudi_hf"].items() >= {"device": "cpu", "dtype": "bfloat16", "fp8": None, "world_size": 1}.items()


@pytest.mark.parametrize(
    ("present", "chosen"), [({"hpu", "cuda", "cpu"}, "hpu"), ({"cuda", "cpu"}, "cuda"), ({"cpu"}, "cpu")]
)
@pytest.mark.parametrize("asked", [None, "cuda:0", "auto"])
def test_gaudi_comes_before_cuda_and_the_cpu(monkeypatch, present, chosen, asked):
    monkeypatch.setattr(device, "device_count", lambda kind: int(kind in present))
    assert device.choose(asked).type == chosen
    assert device.choose("CPU").type == "cpu"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("device=hpu", "habana_frameworks.* is not installed"),
        ("device=hpu:0", "habana_frameworks.* is not installed"),
        ("device=cuda:7", "has [0-7] CUDA devices"),
        ("device=gaudi", "no device 'gaudi'"),
        ("device=cpu,hpu_mode=lazy", "needs a Gaudi card"),
        ("hpu_mode=graphs", "one of compile, lazy, eager"),
        ("optimum=true", "needs a Gaudi card"),
        ("fp8=e5m2", "true or false"),
        ("tensor_parallel=2", "torchrun --nproc-per-node 2"),
        ("tensor_parallel=true", "number of ranks"),
        ("tp_plan=auto", "tensor_parallel=N"),
        ("fp8=true,parallelize=true", "parallelize cannot be combined"),
        ("fp8=true,load_in_4bit=true", "load_in_4bit cannot be combined"),
    ],
)
def test_what_cannot_run_is_refused_before_loading(wide_model, no_loading, arguments, cause):
    no_loading()
    with pytest.raises(InputError, match=cause):
        GaudiHF.create_from_arg_string(f"pretrained={wide_model},{arguments}", {"device": "cuda:0", "batch_size": 1})


def test_a_loaded_model_is_taken_as_it_is(wide_model):
    loaded = GaudiHF(Path(wide_model))
    assert scores(GaudiHF(loaded.model)) == scores(loaded)
    with pytest.raises(InputError, match="Pass its name or folder"):
        GaudiHF(loaded.model, fp8=True)


def test_a_checkpoint_s_files_are_its_configuration_and_every_shard():
    folder = Path(save_model("model", shard_size="1MB"))
    (folder / "consolidated.safetensors").touch()
    shards = {path.name for path in folder.glob("model-*.safetensors")}
    names = {path.name for path in checkpoint.files("model", {})}
    assert len(shards) > 1 and names == {*shards, "config.json", "model.safetensors.index.json"}
    with pytest.raises(InputError, match="has no weights"):
        checkpoint.files(".", {})


def test_two_gaudi_cards_in_one_process_are_refused(monkeypatch):
    monkeypatch.setattr(device, "device_count", lambda kind: 8)
    assert device.choose("cuda:3") == torch.device("cuda", 3)
    with pytest.raises(InputError, match="HABANA_VISIBLE_MODULES=3"):
        device.choose("hpu:3")


@given(length=st.integers(1, 2**17), limit=st.integers(1, 2**17))
def test_a_bucket_holds_its_prompt_and_wastes_at_most_half(length, limit):
    assert length <= bucket(length, limit) <= max(length, min(limit, max(32, 1.5 * length)))


def test_long_contexts_need_few_buckets():
    assert len({bucket(length, 2**17) for length in range(1, 2**17, 7)}) == 25
