"""Real Intel Neural Compressor, emulating FP8 on the CPU."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.fp8 import conversion, cuda, inc
from lm_eval_ext.models.gaudi_hf import GaudiHF
from support.models import largest_gap, program, replies, run, save_model, scores
from support.vision import save_vlm

pytestmark = pytest.mark.usefixtures("own_folders")
MEASURE, QUANTIZE = "maxabs_measure.json", "maxabs_quant.json"


@pytest.fixture
def measuring(monkeypatch):
    """Grows by one whenever a model is measured."""
    calls, measure = [], inc.measure
    monkeypatch.setattr(inc, "measure", lambda *args: (calls.append(1), measure(*args))[1])
    return calls


def config(name="config.json", **keys):
    Path(name).write_text(json.dumps({"mode": "QUANTIZE", "dump_stats_path": "./hqt_output/measure", **keys}))
    return name


def fp8_weights(lm):
    return [name for name, weight in lm.model.named_parameters() if weight.dtype == torch.float8_e4m3fn]


def test_one_command_runs_shopping_mmlu_and_a_second_run_skips_measuring(wide_model, own_folders, measuring):
    model = ["--model", "gaudi_hf", "--model_args", f"pretrained={wide_model},fp8=true"]
    task = ["--tasks", "shopping_mmlu_skill1", "--limit", "3", "--gen_kwargs", "max_gen_toks=4"]
    finished = run([program("lm_eval"), *model, *task, "--output_path", "out"], own_folders)
    assert finished.returncode == 0, finished.stderr
    assert "FP8: measuring on 32 texts" in finished.stderr
    (results,) = own_folders.glob("out/*/results_*.json")
    recorded = json.loads(results.read_text())["config"]["gaudi_hf"]
    assert (recorded["fp8"], recorded["fp8_details"]["layers"]) == ("inc-cpu-emulation", 14)
    assert GaudiHF(wide_model, fp8=True).describe()["fp8_details"] == recorded["fp8_details"]
    assert not measuring


def test_weights_are_fp8_and_the_run_that_measures_scores_as_later_ones_do(wide_model, measuring):
    plain, first, second = GaudiHF(wide_model), GaudiHF(wide_model, fp8=True), GaudiHF(wide_model, fp8=True)
    assert len(measuring) == 1
    assert len(fp8_weights(first)) == 14 and first.model.lm_head.weight is first.model.model.embed_tokens.weight
    assert (scores(first), replies(first)) == (scores(second), replies(second))
    assert scores(first) == pytest.approx(scores(plain), rel=0.1)
    assert largest_gap(scores(first), scores(plain)) > 0.01
    assert first.use_engine
    assert first.fingerprint() == second.fingerprint() != plain.fingerprint()


def test_a_checkpoint_overwritten_in_place_is_measured_again(measuring):
    weights = Path(save_model("model")) / "model.safetensors"
    GaudiHF("model", fp8=True)
    before = weights.stat()
    shutil.copyfile(Path(save_model("retrained", seed=1)) / weights.name, weights)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    GaudiHF("model", fp8=True)
    assert len(measuring) == 2
    GaudiHF("retrained", fp8=True)
    assert len(measuring) == 2


def test_another_dtype_text_or_adapter_is_measured_again(wide_model, measuring):
    from peft import LoraConfig, get_peft_model

    lora = LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    get_peft_model(GaudiHF(wide_model).model, lora).save_pretrained("adapter")
    Path("mine.txt").write_text("One text.\n\nAnother text.")
    variants = [{}, {"dtype": "bfloat16"}, {"calibration": "mine.txt"}, {"peft": "adapter"}]
    details = [GaudiHF(wide_model, fp8=True, **arguments).fp8_details for arguments in variants]
    assert len(measuring) == 4
    assert [(detail["texts"], detail["layers"]) for detail in details] == [(32, 14), (32, 14), (2, 14), (32, 14)]


@pytest.mark.parametrize("damaged", ["*.npz", "*_manifest.json"])
def test_a_damaged_cache_is_measured_again(wide_model, own_folders, measuring, damaged):
    expected = scores(GaudiHF(wide_model, fp8=True))
    next(own_folders.glob(f"cache/fp8-1/*/{damaged}")).write_bytes(b"{")
    assert scores(GaudiHF(wide_model, fp8=True)) == expected
    assert len(measuring) == 2


def test_measure_then_quantize_in_two_runs(wide_model, measuring):
    first = GaudiHF(wide_model, quant_config=MEASURE)
    assert first.describe()["fp8"] is None
    assert scores(first) == scores(GaudiHF(wide_model))
    assert Path("hqt_output/measure_hooks_maxabs.npz").is_file()
    os.environ["QUANT_CONFIG"] = QUANTIZE
    second = GaudiHF(wide_model)
    assert len(measuring) == 1 and len(fp8_weights(second)) == 14
    assert not fp8_weights(GaudiHF(wide_model, fp8=False))


def test_upstream_s_files_work_with_a_new_folder_and_a_lower_case_mode(wide_model):
    keys = {"method": "HOOKS", "observer": "maxabs", "dump_stats_path": "./inc_output/deep/measure"}
    GaudiHF(wide_model, quant_config=config(MEASURE, mode="measure", measure_exclude="NONE", **keys))
    results = [
        GaudiHF(wide_model, quant_config=config(QUANTIZE, mode="quantize", scale_method=method, **keys))
        for method in ("maxabs_hw", "maxabs_arbitrary")
    ]
    assert [lm.fp8_details["scale_method"] for lm in results] == ["maxabs_hw", "maxabs_arbitrary"]
    assert scores(results[0]) != scores(results[1])


def test_quantizing_before_measuring_is_refused_before_loading(wide_model, no_loading):
    no_loading()
    with pytest.raises(InputError, match=r"no FP8 measurements at hqt_output.*quant_config=maxabs_measure\.json"):
        GaudiHF(wide_model, quant_config=QUANTIZE)


def test_fp8_with_a_quantizing_file_measures_if_it_must(wide_model, measuring):
    for _ in range(2):
        assert fp8_weights(GaudiHF(wide_model, fp8=True, quant_config=QUANTIZE))
    assert len(measuring) == 1


def test_measurements_of_a_few_layers_do_not_serve_a_run_that_wants_more(wide_model):
    few = config(allowlist={"names": ["mlp"]})
    assert GaudiHF(wide_model, fp8=True, quant_config=few).fp8_details["layers"] == 6
    with pytest.raises(InputError, match="another allowlist or blocklist"):
        GaudiHF(wide_model, quant_config=QUANTIZE)
    assert GaudiHF(wide_model, fp8=True, quant_config=QUANTIZE).fp8_details["layers"] == 14
    assert GaudiHF(wide_model, quant_config=few).fp8_details["layers"] == 6


def test_measurements_of_anything_else_are_refused(wide_model, no_loading):
    GaudiHF(wide_model, quant_config=MEASURE)
    other = save_model("other", seed=1)
    no_loading()
    with pytest.raises(InputError, match="was measured with weights"):
        GaudiHF(other, quant_config=QUANTIZE)
    manifest = Path("hqt_output/measure_hooks_maxabs_manifest.json")
    written = json.loads(manifest.read_text())
    for key, value in {"world_size": 8, "device": "GAUDI2", "library": "neural-compressor 3.4", "format": 2}.items():
        manifest.write_text(json.dumps(written | {key: value}))
        with pytest.raises(InputError, match=f"{key} {value}"):
            GaudiHF(wide_model, quant_config=QUANTIZE)
    manifest.unlink()
    with pytest.raises(InputError, match="no readable manifest"):
        GaudiHF(wide_model, quant_config=QUANTIZE)


def test_unit_scales_need_no_measurements(wide_model, measuring):
    assert len(fp8_weights(GaudiHF(wide_model, quant_config=config(scale_method="unit_scale")))) == 14
    assert not measuring


def test_a_layer_that_calibration_never_calls_stays_as_it_is(wide_model, monkeypatch):
    def first_layer_only(self, lm, end_step):
        lm.model.model.layers[0].mlp(torch.randn(1, 4, lm.config.hidden_size))

    monkeypatch.setattr(conversion.Conversion, "_calibrate", first_layer_only)
    lm = GaudiHF(wide_model, fp8=True)
    assert (lm.fp8_details["layers"], lm.fp8_details["linear_layers"]) == (3, 15)
    assert all(score < 0 for score in scores(lm))


@pytest.mark.parametrize("keys", [None, {"blocklist": {"names": ["."]}}, {"scale_method": "unit_scale"}])
def test_quantizing_no_layer_is_an_error(wide_model, keys):
    # GPT-2's layers are of a class that the library does not know.
    model = wide_model if keys and "blocklist" in keys else save_model("gpt2", "gpt2")
    with pytest.raises(InputError, match="would quantize no layer"):
        GaudiHF(model, fp8=True, quant_config=keys and config(**keys))


def test_float16_is_never_turned_into_bfloat16_in_silence(caplog):
    half = save_model("half", dtype=torch.float16)
    with pytest.raises(InputError, match="does not work with dtype=float16"):
        GaudiHF(half, fp8=True, dtype="float16")
    assert GaudiHF(half, fp8=True).describe()["dtype"] == "bfloat16"
    assert "loaded as bfloat16" in caplog.text


def test_a_vision_tower_is_left_alone():
    lm = GaudiHF(save_vlm("llava", Path("llava")), quant_config=config(scale_method="unit_scale"))
    assert fp8_weights(lm) and all("language_model" in name for name in fp8_weights(lm))


@pytest.mark.parametrize("keys", [{"scale_method": "maxabs_hv"}, {"blocklist": {"names": ["("]}}, {"blocklist": 3}])
def test_a_file_that_the_library_cannot_use_is_refused_with_its_version(wide_model, no_loading, keys):
    no_loading()
    with pytest.raises(InputError, match=r"Intel Neural Compressor 3\.\S+ cannot use"):
        GaudiHF(wide_model, fp8=True, quant_config=config(**keys))


def test_a_folder_that_cannot_hold_measurements_is_refused_before_loading(wide_model, no_loading):
    Path("hqt_output").write_text("a file")
    no_loading()
    with pytest.raises(InputError, match="Cannot store FP8 measurements in hqt_output"):
        GaudiHF(wide_model, quant_config=MEASURE)


def test_torchao_quantizes_all_but_the_head_and_odd_sizes(monkeypatch):
    """With its weight-only form, since the one used on CUDA needs a card."""
    from torchao import quantization

    def weight_only(granularity, activation_value_lb):
        zeros = torch.zeros(2, 16, dtype=torch.bfloat16)
        rounded = quantization.Float8Tensor.from_hp(zeros, granularity=granularity, hp_value_lb=activation_value_lb)
        assert isinstance(granularity, quantization.PerRow) and torch.equal(rounded.dequantize(), zeros)
        return quantization.Float8WeightOnlyConfig()

    monkeypatch.setattr(quantization, "Float8DynamicActivationFloat8WeightConfig", weight_only)
    lm = GaudiHF(save_model("odd", intermediate_size=200), dtype="bfloat16")
    exact = scores(lm)
    assert cuda.quantize(lm.model, lm.device) == 8
    lm.release()
    assert scores(lm) == pytest.approx(exact, rel=0.1) and scores(lm) != exact
    assert lm.use_engine


def test_a_cuda_card_without_fp8_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    with pytest.raises(InputError, match=r"this card has 8\.0"):
        cuda.check_card(torch.device("cuda"))
