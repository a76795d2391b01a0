import json
import shutil
import sys

import pytest
from click.testing import CliRunner
from lm_eval.__main__ import cli_evaluate

from lm_eval_ext import catalog
from lm_eval_ext.cli.main import main
from lm_eval_ext.results.writing import write_results
from support.scripted import ScriptedLM

SKILL = "shopping_mmlu_skill2"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def outputs(path, *replies):
    path.write_text("".join(json.dumps({"model_output": reply}) + "\n" for reply in replies))
    return path


def score_of(path, task=SKILL):
    return json.loads(path.read_text())["results"][task]["score,none"]


def test_upstreams_outputs_are_scored_and_exported_again(tmp_path):
    answers = outputs(tmp_path / "answers.json", 1, "3", "1", None)
    done = run("score", SKILL, answers, "--data-dir", "sample", "--output", tmp_path / "results.json")
    assert "shopping_mmlu_skill2 (sample)" in done.output
    assert score_of(tmp_path / "results.json") == 0.5
    assert run("export", tmp_path, "--to", tmp_path / "out").exit_code == 0
    run("score", "shopping_mmlu", tmp_path / "out", "--data-dir", "sample", "--output", tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())["results"]["shopping_mmlu"]
    assert (again["alias"], again["score,none"]) == ("shopping_mmlu (sample) (partial)", 0.5)


@pytest.mark.parametrize(
    ("replies", "arguments", "message"),
    [
        ("13", [], "too few answers for shopping_mmlu_skill2: 2 of 4"),
        ("13021", [], "answers.json, line 5: skill2_reasoning has only 4 questions"),
        ("1302", ["--option", "colour=red"], "no option 'colour'"),
        ("1302", ["--option", "multi_choice_tokens=0"], "multi_choice_tokens"),
    ],
)
def test_bad_input_is_status_two_with_its_cause(tmp_path, replies, arguments, message):
    done = run("score", SKILL, outputs(tmp_path / "answers.json", *replies), "--data-dir", "sample", *arguments)
    assert done.exit_code == 2
    assert message in done.output


def test_some_answers_are_scored_on_request_and_marked(tmp_path):
    done = run("score", SKILL, outputs(tmp_path / "answers.json", "1", "3"), "--data-dir", "sample", "--partial")
    assert "(partial)" in done.output


def test_one_file_never_counts_for_two_tasks_of_a_group(tmp_path):
    file = tmp_path / "predictions.json"
    task = catalog.load_task("mnms_json", {"data_dir": "sample"})
    plan = [{"id": 0, "name": "get year fact", "args": {"year": "1999"}}]
    file.write_text("\n".join(json.dumps({"id": item.id, "prediction": plan}) for item in task.items))
    assert run("score", "mnms_json", file, "--data-dir", "sample").exit_code == 0
    for answers in (file, tmp_path):
        assert "holds one task's answers" in run("score", "mnms", answers, "--data-dir", "sample").output


def test_a_misspelt_task_gets_a_suggestion(tmp_path):
    assert f"Did you mean {SKILL}" in run("score", "shoping_mmlu_skill2", tmp_path).output


def test_a_live_run_scores_the_same_from_its_folder_results_and_log(tmp_path, monkeypatch, tiny_model):
    options = json.dumps({"shopping_mmlu": {"data_dir": "sample", "use_letter_choices": True}})
    task = "shopping_mmlu_review_phrase_extraction"  # It has no task file.
    command = f"lm_eval --model hf --device cpu --model_args pretrained={tiny_model} --tasks {task}"
    command += f" --gen_kwargs max_gen_toks=3 --log_samples --output_path {tmp_path}/run --metadata"
    monkeypatch.setattr(sys, "argv", [*command.split(), options])
    cli_evaluate()
    (results,), (samples,) = tmp_path.glob("run/*/results*.json"), tmp_path.glob("run/*/samples*.jsonl")
    live = json.loads(results.read_text())["lm_eval_ext"]
    for saved in (tmp_path / "run", results, samples):
        assert run("score", task, saved, "--output", tmp_path / "again.json").exit_code == 0
        assert json.loads((tmp_path / "again.json").read_text())["lm_eval_ext"] == live
    assert "not to shopping_mmlu_skill2" in run("score", SKILL, samples).output


