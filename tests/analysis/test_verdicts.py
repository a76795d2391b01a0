"""Tests the whole run's test and the inconclusive verdict, through `compare`."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from lm_eval_ext.analysis import gate
from lm_eval_ext.analysis.gate_config import GateConfig
from lm_eval_ext.api import Verdict
from support.flip_simulation import SHAPES, drops_caught, false_alarms, snapshot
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


COLLAPSE = scored([1, 1, 0.24] + [0] * 37), scored([0, 0, 0.04] + [0] * 37)


def test_a_task_is_still_the_whole_run_beside_its_group_or_a_score_on_another_scale(compare):
    groups = {"all": {"a": 1.0}}
    assert compare({"a": COLLAPSE}, groups=groups).exit_code == 3
    assert compare({"a": COLLAPSE, "bleu": (scored([30, 40]), scored([30, 40]))}).exit_code == 3
    assert "could have detected an overall drop" in compare({"a": flipped(20)}, groups=groups).stdout


def test_the_only_task_names_the_better_model_although_it_is_in_a_group(tmp_path):
    result = command("compare", *write_pair(tmp_path, {"a": flipped(40, 9)}, {"all": {"a": 1.0}}), "--models")
    assert result.stdout.splitlines()[-1].startswith("A is better: B - A is -0.2250 on 40 items")


def test_the_whole_runs_share_of_unreadable_replies_counts_the_tasks_that_have_none(compare):
    readable = scored([0] * 8)
    one_lost = [Verdict("q0000", 0.0, parsed=False), *readable[1:]]
    tasks = many(50, (readable, readable)) | many(2, (readable, one_lost))
    found = json.loads(compare(tasks, "--json", "-").stdout)
    [whole] = [finding for finding in found["whole_run"] if finding["metric"] == "unparsed"]
    assert (found["result"], whole["size"], whole["run"]) == ("pass", 400, pytest.approx(2 / 400))


def by_tool(tools, turns, lost):
    """Returns two runs with a metric for each tool. Tool 0 loses `lost` turns, and tool 1 gains as many."""

    def run(weak):
        scores = {(tool, turn): float(tool != weak or turn >= lost) for tool in range(tools) for turn in range(turns)}
        return [Verdict(str(key), score, metrics={f"score[api/{key[0]}]": score}) for key, score in scores.items()]

    return {"tools": (run(1), run(0))}


@pytest.mark.parametrize("key", ["tools/score[api/0]", "*/score[api/0]", "tools/score[*]", "tools/*"])
def test_a_tools_own_score_is_gated_by_its_name(compare, key):
    tasks = by_tool(3, 20, 15)
    assert compare(tasks).exit_code == 0
    result = compare(tasks, config=f"tasks: {{'{key}': {{}}}}")
    assert (result.exit_code, "tools/score[api/0]: Worse by 0.75" in result.stdout) == (1, True)


def test_stray_flips_in_one_of_hundreds_of_tools_pass(compare):
    config = "tasks: {'tools/score[*]': {}}"
    assert compare(by_tool(200, 10, 2), config=config).exit_code == 0
    assert compare(by_tool(200, 10, 10), config=config).exit_code == 3


def test_losses_on_other_scales_add_up_in_shares_of_their_values(compare):
    def task(value):
        return scored([value] * 8), scored([0.75 * value] * 8)

    tasks = {f"t{value}": task(value) for value in range(10, 210, 10)}
    found = json.loads(compare(tasks, "--json", "-").stdout)
    [whole] = found["whole_run"]
    assert (whole["name"], whole["status"]) == ("whole run (relative)", "fail")
    assert (whole["baseline"], whole["difference"]) == pytest.approx((1, -0.25 / 0.875))
    assert compare({name: pair[::-1] for name, pair in tasks.items()}).exit_code == 0
    assert compare(many(20, task(40)), "--tolerance", 10).exit_code == 0
    assert compare(many(20, task(40)), "--tolerance", 9).exit_code == 1


def test_equal_models_on_other_scales_are_rarely_stopped():
    def stopped(seed):
        generator = np.random.default_rng(seed)
        items = generator.lognormal(size=(10, 12)) * 10.0 ** generator.integers(0, 4, (10, 1))
        runs = (snapshot(items * generator.lognormal(0, 0.2, items.shape), fraction=False) for _ in range(2))
        return gate.compare(*runs, GateConfig()).exit_status != 0

    # A rate of exactly 5% gives 10, with a standard deviation of 3.
    assert sum(map(stopped, range(200))) <= 16


def unlogged(folder, tasks, value, stderr, size, higher_is_better=True):
    """Writes the results of lm-eval's own tasks, without sample logs."""
    results = {
        "results": {task: {"m,none": value, "m_stderr,none": stderr} for task in tasks},
        "n-samples": {task: {"effective": size} for task in tasks},
        "higher_is_better": {task: {"m": higher_is_better} for task in tasks},
    }
    folder.mkdir()
    (folder / "results.json").write_text(json.dumps(results))
    return folder


@pytest.mark.parametrize(
    ("tasks", "before", "after", "status"),
    [
        ("abcdefghijklmnopqrst", (0.6, 0.06, 40), (0.5, 0.06, 40), 1),
        ("abcdefghijklmnopqrst", (60, 6, 40), (50, 6, 40), 1),
        ("abcdefghijklmnopqrst", (0.6, 0.06, 40), (0.59, 0.06, 40), 0),
        ("a", (0.8, 0.12, 10), (0.5, 0.13, 10), 3),
        ("a", (5, 0.1, 100, False), (1e200, 1e199, 100, False), 2),
    ],
)
def test_graded_scores_without_sample_logs(tmp_path, tasks, before, after, status):
    runs = unlogged(tmp_path / "before", tasks, *before), unlogged(tmp_path / "after", tasks, *after)
    assert command("compare", *runs).exit_code == status
