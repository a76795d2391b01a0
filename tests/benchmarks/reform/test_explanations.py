"""What a verdict and a saved run give a report."""

import base64
import json
import shutil

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.api import Reply
from lm_eval_ext.results.record import read_run
from lm_eval_ext.results.reload import reload_task
from lm_eval_ext.results.writing import write_results
from support.reform import answer_all, data_file, editing, load_task, pixels
from support.scripted import ScriptedLM


@pytest.mark.parametrize("name", ["mscoco_mci", "mscoco_itm", "tdiuc_color", "visdial", "ic15", "nocaps"])
@pytest.mark.parametrize("options", [{"instability_by": ["order", "instruction"]}, {"rotate_instructions": False}])
def test_a_verdict_has_the_wording_and_the_options_of_its_own_prompt(name, options):
    task, prompts = load_task(name, copies=5, **options), []
    answers = answer_all(
        task, lambda prompt: prompts.append(prompt) or Reply(f"(A) {len(prompts) - 1}"), task.items[:1]
    )
    verdicts = task.score(task.items[:1], answers, {}).verdicts
    assert len(verdicts) == 5 * len(task.items[0].questions)
    for verdict in verdicts:
        assert verdict.reply == f"(A) {verdict.explanation.prompt_index}"
        listed = "; ".join(
            f"({label}) {text}" for label, text in zip("ABCDE", verdict.explanation.options, strict=False)
        )
        asked = verdict.question + (f" Options: {listed}." if task.dataset.has_options else "")
        assert verdict.question
        assert prompts[verdict.explanation.prompt_index].content[-1]["content"].endswith(asked)


def test_each_copy_in_an_output_file_keeps_its_wording(tmp_path):
    record = {"sample_id": 1, "prediction": "(A)", "answer": 0}
    copies = [("Which?", ["a", "b"]), ("What?", ["a", "c"])]
    path = tmp_path / "answers.json"
    path.write_text(json.dumps([record | {"question": text, "answer_options": options} for text, options in copies]))
    task = catalog.definition("reform_gqa").load(path)
    verdicts = task.score(task.items, [task.read_answers(path).answers["1"]], {}).verdicts
    assert [(verdict.question, verdict.explanation.options) for verdict in verdicts] == copies


@pytest.mark.parametrize("name", ["gqa", "gqa_likelihood", "ic15", "nocaps"])
def test_a_refused_request_is_wrong_and_says_so(name):
    task = load_task(name)
    verdicts = task.score(task.items, answer_all(task, lambda _: Reply("(A)", refusal="filtered")), {}).verdicts
    assert {(v.score, v.parsed, v.error, v.reason) for v in verdicts} == {(0, False, "refused", "filtered")}


def test_a_dialogue_sends_no_empty_turn_after_empty_replies():
    prompts = []
    answer_all(load_task("visdial", answer_prefix=False), lambda prompt: prompts.append(prompt) or Reply(" "))
    assert prompts[-1].content[-2]["content"] == "(no answer)"
    assert all(turn["content"].strip() for prompt in prompts for turn in prompt.content)


def test_a_saved_run_finds_its_image_folder_which_is_no_part_of_its_signature(evaluate, folder, tmp_path, monkeypatch):
    expected = [pixels(item.image.load()) for item in load_task("cifar10").items]
    (tmp_path / "here").mkdir()
    with editing(data_file(folder, "cifar10")) as records:
        for number, record in enumerate(records):
            (tmp_path / f"here/{number}.png").write_bytes(base64.b64decode(record["image"]))
            record["image"] = f"{number}.png"
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    model = type("Seeing", (ScriptedLM,), {"MULTIMODAL": True})(lambda prompt: " (A)")
    saved = []
    for image_dir in "here", {"cifar10": "there"}:
        monkeypatch.chdir(tmp_path)
        options = {"reform": {"data_dir": str(folder), "image_dir": image_dir}}
        write_results(evaluate(model, "reform_cifar10", metadata=options), tmp_path / "results.json")
        monkeypatch.chdir(folder)
        saved.append(read_run(tmp_path / "results.json").record.tasks["reform_cifar10"])
        task = reload_task(saved[-1])
        assert [pixels(task.image(item).load()) for item in task.items] == expected
    assert saved[0].signature == saved[1].signature
    shutil.rmtree(tmp_path / "there")
    assert reload_task(saved[1]).image(task.items[0]) is None
