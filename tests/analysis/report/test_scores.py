import json

import pytest

from lm_eval_ext.analysis.report.comparisons import setting_differences
from lm_eval_ext.analysis.report.failures import failure_breakdowns
from lm_eval_ext.analysis.report.labelled_runs import load_labelled_runs
from lm_eval_ext.analysis.report.leaderboard import leaderboard
from lm_eval_ext.analysis.report.score_tree import ScoreTree
from lm_eval_ext.analysis.report.scores import score_rows
from lm_eval_ext.api import Verdict
from support.made_runs import command, scored, write_run


def tree(*runs):
    return ScoreTree(load_labelled_runs(runs))


def accuracy(right, size=10):
    return scored([1] * right + [0] * (size - right))


def test_the_leaderboard_averages_ranks_and_ties_share_them(tmp_path):
    correct_counts = {"x": (9, 5, 1), "y": (8, 5, 9), "z": (7, 6, 8)}
    runs = [
        write_run(tmp_path / name, dict(zip("abc", map(accuracy, found), strict=True)), {"ab": {"a": 0.5, "b": 0.5}})
        for name, found in correct_counts.items()
    ]
    rows, tasks = leaderboard(tree(*runs))
    assert tasks == 3
    assert [(s.run.name, s.average_rank * 3, s.first_places) for s in rows] == [
        ("y", 5.5, 1),
        ("z", 6, 1),
        ("x", 6.5, 1),
    ]
    assert rows[0].totals == [(0.9, None), (pytest.approx(0.65), 2.25)]


