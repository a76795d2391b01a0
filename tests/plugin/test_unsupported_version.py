"""Under an lm-eval that the patches do not fit, lm-eval works as it does without the pack."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import lm_eval
import pytest
import yaml


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm-eval-0.5")
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", folder, "lm-eval==0.5.0.dev1"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    return without_built_in_tasks(folder)


@pytest.fixture(scope="module")
def fork(tmp_path_factory):
    """The supported version, with one of the patched functions renamed."""
    folder = tmp_path_factory.mktemp("fork")
    source = Path(lm_eval.__file__).parent
    shutil.copytree(
        source,
        folder / "lm_eval",
        ignore=lambda at, names: [n for n in names if Path(at, n).parent == source / "tasks" and not n.endswith(".py")],
    )
    manager = folder / "lm_eval/tasks/manager.py"
    manager.write_text(manager.read_text().replace("_check_duplicates", "_refuse_duplicates"))
    return folder


def without_built_in_tasks(folder):
    """Indexing their thousands of files would take most of each test's time."""
    for path in (folder / "lm_eval/tasks").iterdir():
        if path.is_dir():
            shutil.rmtree(path)
    return folder


def python(overlay, *arguments):
    environment = os.environ | {"PYTHONPATH": str(overlay)} if overlay else None
    return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("version", ["newer", "fork"])
def test_a_stock_task_runs(request, version, plain_task, tmp_path):
    (tmp_path / "plain.yaml").write_text(yaml.safe_dump(plain_task))
    done = python(
        request.getfixturevalue(version),
        "-m",
        "lm_eval",
        "--model",
        "dummy",
        "--tasks",
        "plain",
        "--include_path",
        tmp_path,
    )
    assert (done.returncode, "exact_match" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("version", "model", "task", "message"),
    [
        ("newer", "dummy", "bfcl_live", "bfcl_live comes from lm-eval-ext, which is switched off because lm-eval 0.5"),
        ("newer", "gaudi_hf", "plain", "gaudi_hf comes from lm-eval-ext"),
        ("fork", "dummy", "mnms*", "has no lm_eval.tasks.manager.TaskManager._check_duplicates"),
    ],
)
def test_asking_for_the_pack_gives_one_clear_error(request, version, model, task, message, plain_task, tmp_path):
    (tmp_path / "plain.yaml").write_text(yaml.safe_dump(plain_task))
    done = python(
        request.getfixturevalue(version), "-m", "lm_eval", "--model", model, "--tasks", task, "--include_path", tmp_path
    )
    assert (done.returncode, done.stderr.count(message), "Traceback" in done.stderr) == (2, 1, False), done.stderr


def test_no_patch_is_applied(fork):
    code = "from lm_eval import evaluate, tasks; print(evaluate.__code__.co_filename, tasks.TaskManager().all_tasks)"
    assert python(fork, "-c", code).stdout.strip() == f"{fork}/lm_eval/utils.py []"


@pytest.mark.parametrize(("task", "changed"), [("plain", False), ("shopping_mmlu_skill2", True)])
def test_the_garbage_collector_is_left_alone_in_runs_without_the_pack(task, changed, plain_task, tmp_path, sample):
    (tmp_path / "plain.yaml").write_text(yaml.safe_dump(plain_task))
    code = "import gc; from lm_eval.__main__ import cli_evaluate; was = gc.get_threshold(); cli_evaluate()"
    code += "; print(gc.get_threshold() != was)"
    done = python(None, "-c", code, "--model", "dummy", "--tasks", task, "--include_path", tmp_path)
    assert done.stdout.split()[-1] == str(changed), done.stderr
