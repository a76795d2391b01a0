"""Gaudi's calls and their order, against a stand-in for the bridge. No card runs here."""

import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers import GenerationMixin, LlamaConfig

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.distributed import ranks
from lm_eval_ext.models.fp8 import inc
from lm_eval_ext.models.gaudi_hf import GaudiHF
from lm_eval_ext.models.hpu import execution, optimum_habana
from lm_eval_ext.models.loading.tokenizer import load_tokenizer
from support.gaudi_stand_in import Bridge
from support.models import largest_gap, replies, save_model, scores, tokenizer

FP8_START = ["import bridge", "hpu_inference_set_env", "neural_compressor on hpu"]
FP8_END = ["convert", "to hpu", "hpu_inference_initialize"]


@pytest.fixture(scope="module")
def reference(wide_model):
    """Built first, so that the libraries' own cached search for a card does not find the stand-in."""
    with patch.dict(os.environ):
        inc.import_library("cpu")
    lm = HFLM(wide_model, device="cpu", tokenizer=load_tokenizer(wide_model))
    return scores(lm), replies(lm)


@pytest.fixture
def bridge(reference, own_folders, monkeypatch):
    from transformers.utils import is_torch_hpu_available

    assert not is_torch_hpu_available()
    os.environ.pop("PT_HPU_LAZY_MODE", None)
    stand_in = Bridge(monkeypatch)
    yield stand_in
    stand_in.remove()


def long_request(words):
    return [Instance("loglikelihood", {}, ("the old stone " * words, " bridge"), 0)]


@pytest.mark.parametrize("device", [None, "cuda:0", "hpu", "hpu:0"])
def test_gaudi_is_chosen_and_compiled_by_default(bridge, wide_model, reference, device):
    lm = GaudiHF(wide_model, device)
    assert largest_gap(scores(lm), reference[0]) < 1e-3
    assert bridge.calls == ["import bridge", "to hpu", "compile"]
    expected = {"device": "hpu", "device_name": "GAUDI2", "hpu_mode": "compile", "engine": True, "layout": "static"}
    assert lm.describe().items() >= expected.items()


def test_lazy_mode_replays_graphs_across_tasks_of_other_lengths(bridge, wide_model, reference):
    lm = GaudiHF(wide_model, hpu_mode="lazy", cache_tokens=256)
    assert replies(lm) == reference[1]
    assert bridge.calls[:4] == ["import bridge", "to hpu", "wrap_in_hpu_graph", "mark_step"] and bridge.graphs
    # This request outgrows the KV cache.
    ((found, _),) = lm.loglikelihood(long_request(200))
    assert found == pytest.approx(
        HFLM(wide_model, device="cpu", tokenizer=load_tokenizer(wide_model)).loglikelihood(long_request(200))[0][0],
        abs=1e-3,
    )
    assert largest_gap(scores(lm), reference[0]) < 1e-3
    assert lm.use_engine


def test_lazy_mode_captures_no_graph_of_a_mixture_of_experts(bridge):
    lm = GaudiHF(save_model("experts", "mixtral", num_local_experts=2), hpu_mode="lazy")
    scores(lm)
    assert lm.use_engine and "wrap_in_hpu_graph" not in bridge.calls


def test_lazy_mode_follows_the_variable_and_cannot_change_afterwards(bridge, wide_model):
    os.environ["PT_HPU_LAZY_MODE"] = "1"
    assert GaudiHF(wide_model).hpu_mode == "lazy"
    with pytest.raises(InputError, match="Set PT_HPU_LAZY_MODE=0 before Python starts"):
        GaudiHF(wide_model, hpu_mode="compile")


def test_eager_mode_compiles_nothing(bridge, wide_model, reference):
    assert replies(GaudiHF(wide_model, hpu_mode="eager")) == reference[1]
    assert bridge.calls == ["import bridge", "to hpu"]


def test_without_the_engine_prompts_are_padded_to_buckets_and_never_cut(bridge, wide_model, reference):
    lm, shapes = GaudiHF(wide_model, engine=False, batch_size=3), set()
    lm.model.register_forward_pre_hook(lambda _, inputs: shapes.add(tuple(inputs[0].shape)))
    assert largest_gap(scores(lm), reference[0]) < 1e-3
    assert {rows for rows, _ in shapes} <= {1, 2, 4} and {length for _, length in shapes} <= {32, 48}
    expected = HFLM(wide_model, device="cpu", tokenizer=load_tokenizer(wide_model)).loglikelihood(long_request(200))
    assert lm.loglikelihood(long_request(200))[0][0] == pytest.approx(expected[0][0], abs=1e-3)


