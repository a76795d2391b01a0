import os
import shutil

import pytest
from click.testing import CliRunner

from lm_eval_ext import catalog
from lm_eval_ext.cli.doctor import software
from lm_eval_ext.cli.main import main

GAUDI = {
    "driver": "1.21.2-da45f88",
    "habana-bridge": "1.21.0.555",
    "torch": "2.6.0+hpu.1.21.0.555.gitabf798b",
    "neural-compressor": "3.4",
    "deepspeed": "0.16.1+hpu.synapse.v1.21.0",
    "transformers": "4.55.4",
    "optimum-habana": "1.20.0",
}


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(tmp_path / "cache"))
    return lambda *words: CliRunner().invoke(main, ["doctor", *map(str, words)])


@pytest.fixture
def data(tmp_path):
    for name in ("reform", "shopping_mmlu"):
        shutil.copytree(catalog.benchmarks([name])[name].sample, tmp_path / "data" / name)
    return tmp_path / "data"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from support.models import save_model

    return save_model(tmp_path_factory.mktemp("model"))


def test_a_matching_stack_passes():
    assert list(software.mismatches(GAUDI)) == []


@pytest.mark.parametrize(
    ("change", "level", "cause"),
    [
        ({"driver": "1.20.1-1"}, "FAIL", "newer than the driver"),
        ({"habana-bridge": None}, "FAIL", "bridge is not"),
        ({"transformers": "4.49.0"}, "FAIL", "older than 4.55"),
        ({"transformers": "5.2.0"}, "warn", "optimum=true will not run"),
        ({"neural-compressor": "3.10"}, "warn", "goes with neural-compressor 3.3 or 3.4"),
        ({"torch": "2.13.0+cpu"}, "warn", "goes with torch 2.6"),
        ({"deepspeed": "0.19.8"}, "warn", "HabanaAI/DeepSpeed.git@1.21.0"),
    ],
)
def test_known_mismatches_are_named(change, level, cause):
    versions = {library: version for library, version in (GAUDI | change).items() if version}
    assert [finding.level for finding in software.mismatches(versions) if cause in finding.text] == [level]


@pytest.mark.parametrize(
    ("script", "shown"), [("echo 1.23.0-2eae87a", "driver 1.23.0-2eae87a"), ("exit 1", "no driver")]
)
def test_the_driver_s_version_comes_from_hl_smi(tmp_path, monkeypatch, script, shown):
    (tmp_path / "hl-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "hl-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert any(shown in finding.text for finding in software.check())


def test_a_sound_machine_passes_every_section(doctor, model, tmp_path):
    result = doctor("--model-args", f"pretrained={model}")
    assert result.exit_code == 0, result.output
    expected = ["transformers", "will run on cpu", "bfcl: nothing in the cache", "ok    Packed", "ok    FP8 (inc-cpu-"]
    assert [text for text in expected if text not in result.output] == []
    assert not (tmp_path / "cache/data-1").exists()


def test_wrong_packed_scores_fail(doctor, model, monkeypatch):
    from lm_eval_ext.models.gaudi_hf import GaudiHF

    score = GaudiHF.loglikelihood

    def shifted(lm, *args, **kwargs):
        return [(value - lm.use_engine, greedy) for value, greedy in score(lm, *args, **kwargs)]

    monkeypatch.setattr(GaudiHF, "loglikelihood", shifted)
    result = doctor("--model-args", f"pretrained={model},fp8=false")
    assert (result.exit_code, "FAIL  Packed against plain" in result.output) == (2, True)


def test_a_missing_card_fails_without_loading_a_model(doctor):
    result = doctor("--device", "hpu")
    assert (result.exit_code, "is not installed" in result.output, "Self-check" in result.output) == (2, True, False)


def test_a_sound_folder_passes(doctor, data):
    result = doctor("--data-dir", data)
    assert result.exit_code == 0, result.output
    assert "ok    reform: " in result.output and "ok    shopping_mmlu: " in result.output


def test_every_bad_file_of_a_folder_is_named(doctor, data):
    spoiled = sorted((data / "shopping_mmlu").rglob("skill[12]*.json"))
    assert len(spoiled) == 2
    for path in spoiled:
        path.write_text('{"unexpected": 1}')
    result = doctor("shopping_mmlu", "--data-dir", data / "shopping_mmlu")
    assert result.exit_code == 2
    assert all(f"{path.name}, line 1" in result.output for path in spoiled)


def test_the_data_setting_is_checked_too(doctor, data, monkeypatch):
    spoiled = min((data / "reform").rglob("*.json*"))
    spoiled.write_text("{")
    monkeypatch.setenv("LM_EVAL_EXT_DATA", str(data))
    result = doctor("reform")
    assert (result.exit_code, spoiled.name in result.output) == (2, True)


def test_an_empty_folder_fails(doctor, tmp_path):
    assert "doctor BENCHMARK --data-dir" in doctor("--data-dir", tmp_path).output
    result = doctor("reform", "--data-dir", tmp_path)
    assert (result.exit_code, "FAIL  reform: 0 of" in result.output) == (2, True)
