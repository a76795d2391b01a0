import os
import subprocess
import sys

import pytest
from lm_eval._cli import HarnessCLI
from lm_eval.config.evaluate_config import EvaluatorConfig

from lm_eval_ext.models.loading.default import DEFAULT_MODEL
from lm_eval_ext.plugin import command


@pytest.fixture
def configure(monkeypatch):
    """Returns the settings that the `lm_eval` command makes of its arguments."""
    monkeypatch.setattr(command, "tune_gc", lambda: None)

    def parse(*words):
        monkeypatch.setattr(sys, "argv", ["lm_eval", *map(str, words), "--tasks", "mnms"])
        return EvaluatorConfig.from_cli(HarnessCLI().parse_args())

    return parse


def test_the_launchers_local_rank_is_dropped(configure, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert configure("--local_rank=0", "--model", "hf").model == "hf"


@pytest.mark.parametrize("arguments", ["pretrained=x,tensor_parallel=4", "{pretrained: x, tensor_parallel: 4}"])
def test_tensor_parallel_is_found_in_a_config_file(configure, monkeypatch, arguments, tmp_path):
    (tmp_path / "run.yaml").write_text(f"model: gaudi_hf\nmodel_args: {arguments}\n")
    monkeypatch.setattr(command, "run_ranks", lambda *arguments: arguments[-1])
    with pytest.raises(SystemExit, match="4"):
        configure("--config", tmp_path / "run.yaml")


def test_only_gaudi_hf_gets_a_default_model(configure):
    assert configure("--model", "gaudi_hf", "--model_args", "fp8=true").model_args == {
        "pretrained": DEFAULT_MODEL,
        "fp8": True,
    }
    assert configure("--model", "hf").model_args == {}


def test_the_command_sets_gaudis_variables_before_torch_is_imported(tmp_path):
    (tmp_path / "habana_frameworks").mkdir()
    script = (
        "import os, sys; from lm_eval._cli import HarnessCLI\n"
        "from lm_eval.config.evaluate_config import EvaluatorConfig\n"
        "EvaluatorConfig.from_cli(HarnessCLI().parse_args())\n"
        "print(os.environ['PT_HPU_LAZY_MODE'], os.environ['PT_HPU_ENABLE_LAZY_COLLECTIVES'], 'torch' in sys.modules)"
    )
    words = [sys.executable, "-c", script, "--model", "gaudi_hf", "--model_args", "hpu_mode=lazy", "--tasks", "mnms"]
    assert subprocess.check_output(words, text=True, cwd=tmp_path, env=os.environ).split() == ["1", "true", "False"]


def test_a_misspelt_task_gets_suggestions_and_no_traceback():
    words = [sys.executable, "-m", "lm_eval", "--model", "dummy", "--tasks", "bfcl_liv,helaswag"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2
    assert all(text in done.stderr for text in ("Did you mean bfcl_live", "Did you mean hellaswag"))
    assert "Traceback" not in done.stderr


def test_vllm_batches_unless_the_user_says_otherwise(configure, tmp_path):
    (tmp_path / "run.yaml").write_text("batch_size: 1")
    assert configure("--model", "vllm").batch_size == "auto"
    assert configure("--model", "vllm", "--batch_size", "1").batch_size == "1"
    assert configure("--model", "vllm", "--config", tmp_path / "run.yaml").batch_size == 1
    assert configure("--model", "hf").batch_size == 1


def test_a_run_of_lm_evals_own_tasks_keeps_its_batch_size(configure, monkeypatch):
    monkeypatch.setattr(command, "_names_our_tasks", lambda tasks: False)
    assert configure("--model", "vllm").batch_size == 1