@pytest.mark.parametrize("is_wrong", [False, True])
def test_large_tiles_take_the_fused_kernel_unless_it_fails_the_self_check(bridge, wide_model, is_wrong, caplog):
    if is_wrong:
        torch.ops.hpu.sdpa_recomp_fwd = lambda *arguments: [-it for it in bridge.sdpa_recomp_fwd(*arguments)[:3]]
    lm = GaudiHF(wide_model, dtype="bfloat16")
    lm.loglikelihood(long_request(100))
    assert lm.use_engine and bridge.fused_calls
    assert ("without the fused attention kernel" in caplog.text) == is_wrong


def test_compiled_recipes_are_kept_in_the_cache_folder(bridge, wide_model, own_folders):
    GaudiHF(wide_model)
    folder, is_emptied, _ = os.environ["PT_HPU_RECIPE_CACHE_CONFIG"].split(",")
    assert folder.startswith(str(own_folders / "cache")) and is_emptied == "False"


def test_lazy_mode_runs_its_queue_before_an_all_reduce(bridge, wide_model, monkeypatch):
    GaudiHF(wide_model, hpu_mode="lazy")
    comm = SimpleNamespace(inference_all_reduce=lambda tensor, group: bridge.note("all_reduce"))
    monkeypatch.setitem(sys.modules, "deepspeed", SimpleNamespace(comm=comm))
    execution.end_steps_before_all_reduce()
    comm.inference_all_reduce(torch.ones(1), group=None)
    assert bridge.calls[-2:] == ["mark_step", "all_reduce"]


def test_a_bridge_without_a_card(bridge, wide_model):
    bridge.cards = 0
    with pytest.raises(InputError, match="no card is visible"):
        GaudiHF(wide_model, "hpu")
    assert GaudiHF(wide_model).describe()["device"] == "cpu"


@pytest.mark.parametrize(
    ("mode", "measuring", "last"), [("compile", [], "compile"), ("lazy", ["mark_step"], "wrap_in_hpu_graph")]
)
def test_fp8_calls_come_in_order(bridge, wide_model, mode, measuring, last):
    bridge.watch_neural_compressor()
    lm = GaudiHF(wide_model, fp8=True, hpu_mode=mode)
    scores(lm)
    expected = [*FP8_START, "prepare", *measuring, "finalize_calibration", *FP8_END, last]
    assert bridge.calls[: len(expected)] == expected
    assert os.environ.get("RUNTIME_SCALE_PATCHING") == ("1" if mode == "compile" else None)
    assert lm.describe()["fp8"] == "inc-gaudi"


def test_measurements_serve_only_the_make_of_card_that_took_them(bridge, wide_model):
    bridge.watch_neural_compressor()
    GaudiHF(wide_model, fp8=True)
    bridge.calls.clear()
    GaudiHF(wide_model, fp8=True)
    assert bridge.calls == [*FP8_START[1:], *FP8_END]
    bridge.calls.clear()
    bridge.make = "GAUDI3"
    GaudiHF(wide_model, fp8=True)
    assert "prepare" in bridge.calls


def test_a_70b_model_is_refused_on_one_card_before_any_download(bridge, tmp_path):
    bridge.watch_neural_compressor()
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80, "vocab_size": 128256}
    LlamaConfig(**sizes, num_attention_heads=64, num_key_value_heads=8).save_pretrained(tmp_path / "70b")
    tokenizer().save_pretrained(tmp_path / "70b")
    with pytest.raises(InputError, match=r"131 GiB.*GAUDI2.*at least 2 cards: add tensor_parallel=2"):
        GaudiHF(tmp_path / "70b", fp8=True)


