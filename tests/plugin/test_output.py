"""The `lm_eval` command never ends with status 0 unless its results are written."""

import errno
import json
import sys
from pathlib import Path

import pytest
from lm_eval.__main__ import cli_evaluate
from lm_eval.loggers import evaluation_tracker

from support.judges import use_own_cache

SKILL = "shopping_mmlu_skill2"


@pytest.fixture
def run(evaluate, sample, tmp_path, monkeypatch):
    use_own_cache(monkeypatch, tmp_path / "cache")

    def command(*words, output="out"):
        arguments = f"lm_eval --model dummy --tasks {SKILL} --log_samples --output_path {tmp_path / output}".split()
        monkeypatch.setattr(sys, "argv", [*arguments, *words])
        cli_evaluate()

    return command


@pytest.mark.parametrize("output", ["out", "out/named.json"])
def test_the_journal_goes_once_all_files_are_written(run, tmp_path, journals, output):
    run(output=output)
    assert (len(list(tmp_path.glob("out/**/*.json*"))), list(journals.iterdir())) == (2, [])


def test_a_very_long_model_name_still_gets_its_folder(run, tmp_path):
    run("--model_args", f"pretrained={'ü' * 300}")
    (file,) = tmp_path.glob("out/*/results*.json")
    assert json.loads(file.read_text())["model_name"] == "ü" * 300


@pytest.mark.parametrize("cut", ["results", "samples"])
def test_a_full_disk_is_an_error_and_costs_no_work(run, tmp_path, journals, monkeypatch, capsys, cut):
    def write_half(path, text, **_):
        path.write_bytes(text.encode()[: len(text) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    if cut == "results":
        monkeypatch.setattr(Path, "write_text", write_half)
    else:
        monkeypatch.setattr(
            evaluation_tracker, "open", lambda path, *_, **__: write_half(path, "{}\n{}"), raising=False
        )
    with pytest.raises(SystemExit, match="2"):
        run()
    shown = capsys.readouterr()
    (rescued,) = tmp_path.glob("cache/answers/results*.json")
    assert "No space left on device" in shown.err and str(rescued) in shown.err and f"|{SKILL}" in shown.out
    assert len(json.loads(rescued.read_text())["lm_eval_ext"]["tasks"][SKILL]["answers"]) == 4
    assert (list(tmp_path.glob(f"out/*/{cut}*")), len(list(journals.glob("*/*")))) == ([], 1)
