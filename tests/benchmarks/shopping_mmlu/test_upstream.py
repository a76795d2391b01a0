import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.shopping_mmlu import BENCHMARK, upstream
from lm_eval_ext.cli.main import main
from lm_eval_ext.metrics.embedding import ENGLISH
from lm_eval_ext.sources.download import Pin
from lm_eval_ext.sources.hub import model_folder
from support.loopback import serving


def test_a_fetched_folder_runs_moved_read_only_and_offline(tmp_path, monkeypatch, tiny_model):
    archive = Path(shutil.make_archive(tmp_path / "data", "zip", BENCHMARK.sample)).read_bytes()
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(tmp_path / "cache"))
    with serving(lambda handler: handler.send(archive)) as address:
        monkeypatch.setattr(
            upstream, "ARCHIVE", Pin(address, "data.zip", f"sha256:{hashlib.sha256(archive).hexdigest()}")
        )
        monkeypatch.setattr(upstream, "SCRIPTS", ())
        assert catalog.load_task("shopping_mmlu_skill2").provenance.official_data
        assert CliRunner().invoke(main, ["fetch", "shopping_mmlu", "--to", tmp_path / "fetched"]).exit_code == 0
    moved = (tmp_path / "fetched").rename(tmp_path / "moved")
    subprocess.run(["chmod", "-R", "a-w", moved], check=True)
    before = {path: path.stat().st_mtime_ns for path in moved.rglob("*")}
    monkeypatch.undo()
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "LM_EVAL_EXT_DATA": str(moved)}
    command = f"--model gaudi_hf --model_args pretrained={tiny_model} --tasks shopping_mmlu_skill1"
    command += f" --gen_kwargs max_gen_toks=4 --output_path {tmp_path}/run"
    subprocess.run([sys.executable, "-m", "lm_eval", *command.split()], env=os.environ | offline, check=True)
    (results,) = tmp_path.glob("run/*/results*.json")
    assert json.loads(results.read_text())["results"]["shopping_mmlu_skill1::pt_name_explain"]["sample_len"] == 2
    assert {path: path.stat().st_mtime_ns for path in moved.rglob("*")} == before
    subprocess.run(["chmod", "-R", "u+w", moved], check=True)
    shutil.rmtree(moved)


def test_some_of_the_official_task_files_make_no_official_total(tmp_path, monkeypatch):
    data = shutil.copytree(BENCHMARK.sample, tmp_path / "data")
    archive = Path(shutil.make_archive(data, "zip", data)).read_bytes()
    monkeypatch.setattr(upstream, "ARCHIVE", Pin("", "data.zip", f"sha256:{hashlib.sha256(archive).hexdigest()}"))

    def official():
        return catalog.load_task("shopping_mmlu_taskwise", {"data_dir": tmp_path}).provenance.official_data

    assert official()
    shutil.rmtree(data / "ranking")
    assert not official()


def test_the_download_sizes_are_those_of_the_files(request):
    checkout = request.getfixturevalue("upstream")("shopping_mmlu")
    sizes = {f"shopping_mmlu/{pin.path}": (checkout / pin.path).stat().st_size for pin in upstream.SCRIPTS}
    sizes["shopping_mmlu/data.zip"] = 8_200_000
    assert catalog.definition("shopping_mmlu_commonsense").metadata.downloads == sizes
    sizes[ENGLISH.repository] = sum((model_folder(ENGLISH) / name).stat().st_size for name in ENGLISH.files)
    assert catalog.definition("shopping_mmlu_skill1").metadata.downloads == sizes