def test_deepspeed_runs_over_hccl_before_fp8(bridge, wide_model, monkeypatch):
    """One rank of two, with its peers and DeepSpeed stood in for too."""
    bridge.watch_neural_compressor()
    os.environ |= {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}
    peers = SimpleNamespace(
        is_initialized=lambda: False,
        init_process_group=lambda backend, timeout: bridge.note(f"init_process_group {backend}"),
        new_group=lambda backend, timeout: None,
        get_rank=lambda: 1,
        all_gather_object=lambda *args, group: None,
    )
    deepspeed = ModuleType("deepspeed")
    vars(deepspeed).update(
        __spec__=ModuleSpec("deepspeed", None),
        utils=SimpleNamespace(logger=SimpleNamespace(setLevel=lambda level: None)),
        ops=SimpleNamespace(__compatible_ops__={}),
        init_distributed=lambda dist_backend, auto_mpi_discovery: bridge.note(f"init_distributed {dist_backend}"),
        init_inference=lambda model, dtype, tensor_parallel: bridge.note("init_inference"),
    )
    monkeypatch.setitem(sys.modules, "deepspeed", deepspeed)
    monkeypatch.setattr(ranks, "distributed", peers)
    monkeypatch.setattr(ranks, "_connect", ranks._connect.__wrapped__)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    GaudiHF(wide_model, fp8=True)
    joining = ["set_device 1", "import hccl", "init_process_group hccl"]
    splitting = ["init_distributed hccl", "init_inference", "prepare", "finalize_calibration"]
    assert bridge.calls == [FP8_START[0], *joining, *FP8_START[1:], *splitting, *FP8_END]
    assert os.environ["DS_ACCELERATOR"] == "hpu"


@pytest.fixture
def optimum(bridge, monkeypatch):
    """optimum-habana's entry point, and its `generate`, which takes three more arguments."""
    seen, generate = [], GenerationMixin.generate

    def gaudi_generate(model, *, ignore_eos, lazy_mode, hpu_graphs, **settings):
        assert (ignore_eos, lazy_mode, hpu_graphs) == (False, bridge.lazy, bridge.lazy)
        assert settings["attention_mask"].ndim == 2 and "stopping_criteria" not in settings
        seen.append(settings["input_ids"].shape[1])
        return generate(model, **settings)

    def adapt():
        bridge.note("adapt_transformers_to_gaudi")
        monkeypatch.setattr(GenerationMixin, "generate", gaudi_generate)

    entry = SimpleNamespace(adapt_transformers_to_gaudi=adapt)
    monkeypatch.setitem(sys.modules, "optimum.habana.transformers.modeling_utils", entry)
    monkeypatch.setattr(optimum_habana, "installed", {"optimum-habana": "1.21.2", "transformers": "4.55.4"}.get)
    return seen


def test_optimum_takes_buckets_and_plain_masks(bridge, optimum, wide_model, reference):
    lm = GaudiHF(wide_model, optimum=True, batch_size=2)
    assert bridge.calls == ["import bridge", "adapt_transformers_to_gaudi", "to hpu", "compile"]
    assert largest_gap(scores(lm), reference[0]) < 1e-3
    assert replies(lm) == reference[1]
    assert set(optimum) <= {32, 48}
    assert (lm.describe()["engine"], lm.describe()["optimum"], lm.SUPPORTS_GRAMMAR) == (False, True, False)


def test_optimum_in_lazy_mode_captures_the_whole_model(bridge, optimum, wide_model):
    GaudiHF(wide_model, optimum=True, hpu_mode="lazy").release()
    assert bridge.calls[1:] == ["adapt_transformers_to_gaudi", "to hpu", "wrap_in_hpu_graph", "clear_cache"]


@pytest.mark.parametrize(
    ("versions", "cause"),
    [({}, r"pip install '\.\[optimum\]'"), ({"optimum-habana": "1.21.2", "transformers": "5.1.0"}, "4.55, not 5.1.0")],
)
def test_optimum_names_what_it_lacks(bridge, wide_model, monkeypatch, versions, cause):
    monkeypatch.setattr(optimum_habana, "installed", versions.get)
    with pytest.raises(InputError, match=cause):
        GaudiHF(wide_model, optimum=True)


def test_the_stand_in_is_strict(bridge):
    os.environ |= {"PT_HPU_LAZY_MODE": "0", "EXPERIMENTAL_WEIGHT_SHARING": "FALSE"}
    from habana_frameworks.torch import core, hpu

    layer = torch.nn.Linear(2, 2).to("hpu")
    for wrong in (core.hpu_inference_set_env, core.mark_step, lambda: hpu.wrap_in_hpu_graph(layer, max_graphs=1)):
        with pytest.raises(AssertionError):
            wrong()
