import json

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.groups import weigh
from lm_eval_ext.runner.saved import score_saved
from support.bfcl import golden_rows, write_lines, write_results

SAMPLE = {"data_dir": "sample"}
NAME = "BFCL_v4_irrelevance_result.json"
ROWS = [{"id": "irrelevance_0", "result": "No."}, {"id": "irrelevance_1", "result": "[f(x=1)]"}]


def score(path, task="bfcl_irrelevance", **options):
    return score_saved(task, path, SAMPLE | options)["results"][task]["score,none"]


@pytest.mark.parametrize("suffix", ["", "_fc"])
def test_the_total_has_the_leaderboards_weights(suffix):
    sizes = dict.fromkeys(catalog.leaves(f"bfcl{suffix}"), 100) | {f"bfcl_live_multiple{suffix}": 700}
    group = weigh(f"bfcl{suffix}", catalog.groups_in(f"bfcl{suffix}"), sizes)
    weights = {task[5:].removesuffix(suffix): weight for task, weight in group.weights.items()}
    expected = {"simple_java": 0.1 / 12, "parallel": 0.025, "live_multiple": 0.07, "live_irrelevance": 0.05}
    expected |= {"multi_turn_base": 0.075, "memory_kv": 0.2 / 3, "web_search_base": 0.1}
    assert {name: weights[name] for name in expected} == pytest.approx(expected)
    assert (len(sizes), len(weights), sum(weights.values())) == (22, 21, pytest.approx(1))


def test_a_whole_folder_gives_the_counts_of_upstream(shared, tmp_path):
    write_results(tmp_path / "result/Qwen_Qwen3-8B", golden_rows(shared, "v4_Qwen_Qwen3-8B"))
    tasks = score_saved("bfcl_single_turn", tmp_path)["lm_eval_ext"]["tasks"]
    assert sum(verdict["score"] for task in tasks.values() for verdict in task["verdicts"]) == 3006


def test_a_file_may_have_any_name_and_be_saved_on_windows(tmp_path):
    path = tmp_path / "mine.jsonl"
    rows = [*ROWS, {"id": "parallel_0", "result": ""}]
    path.write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    assert score(path) == 0.5


def test_an_option_overrides_the_format(tmp_path):
    path = write_lines(tmp_path / NAME, [ROWS[0], {**ROWS[1], "result": '{"name": "f", "arguments": {}}'}])
    assert (score(path), score(path, reply_format="python")) == (0.5, 1)


def test_a_deeply_nested_result_is_one_wrong_item(tmp_path):
    assert (
        score(write_lines(tmp_path / NAME, [ROWS[0], {**ROWS[1], "result": json.loads("[" * 500 + "]" * 500)}])) == 0.5
    )


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ([], "is empty"),
        (ROWS[:1], "too few answers"),
        ([*ROWS, ROWS[0]], "line 3: the id 'irrelevance_0' is already on line 1"),
        ([ROWS[0], {"id": "irrelevance_1"}], "line 2: the field 'result' is missing"),
        ([*ROWS, {"id": "irrelevance_9", "result": ""}], "irrelevance_9"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, rows, problem):
    with pytest.raises(InputError, match=problem):
        score(write_lines(tmp_path / NAME, rows))


def test_several_models_in_one_folder_are_refused(tmp_path):
    for model in "ab":
        write_lines(tmp_path / model / NAME, ROWS)
    with pytest.raises(InputError, match="several models"):
        score(tmp_path)


def test_the_result_file_of_another_category_is_refused(tmp_path):
    with pytest.raises(InputError, match="results of bfcl_irrelevance, not of bfcl_parallel"):
        score(write_lines(tmp_path / NAME, ROWS), "bfcl_parallel")