def test_runs_on_other_items_are_shown_but_neither_ranked_nor_subtracted(tmp_path):
    runs = [write_run(tmp_path / str(size), {"a": accuracy(5, size), "b": accuracy(size // 2)}) for size in (10, 12)]
    a, b = (row.cells[1] for row in score_rows(tree(*runs)))
    assert (a.marks, a.standing, a.changes[0], b.changes[0].value) == (["other items"], None, None, pytest.approx(0.1))
    assert leaderboard(tree(*runs))[1] == 1


def test_runs_on_the_same_items_are_compared_although_the_first_run_had_others(tmp_path):
    runs = [
        write_run(tmp_path / str(right), {"a": accuracy(right, size)}) for right, size in ((9, 9), (1, 20), (19, 20))
    ]
    (row,) = score_rows(tree(*runs))
    assert [(cell.marks, cell.standing) for cell in row.cells] == [(["other items"], None), ([], None), ([], "best")]
    assert row.cells[1].changes[2] == -row.cells[2].changes[1]
    assert (row.cells[2].changes[1].value, row.cells[2].changes[1].is_clear) == (pytest.approx(0.9), True)


def test_models_with_their_own_templates_are_ranked_with_a_caveat(tmp_path):
    templates = {"x": None, "y": "chatml", "z": "llama"}
    found = tree(*(write_run(tmp_path / name, {"a": accuracy(5)}, template=each) for name, each in templates.items()))
    assert leaderboard(found)[1] == 1
    assert setting_differences(found.runs) == ["y and z differ in template: chatml against llama on a."]


def test_errors_rounds_and_failing_turns_are_counted(tmp_path):
    verdicts = [
        Verdict("1/0", 1, item="1", round=0),
        Verdict("1/1", 0, item="1", round=1, error="late"),
        Verdict("2/0", 1, item="2", round=0),
        Verdict("2/1", 1, item="2", round=1),
        Verdict("3", 0, parsed=False, failed_turn=2),
    ]
    (found,) = failure_breakdowns(tree(write_run(tmp_path, {"a": verdicts})))
    assert found.errors == {"late": [(1, 0.2)], "unparsed": [(1, 0.2)]}
    assert found.failed_turns == {2: [(1, 0.2)]}
    assert {number: cells[0].value for number, cells in found.rounds.items()} == {0: 1, 1: 0.5}


def test_runs_of_one_model_are_told_apart_by_their_folders(tmp_path):
    runs = [write_run(tmp_path / name / "model", {"a": accuracy(5)}).parent for name in ("old", "new")]
    assert [run.name for run in load_labelled_runs(runs)] == ["old", "new"]
    assert command("report", *runs, "--name", "one").exit_code == 2


def test_a_group_with_other_weights_shows_no_false_change(tmp_path):
    tasks = {"a": accuracy(2), "b": accuracy(8)}
    runs = [write_run(tmp_path / str(share), tasks, {"ab": {"a": share, "b": 1 - share}}) for share in (0.5, 0.9)]
    group, a, _ = (row.cells[1] for row in score_rows(tree(*runs)))
    assert (group.marks, group.changes[0], a.changes[0].value) == (["other weights"], None, 0)


def test_a_run_has_no_error_count_on_tasks_that_it_never_took(tmp_path):
    both = write_run(tmp_path / "x", {"a": scored([0], error="late"), "b": scored([0])}, {"ab": {"a": 0.5, "b": 0.5}})
    (found,) = failure_breakdowns(tree(both, write_run(tmp_path / "y", {"b": scored([1])})))
    assert found.errors == {"late": [(1, 0.5), None], "wrong": [(1, 0.5), (0, 0)]}


def edited(folder, edit):
    results = json.loads((folder / "results_1.json").read_text())
    edit(results)
    (folder / "results_1.json").write_text(json.dumps(results))
    return folder


@pytest.mark.parametrize(
    ("model", "model_args", "names", "columns"),
    [
        ("model", {"batch_size": 8}, [], 1),
        ("other", {}, [], 2),
        ("model", {"peft": "adapter"}, [], 2),
        ("model", {}, ["one", "two"], 2),
        ("other", {}, ["one", "one"], 1),
    ],
)
def test_separate_runs_share_a_column_only_if_they_are_of_one_model(tmp_path, model, model_args, names, columns):
    def run(task, model, model_args):
        stated = {"config": {"model_args": model_args}, "total_evaluation_time_seconds": "1.5"}
        return edited(write_run(tmp_path / task / model, {task: accuracy(5)}), lambda results: results.update(stated))

    runs = load_labelled_runs([run("a", "model", {}), run("b", model, model_args)], names)
    assert ([task for run in runs for task in run.tasks], len(runs)) == (["a", "b"], columns)
    assert runs[0].wall_seconds == 3 / columns


def test_a_score_says_what_limits_it_and_what_it_cost(tmp_path):
    def edit(results):
        results["n-samples"] = {"a": {"original": 400, "effective": 16}}
        replies = {"total": 16, "cut_off": 12, "max_tokens": 64, "too_long_items": 3, "refused_items": 1}
        usage = {"prompt_tokens": 32_000, "output_tokens": 800, "seconds": 8}
        results["lm_eval_ext"]["tasks"]["a"] |= {"replies": replies, "usage": usage}

    run = write_run(tmp_path, {"a": accuracy(0, 16), "b": accuracy(5)}, {"ab": {"a": 0.5, "b": 0.5}})
    group, a, b = (row.cells[0] for row in score_rows(tree(edited(run, edit))))
    assert a.limits == [
        "16 of 400 items",
        "12 of 16 replies cut off at 64 tokens",
        "3 of 16 items did not fit the context",
        "1 of 16 items were refused by the server",
    ]
    assert (a.cost, group.cost, group.limits[0], b.limits) == (
        "2,000 tokens in, 50 out, 0.50 s",
        "",
        "26 of 410 items",
        [],
    )


def test_partial_groups_say_what_they_can_reach_and_do_not_stand_as_rivals(tmp_path):
    both = write_run(tmp_path / "x", {"a": accuracy(5), "b": accuracy(5)}, {"all": {"a": 0.25, "b": 0.25}})
    one = write_run(tmp_path / "y", {"a": accuracy(9)}, {"all": {"a": 0.25}})
    found = tree(both, one)
    assert [row.totals[0][0] for row in leaderboard(found)[0]] == [None, 0.25]
    assert score_rows(found)[0].cells[1].limits == ["at most 0.250, as tasks not run count as 0"]
