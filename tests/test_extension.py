"""The benchmark of docs/adding-a-benchmark.md, as a package of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from lm_eval.tasks import TaskManager

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from support.docs import blocks
from support.made_runs import command
from support.scripted import ScriptedLM

PAGE = "docs/adding-a-benchmark.md"
RIDDLES = {"What has keys but no locks?": "piano", "What has hands but cannot clap?": "clock"}


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "project/riddles"
    folder.mkdir(parents=True)
    (folder.parent / "pyproject.toml").write_text(blocks(PAGE, "toml")[0])
    (folder / "__init__.py").touch()
    (folder / "benchmark.py").write_text("\n\n".join(blocks(PAGE, "python")[:2]))
    for name, text in zip(("riddles", "riddles_retry"), blocks(PAGE, "yaml"), strict=False):
        (folder / f"{name}.yaml").write_text(text)
    rows = ({"question": question, "gold": gold} for question, gold in RIDDLES.items())
    (folder / "riddles.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


def test_an_installed_package_is_run_scored_gated_and_reported(package, tmp_path, tiny_model):
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--target", site, package.parent]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = f"""
        lm-eval-ext tasks riddles
        lm_eval --model gaudi_hf --model_args pretrained={tiny_model} --tasks riddles,riddles_retry \\
            --log_samples --output_path run --use_cache replies
        lm-eval-ext score riddles run --output scored/results.json
        lm-eval-ext baseline scored --output baseline.json
        lm-eval-ext compare baseline.json run
        lm-eval-ext report run --output report.html
    """
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("Short riddles", "|riddles_retry", "PASS"))
    assert "What has keys but no locks?" in (tmp_path / "report.html").read_text()


def test_a_folder_on_the_include_path_needs_no_install(package, evaluate, tmp_path):
    def script(prompt):
        return "A clock." if "Try again" in prompt else "A piano."

    manager, model = TaskManager(include_path=package), ScriptedLM(script)
    run = {"task_manager": manager, "use_cache": str(tmp_path / "replies")}
    results = evaluate(model, ["riddles", "riddles_retry"], **run)
    rows = results["results"]
    assert (rows["riddles"]["score,none"], rows["riddles_retry"]["score,none"]) == (0.5, 1)
    assert rows["riddles"]["alias"] == "riddles"
    assert model.waves[0][0][1]["max_gen_toks"] == 16

    resumed = ScriptedLM(None)
    assert evaluate(resumed, ["riddles", "riddles_retry"], **run)["results"] == rows

    write_results(results, tmp_path / "results.json")
    assert "0.5000" in command("score", "riddles", tmp_path / "results.json", "--include-path", package).output
    assert "There is no task 'riddles'" in command("score", "riddles", tmp_path / "results.json").output


def test_editing_the_task_file_changes_the_signature(package, evaluate):
    def signature():
        results = evaluate(ScriptedLM(lambda _: "piano"), str(package / "riddles.yaml"))
        return results["configs"]["riddles"]["metadata"]["signature"]

    before, file = signature(), package / "riddles.yaml"
    file.write_text(file.read_text().replace("max_gen_toks: 16", "max_gen_toks: 32"))
    assert signature() != before


def test_a_score_outside_its_range_is_refused(package, evaluate):
    code = package / "benchmark.py"
    code.write_text(code.read_text().replace("return float(", "return 100 * float("))
    with pytest.raises(InputError, match=r"score_reply gave 100\.0 for item"):
        evaluate(ScriptedLM(lambda _: "piano"), str(package / "riddles.yaml"))
