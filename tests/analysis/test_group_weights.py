import pytest

from support.made_runs import command, findings, flipped, write_run

# The weights by the items that ran under --limit, and by the tasks' full sizes.
EQUAL = {"all": {"large": 0.5, "small": 0.5}}
BY_SIZE = {"all": {"small": 0.1, "large": 0.9}}


def baseline_and_run(folder, large, small, baseline_groups=EQUAL, run_groups=BY_SIZE):
    """Returns the paths of a baseline file and of a later run, given each task's verdicts in both."""
    old = write_run(folder / "old", {"large": large[0], "small": small[0]}, baseline_groups)
    assert command("baseline", old, "--output", folder / "baseline.json").exit_code == 0
    return folder / "baseline.json", write_run(folder / "new", {"large": large[1], "small": small[1]}, run_groups)


def test_other_weights_alone_are_no_change(tmp_path):
    low, high = flipped(200, worse=120)[::-1]
    paths = baseline_and_run(tmp_path, (low, low), (high, high))
    status, found = findings(*paths)
    assert (status, found["all"]["status"], found["all"]["method"]) == (0, "pass", "paired")
    assert (found["all"]["baseline"], found["all"]["difference"]) == (pytest.approx(0.9 * 0.2 + 0.1 * 0.8), 0)
    assert "recomputed with the run's weights, which differ from its own: all." in command("compare", *paths).stdout


def test_a_drop_is_judged_as_if_the_baseline_had_the_runs_weights(tmp_path):
    large, small = flipped(200, worse=20), flipped(200, better=20)
    status, found = findings(*baseline_and_run(tmp_path / "other", large, small))
    assert (status, found["all"]["status"], found["all"]["difference"]) == (1, "fail", pytest.approx(-0.08))
    same = baseline_and_run(tmp_path / "same", large, small, baseline_groups=BY_SIZE)
    assert found == findings(*same)[1]
    assert "recomputed" not in command("compare", *same).stdout


def test_other_members_are_still_not_comparable(tmp_path):
    paths = baseline_and_run(tmp_path, flipped(50), flipped(50), run_groups={"all": {"large": 1.0}})
    status, found = findings(*paths)
    assert (status, "other members" in found["all"]["reason"]) == (2, True)


def test_other_items_are_still_not_comparable(tmp_path):
    paths = baseline_and_run(tmp_path, (flipped(50)[0], flipped(80)[1]), flipped(50))
    status, found = findings(*paths)
    assert (status, found["all"]["status"]) == (2, "error")
    assert "recomputed" not in command("compare", *paths).stdout
