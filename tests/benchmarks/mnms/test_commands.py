"""`score`, `export`, `execute` and `grade`."""

import json
import shutil

import pytest
from click.testing import CliRunner
from PIL import Image

from lm_eval_ext.benchmarks.mnms.scoring.image_similarity import ImageSimilarity
from lm_eval_ext.cli.main import main
from support.mnms import nodes, program, read_lines, write_lines

HALF = nodes(("image crop left", {"image": "2329676.jpg"}))
COUNT = nodes(("count", {"objects": [1, 2]}))
YEAR = nodes(("get year fact", {"year": "1869"}))


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def predictions(path, plans):
    return write_lines(path, [{"id": number, "prediction": plan} for number, plan in enumerate(plans)])


@pytest.fixture
def execute(tmp_path, real_media):
    def run(name, plans, tools="real", status=0):
        file = predictions(tmp_path / f"{name}.json", plans)
        # No key is set, and the one service that these plans use has a loopback address besides.
        real = ["--endpoint", "numbers=http://127.0.0.1:9"] * (tools == "real")
        arguments = ["--to", tmp_path / name, "--tools", tools, "--media-dir", real_media, *real]
        return cli("execute", file, *arguments, status=status)

    return run


def test_score_and_export_give_upstreams_files_back(golden, tmp_path):
    answers, data = golden / "predictions" / "small_json_mixed.jsonl", golden / "gold_small.jsonl"
    cli("score", "mnms_json", answers, "--data-dir", data, "--output", tmp_path / "results.json")
    cli("export", tmp_path / "results.json", "--to", tmp_path / "out")
    (exported,) = (tmp_path / "out").rglob("predictions.json")
    assert exported.with_name("metrics.csv").read_text() == (golden / "small_json_mixed.csv").read_text()
    assert [(row["id"], row["prediction"]) for row in read_lines(exported)] == [
        (row["id"], row["prediction"]) for row in read_lines(answers)
    ]
    assert read_lines(exported)[0]["user_request"] == read_lines(data)[0]["user_request"]
    assert "0.8077" in cli("score", "mnms_json", tmp_path / "out", "--data-dir", data)
    assert "as mnms_json or mnms_step" in cli("score", "mnms_code", answers, "--data-dir", data, status=2)


@pytest.mark.parametrize("form", ["json", "code"])
def test_every_gold_plan_passes_the_simulation(golden, tmp_path, form):
    output = cli("execute", golden / "gold_small.jsonl", "--to", tmp_path / "small", "--format", form)
    assert "pass_rate_simulated: 1.0000 (28 of 28" in output
    assert "(16 of 16" in cli("execute", "gold", "--data-dir", "sample", "--to", tmp_path / "sample", "--format", form)


def test_execute_writes_upstreams_layout_and_sets_outages_aside(execute, tmp_path):
    output = execute("run", [HALF, [*COUNT, {"id": 1, "name": "translate", "args": {}}], YEAR])
    assert "pass_rate: 0.5000 (1 of 2 plans)\nSet aside, 1 of 3: Outage: RAPID_API_KEY is not set" in output
    run = tmp_path / "run"
    files = sorted(path.relative_to(run).as_posix() for path in run.rglob("*.*"))
    assert files == ["0/node-0.jpg", "0/node-0.json", "0/result.json", "1/node-0.json", "exec-results.json"]
    assert Image.open(json.loads((run / "0" / "node-0.json").read_text())["image"]).size == (247, 499)
    assert [(line["id"], line["res"]) for line in read_lines(run / "exec-results.json")] == [(0, 1), (1, 0), (2, None)]


def test_execute_goes_on_and_overwrites_nothing(execute, tmp_path):
    execute("run", [COUNT])
    (tmp_path / "run" / "0" / "node-0.json").write_text("kept")
    assert "(2 of 2" in execute("run", [COUNT, HALF])
    assert "other plans or tools" in execute("run", [HALF], status=2)
    assert "other plans or tools" in execute("run", [COUNT], tools="simulated", status=2)
    (tmp_path / "run" / "exec-results.json").unlink()
    assert "not written by this command" in execute("run", [COUNT], status=2)
    assert (tmp_path / "run" / "0" / "node-0.json").read_text() == "kept"


def test_ids_cannot_lead_out_of_the_results_folder(execute, tmp_path):
    execute("json", [[COUNT[0] | {"id": "/../../x"}]])
    execute("code", [program("return {'/../../x': count([])}")])
    assert sorted(path.name for path in tmp_path.glob("*/0/*")) == ["node-0.json"] * 2 + ["result.json"] * 2
    file = write_lines(tmp_path / "bad.json", [{"id": "../x", "prediction": COUNT}])
    assert "cannot name a folder" in cli("execute", file, "--to", tmp_path / "bad", status=2)


def test_grade_scores_every_task_of_a_moved_and_zipped_gold(execute, tmp_path, monkeypatch):
    monkeypatch.setattr(ImageSimilarity, "__call__", lambda self, one, other: 1 if one == other else 0.25)
    top = nodes(("image crop top", {"image": "2329676.jpg"}))
    execute("gold", [HALF, HALF, COUNT, COUNT, [*HALF, COUNT[0] | {"id": 1}], COUNT])
    execute("run", [HALF, top, COUNT, [], HALF, YEAR])
    archive = shutil.make_archive(tmp_path / "gt", "zip", tmp_path, "gold")
    shutil.rmtree(tmp_path / "gold")
    output = cli("grade", tmp_path / "run", "--gold", archive, "--output", tmp_path / "scores.csv")
    assert output.startswith("final_result: 0.5500")
    assert "a tool was unavailable: 1" in output
    assert (tmp_path / "scores.csv").read_text() == "task_id,avg_score\n0,1.0\n1,0.25\n2,1.0\n3,0.0\n4,0.5\n"


def test_grade_never_opens_a_pickle(execute, tmp_path):
    execute("run", [HALF])
    gold = shutil.copytree(tmp_path / "run" / "0", tmp_path / "gold" / "0")
    (gold / "node-0.pkl").write_bytes(b"not a pickle")
    (gold / "result.json").write_text(json.dumps({"0": "/elsewhere/0/node-0.pkl"}))
    output = cli("grade", tmp_path / "run", "--gold", tmp_path / "gold")
    assert output.startswith("final_result: 1.0000")
    assert "only the image was read: 1" in output


def test_simulated_results_are_not_graded_against_real_ones(execute, tmp_path):
    execute("gold", [COUNT])
    execute("run", [COUNT], tools="simulated")
    assert "Simulated results cannot" in cli("grade", tmp_path / "run", "--gold", tmp_path / "gold", status=2)


def test_grade_leaves_out_what_was_never_executed_also_in_an_archive(execute, tmp_path):
    execute("gold", [COUNT] * 4)
    execute("run", [COUNT, [], YEAR])
    for run in (tmp_path / "run", shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "run")):
        output = cli("grade", run, "--gold", tmp_path / "gold")
        assert output.startswith("final_result (partial): 0.5000")
        assert "were not executed: 1\nTasks left out because a tool was unavailable: 1" in output


@pytest.mark.parametrize("field", ["(1, 2): 3", "b'x': 1", "'n': 10**5000", "'n': {10**5000}"])
def test_a_result_that_cannot_be_stored_fails_its_plan_alone(execute, field):
    odd = program(f"return {{0: select_object([{{'label': 'a', {field}}}], 'a')}}")
    assert "(1 of 2 plans)" in execute("run", [odd, program("return count([])")], tools="simulated")
