import json

import pytest
from click.testing import CliRunner

from lm_eval_ext.benchmarks.reform import examples
from lm_eval_ext.cli.main import main
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.saved import score_saved
from support.reform import editing

COLOURS = "TDIUC_SingleChoice_generation_llava_7b.json"


def perfect(example, task):
    if not example.options:
        return example.gold[0]
    index = example.options.index(example.gold[0])
    return index if task.endswith("_likelihood") else f"({'ABCD'[index]})"


def answer(task, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([each.record(perfect(each, task)) for each in examples(task, data_dir="sample")]))
    return path


def row(task, path, **options):
    return score_saved(task, path, options)["results"][task]


@pytest.mark.parametrize("name", ["gqa", "tdiuc_color_likelihood", "visdial", "vqa_mt_likelihood", "funsd", "ic15"])
def test_examples_answered_outside_lm_eval_are_scored_with_or_without_the_data(name, tmp_path):
    path = answer(f"reform_{name}", tmp_path / "mine.json")
    assert (
        row(f"reform_{name}", path)["score,none"] == row(f"reform_{name}", path, data_dir="sample")["score,none"] == 1
    )


def test_an_example_holds_the_prompt_and_the_image_with_its_box():
    first, *rest = examples("reform_grounded_ic15", data_dir="sample", copies=2)
    assert (len(rest), first.prefill, first.max_tokens, first.messages[0]["role"]) == (5, "The answer is", 30, "user")
    assert first.image is rest[0].image
    assert first.image.getpixel((20, 12)) == (255, 0, 0)
    with pytest.raises(InputError, match="reform_fg is a group"):
        examples("reform_fg")
    with pytest.raises(InputError, match="not a task of ReForm-Eval"):
        examples("mnms_json")


def test_the_score_command_reads_upstreams_file(tmp_path):
    result = CliRunner().invoke(
        main, ["score", "reform_tdiuc_color", str(answer("reform_tdiuc_color", tmp_path / COLOURS))]
    )
    assert result.exit_code == 0, result.output
    assert "instability" in result.output


def test_a_folder_is_sorted_by_file_names_and_where_those_agree_by_folder_names(tmp_path):
    answer("reform_tdiuc_color", tmp_path / "TDIUC-Color" / COLOURS)
    answer("reform_tdiuc_counting", tmp_path / "unnamed" / COLOURS)
    answer("reform_refcoco", tmp_path / "RefCOCO_SingleChoice_generation_llava_7b.json")
    scored = score_saved("reform_fg", tmp_path)["lm_eval_ext"]["tasks"]
    assert sorted(scored) == ["reform_refcoco", "reform_tdiuc_color"]
    with pytest.raises(InputError, match="put it in a folder called tdiuc_counting"):
        score_saved("reform_tdiuc_counting", tmp_path)


@pytest.mark.parametrize("task", ["reform_gqa", "reform_tdiuc_color_likelihood"])
def test_the_output_of_another_task_is_refused(task, tmp_path):
    with pytest.raises(InputError, match="By its name"):
        score_saved(task, answer("reform_tdiuc_color", tmp_path / COLOURS))


def test_copies_that_disagree_on_the_gold_are_reported(tmp_path, caplog):
    path = answer("reform_medic", tmp_path / "mine.json")
    with editing(path) as records:
        records[1]["answer"] = (records[1]["answer"] + 1) % 4
    assert row("reform_medic", path)["score,none"] == pytest.approx(14 / 15)
    assert "the copies of 1 questions disagree on the right option" in caplog.text


def test_two_questions_under_one_id_keep_their_own_golds(tmp_path):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps([{"sample_id": 0, "answer": word, "prediction": word} for word in ("cat", "dog")]))
    assert row("reform_ic15", path)["score,none"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda records: records[3].pop("answer_options"), "record 4: the field 'answer_options' is missing"),
        (lambda records: records[3].update(answer=9), "record 4: 'answer' holds 9"),
        (lambda records: records[3].update(prediction={}), "record 4: 'prediction' must be text"),
        (lambda records: records.__delitem__(slice(5)), "has other rounds, but none with round_id 0"),
    ],
)
def test_a_bad_record_is_named(tmp_path, change, message):
    path = answer("reform_visdial", tmp_path / "mine.json")
    with editing(path) as records:
        change(records)
    with pytest.raises(InputError, match=message):
        score_saved("reform_visdial", path)
