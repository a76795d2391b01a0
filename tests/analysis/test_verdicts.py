"""Tests the whole run's test and the inconclusive verdict, through `compare`."""

import json
from xml.etree import ElementTree

import pytest

from lm_eval_ext.api import Verdict
from support.flip_simulation import SHAPES, drops_caught, false_alarms
from support.made_runs import command, flipped, scored, write_pair


def falling(size, right, lost):
    return scored([1] * right + [0] * (size - right)), scored([1] * (right - lost) + [0] * (size - right + lost))


def many(count, pair):
    return {f"t{number}": pair for number in range(count)}


@pytest.fixture
def compare(tmp_path):
    def run(tasks, *options, config="tolerance: 0", groups=None):
        (tmp_path / "gate.yaml").write_text(config)
        return command("compare", *write_pair(tmp_path, tasks, groups), "--config", tmp_path / "gate.yaml", *options)

    return run


@pytest.mark.parametrize("shape", SHAPES)
def test_equal_models_are_stopped_in_at_most_one_run_in_twenty(shape):
    runs = 100 if shape[0] > 1 else 400
    assert false_alarms(range(runs), shape) <= runs / 20


def test_a_five_point_drop_on_one_of_fifty_tasks_is_caught():
    assert drops_caught(range(200, 240)) >= 38


@pytest.mark.parametrize(
    ("tasks", "status"),
    [
        (many(5, falling(20, 6, 6)), 1),
        (many(20, falling(8, 8, 8)), 1),
        (many(20, falling(40, 20, 2)), 1),
        (many(1, falling(4, 4, 4)), 3),
        (many(1, falling(10, 10, 4)), 3),
        (many(3, falling(2, 1, 1)), 3),
        (many(1, (scored([1, 1, 0.24] + [0] * 37), scored([0, 0, 0.04] + [0] * 37))), 3),
        (many(1, (scored([0.9] * 3 + [0] * 37), scored([0] * 3 + [0.02] * 4 + [0] * 33))), 3),
        (many(1, (scored([0.2] * 4 + [0] * 9), scored([0] * 13))), 3),
        (many(50, flipped(100, 2, 2)) | {"tiny": falling(4, 4, 4)}, 3),
        (many(1, (scored([900.0] * 3), scored([2.0] * 3))), 3),
    ],
)
def test_a_broken_model_is_stopped(compare, tasks, status):
    assert compare(tasks).exit_code == status


@pytest.mark.parametrize(
    "tasks",
    [
        many(1, falling(4, 1, 1)),
        many(1, falling(100, 60, 4)),
        many(9, flipped(20)) | {"low": (scored([0.02] * 4), scored([0.001] * 4))},
        many(50, flipped(20, 1, 1)) | {"unlucky": falling(20, 3, 3)},
    ],
    ids=["one item", "small loss", "nothing to lose", "one row of many"],
)
def test_stray_flips_pass(compare, tasks):
    assert compare(tasks).exit_code == 0


def test_small_losses_everywhere_fail_the_whole_run_and_no_row(compare):
    tasks = many(10, falling(40, 20, 2))
    found = json.loads(compare(tasks, "--json", "-").stdout)
    [whole] = found["whole_run"]
    assert (found["result"], {finding["status"] for finding in found["findings"]}) == ("fail", {"pass"})
    assert (whole["baseline"], whole["difference"], whole["size"]) == pytest.approx((0.5, -0.05, 400))
    assert whole["p_value"] == pytest.approx(5 / 2**20)
    assert compare(tasks).stdout.endswith("FAIL: the run as a whole regressed.\n")


@pytest.mark.parametrize(
    ("config", "status"),
    [
        ("tolerance: 0.05", 0),
        ("tolerance: 0.04", 1),
        ("tasks: {all: {tolerance: 0.05}}", 0),
        ("tasks: {'t[0-7]': {skip: true}}", 0),
    ],
)
def test_the_whole_run_allows_what_its_tasks_and_groups_are_allowed(compare, config, status):
    tasks = many(10, falling(40, 20, 2))
    assert compare(tasks, config=config, groups={"all": dict.fromkeys(tasks, 0.1)}).exit_code == status


def test_the_items_that_an_inconclusive_run_asks_for_settle_it(compare):
    tasks = many(1, falling(10, 10, 4))
    found = json.loads(compare(tasks, "--json", "-").stdout)
    assert (found["result"], found["findings"][0]["items_needed"]) == ("inconclusive", 26)
    assert "About 26 would settle it." in compare(tasks).stdout
    assert ElementTree.fromstring(compare(tasks, "--junit", "-").stdout).get("failures") == "1"
    assert compare(tasks, "--markdown", "-").stdout.startswith("### INCONCLUSIVE")
    assert compare(many(1, falling(25, 25, 10))).exit_code == 1
    assert compare(tasks, "--tolerance", 0.4).exit_code == 0


@pytest.mark.parametrize(
    ("tasks", "reach"),
    [
        (many(1, flipped(20)), "It could have detected an overall drop of about 0.31."),
        (many(10, flipped(20)), "It could have detected an overall drop of about 0.05."),
        (many(1, flipped(3)), "Its 3 items could not have confirmed even a large drop."),
    ],
)
def test_a_small_unchanged_run_passes_and_says_what_it_could_detect(compare, tasks, reach):
    result = compare(tasks)
    assert (result.exit_code, result.stdout.strip().endswith(reach)) == (0, True), result.stdout


def test_enough_items_can_be_demanded(compare):
    small, large = many(1, flipped(100)), many(1, flipped(1000))
    result = compare(small, "--require-power", "--tolerance", 0.02)
    assert (result.exit_code, "it has 100 of about 310 items needed" in result.stdout) == (3, True)
    assert compare(small, config="tasks: {t0: {require_power: true, tolerance: 0.02}}").exit_code == 3
    assert compare(large, config="{require_power: true, tolerance: 0.02}").exit_code == 0
    assert "Give t0 one" in compare(large, "--require-power").stderr


def test_a_demand_for_items_does_not_reach_subtasks(compare):
    verdicts = [Verdict(str(number), 1.0, part=f"p{number % 100}") for number in range(2000)]
    assert compare({"a": (verdicts, verdicts)}, "--require-power", "--tolerance", 0.02).exit_code == 0
