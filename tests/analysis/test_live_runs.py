"""Tests the gate and the report on real lm-eval runs of the pack's tasks."""

import base64
import io
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from lm_eval.tasks import TaskManager
from PIL import Image

from lm_eval_ext.benchmarks import reform
from lm_eval_ext.results.writing import write_results
from support.made_runs import command, findings, page_data
from support.scripted import ScriptedLM

EXAMPLES = Path(__file__).parents[2] / "examples"


class ScriptedVisionLM(ScriptedLM):
    MULTIMODAL = True


@pytest.fixture
def run(evaluate, tmp_path):
    def save(name, reply, tasks, data_dir="sample", **more):
        results = evaluate(ScriptedVisionLM(lambda prompt: reply), tasks, metadata={"data_dir": str(data_dir)}, **more)
        write_results(results, tmp_path / name / "results.json")
        return tmp_path / name, results["results"]

    return save


def test_every_row_has_the_score_of_the_results_table(run):
    (old, table), (new, _) = (run(name, f"({name})", ["reform_cg", "reform_visdial"]) for name in "AB")
    status, found = findings(old, new)
    assert (status, {finding["method"] for finding in found.values()}) == (0, {"paired"})
    assert {name: finding["baseline"] for name, finding in found.items()} == pytest.approx(
        {name: row["score,none"] for name, row in table.items()}
    )


def test_a_users_own_group_of_the_packs_tasks_is_paired(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LM_EVAL_EXT_DATA", "sample")
    group = {"group": "mine", "task": ["reform_cifar10", "reform_gqa"], "aggregate_metric_list": [{"metric": "score"}]}
    (tmp_path / "mine.yaml").write_text(yaml.dump(group))
    manager = TaskManager(include_path=str(tmp_path))
    (old, table), (new, _) = (run(name, f"({name})", "mine", task_manager=manager) for name in "AB")
    mine = findings(old, new)[1]["mine"]
    assert (mine["method"], mine["baseline"]) == ("paired", table["mine"]["score,none"])


def test_a_report_has_images_and_rounds_and_can_fill_in_the_text(run, tmp_path):
    folder, _ = run("run", "(A)", "reform_visdial")
    html, logged = page_data(tmp_path, folder)
    assert "Accuracy by round: reform_visdial" in html
    image = Image.open(io.BytesIO(base64.b64decode(logged["images"][1].partition(",")[2])))
    assert max(image.size) <= 256
    assert len(page_data(tmp_path, folder, "--images", 1)[1]["images"]) == 2
    next(folder.glob("samples_*")).unlink()
    question = logged["texts"][logged["items"][0][-1][0][2]]
    html, bare = page_data(tmp_path, folder)
    assert question and question not in bare["texts"] and "has no sample log" in html
    assert question in page_data(tmp_path, folder, "--rescore")[1]["texts"]


def test_a_report_goes_on_without_images_where_the_data_is_gone(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(tmp_path / "cache"))
    data = shutil.copytree(Path(reform.__file__).with_name("sample"), tmp_path / "data")
    folder, _ = run("run", "(A)", "reform_cifar10", data)
    shutil.rmtree(data)
    html, found = page_data(tmp_path, folder)
    assert "its data is not on this machine" in html and found["items"]


def test_the_example_workflows_commands_run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = tmp_path / "data/skills/skill1_concept.json"
    data.parent.mkdir(parents=True)
    row = '{"input_field": "Pick %d", "output_field": 1, "task_name": "t%d", "task_type": "multiple-choice", '
    data.write_text("".join(row % (n, n % 2) + '"metric": "accuracy"}\n' for n in range(20)))
    run("good", "1", "shopping_mmlu_skill1", tmp_path / "data")
    run("out", "2", "shopping_mmlu_skill1", tmp_path / "data")
    command("baseline", "good", "--output", "eval/baseline.json")
    shutil.copy(EXAMPLES / "gate.yaml", "eval")
    steps = yaml.safe_load((EXAMPLES / "github-workflow.yml").read_text())["jobs"]["gate"]["steps"]
    lines = [shlex.split(step["run"]) for step in steps if step.get("run", "").startswith("lm-eval-ext")]
    assert [command(*line[1:]).exit_code for line in lines] == [0, 1]
    assert sorted(path.name for path in Path("gate").iterdir()) == ["junit.xml", "report.html", "summary.md"]
