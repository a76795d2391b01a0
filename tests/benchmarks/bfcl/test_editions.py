import shutil

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.saved import score_saved
from support.bfcl import bfcl_task, write_lines

SAMPLE = {"data_dir": "sample"}


def rows(category):
    return [{"id": f"{category}_{number}", "result": "No."} for number in range(2)]


@pytest.mark.parametrize("as_folder", [True, False])
@pytest.mark.parametrize(
    ("name", "edition"),
    [
        ("BFCL_v3_multiple_result.json", "v3"),
        ("BFCL_v2_multiple_result.json", "v2"),
        ("gorilla_openfunctions_v1_test_multiple_function_result.json", "v1"),
    ],
)
@pytest.mark.parametrize("task", ["bfcl_multiple", "bfcl_single_turn"])
def test_results_of_an_older_edition_are_refused(tmp_path, task, name, edition, as_folder):
    path = write_lines(tmp_path / "model" / name, rows("multiple"))
    with pytest.raises(InputError, match=f"answers BFCL {edition}, whose questions"):
        score_saved(task, tmp_path if as_folder else path, SAMPLE)


@pytest.mark.parametrize(
    ("lines", "edition"), [(rows("multiple") + rows("java"), "v3 or an earlier"), ([{"idx": 0, "result": ""}], "v1")]
)
@pytest.mark.parametrize("name", ["mine.jsonl", "BFCL_v4_multiple_result.json"])
def test_a_renamed_file_is_known_by_its_ids(tmp_path, name, lines, edition):
    with pytest.raises(InputError, match=f"answers BFCL {edition}"):
        score_saved("bfcl_multiple", write_lines(tmp_path / name, lines), SAMPLE)


def test_a_mixed_folder_scores_its_v4_files_and_names_the_rest(tmp_path, caplog):
    for name in ("v3_multiple", "v3_parallel", "v4_parallel"):
        write_lines(tmp_path / f"BFCL_{name}_result.json", rows(name[3:]))
    results = score_saved("bfcl_non_live", tmp_path, SAMPLE)
    assert list(results["lm_eval_ext"]["tasks"]) == ["bfcl_parallel"]
    assert "(partial)" in results["results"]["bfcl_non_live"]["alias"]
    assert "BFCL_v3_multiple_result.json answers BFCL v3" in caplog.text


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("BFCL_v3_simple_result.json", "answers BFCL v3"),
        ("BFCL_v4_simple_python_result.json", "answers BFCL v4"),
        ("gorilla_openfunctions_v1_test_java_result.json", "another of v1's categories"),
        ("mine.json", "no question of v1's"),
    ],
)
def test_v1s_task_takes_no_other_file_by_position(tmp_path, name, problem):
    with pytest.raises(InputError, match=problem):
        score_saved("bfcl_v1_simple", write_lines(tmp_path / name, rows("simple_python")), SAMPLE)


@pytest.mark.parametrize("beside", [None, "wheel", "BFCL_v4_parallel.json"])
def test_questions_of_an_older_edition_are_refused(tmp_path, beside):
    write_lines(tmp_path / "BFCL_v3_multiple.json", [{}])
    if beside == "wheel":
        shutil.copy(bfcl_task("simple_python").corpus.wheel, tmp_path)
    elif beside:
        write_lines(tmp_path / beside, [{}])
    with pytest.raises(InputError, match="is of BFCL v3, and this task reads v4"):
        catalog.load_task("bfcl_multiple", {"data_dir": tmp_path})