def test_answers_are_not_scored_against_other_data(tmp_path):
    answers = outputs(tmp_path / "answers.json", *"1302")
    run("score", SKILL, answers, "--data-dir", "sample", "--output", tmp_path / "results.json")
    row = {"input_field": "q", "output_field": 1, "task_name": "t", "task_type": "generation", "metric": "accuracy"}
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills/skill2_reasoning.json").write_text(f"{json.dumps(row)}\n" * 4)
    assert "was run on other data" in run("score", SKILL, tmp_path / "results.json", "--data-dir", tmp_path).output


@pytest.fixture
def saved(evaluate, tmp_path):
    """Runs a task, and writes it under a date as lm-eval does."""

    def save(task, day=1, change=lambda record: None, **arguments):
        results = evaluate(ScriptedLM(lambda _: "1"), task, metadata={"data_dir": "sample"}, **arguments)
        change(results["lm_eval_ext"])
        write_results(results, path := tmp_path / f"results_2026-01-0{day}T00-00-00.json")
        return path

    return save


def test_a_limited_run_is_marked_and_a_shortened_log_is_refused(saved, tmp_path):
    assert "(partial)" in run("score", SKILL, saved(SKILL, limit=3)).output
    (log,) = tmp_path.glob("samples*")
    log.write_text(log.read_text().partition("\n")[0])
    assert "too few answers" in run("score", SKILL, log).output


def test_runs_of_two_precisions_make_no_total(saved, tmp_path):
    saved(SKILL)
    saved("shopping_mmlu_skill3", day=2, change=lambda record: record["model"].update(fp8="inc"))
    assert "several models or precisions" in run("score", "shopping_mmlu", tmp_path).output
    assert run("score", SKILL, tmp_path).exit_code == 0


def test_two_copies_of_a_task_are_not_taken_for_each_other(saved):
    path = saved(SKILL, change=lambda record: record["tasks"].update(mine=record["tasks"][SKILL]))
    assert "several copies" in run("score", SKILL, path).output


def test_scoring_never_overwrites_a_live_run(saved, tmp_path):
    path = saved(SKILL)
    before = path.read_bytes()
    for answers in (path, tmp_path, *tmp_path.glob("samples*")):
        assert run("score", SKILL, answers, "--output", path).exit_code == 2
    assert path.read_bytes() == before


def test_upstreams_outputs_compare_with_a_live_run(saved, tmp_path):
    live, answers = saved(SKILL), outputs(tmp_path / "answers.json", *"1111")
    run("score", SKILL, answers, "--data-dir", "sample", "--output", tmp_path / "scored.json")
    assert run("compare", live, tmp_path / "scored.json").exit_code == 0


def test_an_export_stays_in_its_folder(saved, tmp_path):
    path = saved(SKILL, change=lambda record: record["tasks"][SKILL]["answers"].update({"../../away/0": "1"}))
    assert run("export", path, "--to", tmp_path / "out").exit_code == 2
    assert not (tmp_path / "away").exists()


def test_answers_to_our_wording_never_pass_for_official(evaluate, tmp_path, upstream):
    data = shutil.copytree(catalog.definition(SKILL).benchmark.sample, tmp_path / "data")
    write_results(evaluate(ScriptedLM(lambda _: "1"), SKILL, metadata={"data_dir": str(data)}), tmp_path / "run.json")
    for scripts in ("skill_wise_eval", "task_wise_eval"):
        (data / scripts).symlink_to(upstream("shopping_mmlu") / scripts)
    assert "(own wording)" in run("score", SKILL, tmp_path / "run.json").output
