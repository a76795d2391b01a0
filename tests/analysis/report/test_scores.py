import pytest

from lm_eval_ext.analysis.report.failures import failure_breakdowns
from lm_eval_ext.analysis.report.labelled_runs import load_labelled_runs
from lm_eval_ext.analysis.report.scores import ScoreTree
from lm_eval_ext.api import Verdict
from support.made_runs import command, scored, write_run


def accuracy(right, size=10):
    return scored([1] * right + [0] * (size - right))


def test_the_leaderboard_averages_ranks_and_ties_share_them(tmp_path):
    correct_counts = {"x": (9, 5, 1), "y": (8, 5, 9), "z": (7, 6, 8)}
    runs = [
        write_run(tmp_path / name, dict(zip("abc", map(accuracy, found), strict=True)), {"ab": {"a": 0.5, "b": 0.5}})
        for name, found in correct_counts.items()
    ]
    leaderboard, tasks = ScoreTree(load_labelled_runs(runs)).leaderboard()
    assert tasks == 3
    assert [(s.run.name, s.average_rank * 3, s.first_places) for s in leaderboard] == [
        ("y", 5.5, 1),
        ("z", 6, 1),
        ("x", 6.5, 1),
    ]
    assert leaderboard[0].totals == [(0.9, None), (pytest.approx(0.65), 2.25)]


def test_runs_on_other_items_are_shown_but_neither_ranked_nor_subtracted(tmp_path):
    runs = [write_run(tmp_path / str(size), {"a": accuracy(5, size), "b": accuracy(size // 2)}) for size in (10, 12)]
    scores = ScoreTree(load_labelled_runs(runs))
    a, b = scores.rows()
    assert (a.marks, a.cells[1].change, b.cells[1].change) == (["other items in B"], None, pytest.approx(0.1))
    assert scores.leaderboard()[1] == 1


def test_models_with_their_own_templates_are_ranked_with_a_caveat(tmp_path):
    scores = ScoreTree(
        load_labelled_runs([write_run(tmp_path / name, {"a": accuracy(5)}, template=name) for name in "xy"])
    )
    assert (scores.leaderboard()[1], scores.setting_differences()) == (1, ["A and B differ in template: a."])


def test_errors_rounds_and_failing_turns_are_counted(tmp_path):
    verdicts = [
        Verdict("1/0", 1, item="1", round=0),
        Verdict("1/1", 0, item="1", round=1, error="late"),
        Verdict("2/0", 1, item="2", round=0),
        Verdict("2/1", 1, item="2", round=1),
        Verdict("3", 0, parsed=False, failed_turn=2),
    ]
    (found,) = failure_breakdowns(ScoreTree(load_labelled_runs([write_run(tmp_path, {"a": verdicts})])))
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
    group, a, _ = ScoreTree(load_labelled_runs(runs)).rows()
    assert (group.marks, group.cells[1].change, a.cells[1].change) == (["other weights in B"], None, 0)
