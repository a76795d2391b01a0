"""Upstream's files are read as upstream reads them, and what it could not read is named and left out."""

import shutil

import pytest

from lm_eval_ext.benchmarks.reform import folder as folders
from lm_eval_ext.benchmarks.reform.datasets import all_datasets
from lm_eval_ext.errors import InputError, Unavailable
from support.reform import data_file, editing, in_file_order, load_task
from support.scripted import ScriptedLM

GOLD_AS_TEXT = [
    id for id, dataset in all_datasets().items() if dataset.shape == "choice" and not dataset.answer_is_index
]


@pytest.fixture
def official(folder, monkeypatch):
    """A copy of the sample that counts as downloaded, however it is edited."""
    monkeypatch.setattr(folders, "is_official", lambda source, sha256: True)
    return folder


@pytest.mark.parametrize("name", GOLD_AS_TEXT)
def test_a_gold_that_is_not_among_the_options_is_added(official, name):
    stored = in_file_order(load_task(name))[1].questions[0].options
    with editing(data_file(official, name)) as contents:
        contents["data"][1][all_datasets()[name].fields["answer"]] = "mauve"
    task = load_task(name, official)
    assert (in_file_order(task)[1].questions[0].options, task.skipped) == ((*stored, "mauve"), [])


def test_values_that_are_no_text_are_shown_as_upstream_prints_them(official):
    with editing(data_file(official, "gqa")) as contents:
        contents["data"][0] |= {"answer": True, "answer_options": [None, False, True]}
    (question,) = in_file_order(load_task("gqa", official))[0].questions
    assert (question.gold, question.options) == (("True",), ("None", "False", "True"))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("gqa", {"answer": None}, "record 2: 'answer' must be text"),
        ("gqa", {"image_id": "QUJD" * 400}, "record 2: 'image_id' is not an image"),
        ("gqa", {"image_id": ""}, "is not in"),
        ("gqa", {"answer_options": list(map(str, range(30)))}, "has 31 options"),
        ("vsr", {"answer": 9}, "record 2: 'answer' holds 9"),
        ("textocr", {"bbox": [1, 2, 3]}, "record 2: 'bbox' must be four numbers"),
        ("nocaps", {"annos": []}, "record 2: 'annos' is an empty list"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_record_is_named_and_the_others_keep_their_ids(official, name, change, message):
    first, _, third = in_file_order(load_task(name))
    with editing(data_file(official, name)) as contents:
        contents["data"][1] |= change
    task = load_task(name, official)
    assert [item.id for item in in_file_order(task)] == [first.id, third.id]
    assert [message in reason for reason in task.skipped] == [True]


def test_a_bad_dialogue_and_a_question_without_annotation_are_skipped(official):
    with editing(data_file(official, "visdial")) as contents:
        contents["data"]["dialogs"][0]["dialog"][0]["answer"] = 10**6
    with editing(data_file(official, "tdiuc_color")) as records:
        records[0]["question_id"] = 10**9
    for name, message in ("visdial", "dialogue 1, round 1"), ("tdiuc_color", "has no annotation"):
        assert [message in reason for reason in load_task(name, official).skipped] == [True]


def test_a_file_without_one_good_record_names_the_first_fault(official):
    data_file(official, "gqa").write_text('{"data": [{"question": "?"}]}')
    with pytest.raises(Unavailable, match=r"no questions.*first of 1 skipped.*is missing"):
        load_task("gqa", official)


def test_a_group_goes_on_past_a_bad_record_and_a_bad_file(official, evaluate):
    with editing(data_file(official, "vsr")) as contents:
        contents["data"][1]["answer"] = 9
    data_file(official, "mp3d").write_text("{")
    model = type("Seeing", (ScriptedLM,), {"MULTIMODAL": True})(lambda prompt: " (A)")
    rows = evaluate(model, "reform_spatial", metadata={"data_dir": str(official)})["results"]
    assert rows.keys() == {"reform_spatial", "reform_clevr", "reform_vsr"}
    assert all(mark in rows["reform_spatial"]["alias"] for mark in ("(partial)", "(records skipped)"))


def test_a_clone_of_the_hub_is_read_as_upstreams_and_any_other_folder_strictly(folder, tmp_path):
    with editing(data_file(folder, "gqa")) as contents:
        contents["data"][1]["answer"] = "mauve"
    task = load_task("gqa", shutil.copytree(folder, tmp_path / "ReForm-Eval-Data"))
    assert (len(task.items), task.provenance.official_data) == (3, False)
    with pytest.raises(InputError, match="not among the options") as error:
        load_task("gqa", folder)
    assert error.type is InputError
