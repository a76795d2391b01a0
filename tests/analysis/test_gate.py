import json

import numpy as np
import pytest

from lm_eval_ext.api import Verdict
from lm_eval_ext.results.statistics import estimate
from support.made_runs import command, findings, flipped, scored, write_pair, write_run


@pytest.fixture
def gate(tmp_path):
    """Returns a function that compares each task's two lists of verdicts, and gives the exit status and findings."""

    def run_gate(tasks, config=None, groups=None, **signature):
        (tmp_path / "gate.yaml").write_text(config or "tolerance: 0")
        return findings(*write_pair(tmp_path, tasks, groups, **signature), "--config", tmp_path / "gate.yaml")

    return run_gate


def test_a_drop_fails_and_names_its_items(gate):
    status, found = gate({"a": flipped(200, worse=12, better=1), "b": flipped(200, worse=3, better=2)})
    assert (status, found["a"]["status"], found["b"]["status"]) == (1, "fail", "pass")
    assert found["a"]["difference"] == pytest.approx(-0.055)
    assert found["a"]["worse"] == [f"q{number:04}" for number in range(12)]
    assert found["a"]["better"] == ["q0012"]
    assert found["a"]["p_value"] == pytest.approx(2 * 14 / 2**13 / 0.8)


def test_a_gain_passes(gate):
    status, found = gate({"a": flipped(200, better=20)})
    assert (status, found["a"]["status"]) == (0, "better")


def test_items_pair_by_id_not_by_place(gate):
    before, _ = flipped(40)
    status, found = gate({"a": (before, before[::-1])})
    assert (status, found["a"]["worse"], found["a"]["better"]) == (0, [], [])


def test_copies_of_an_item_count_once(gate):
    def copies(verdicts):
        return [Verdict(f"{v.id}/{copy}", v.score, item=v.id) for v in verdicts for copy in range(5)]

    before, after = flipped(50, worse=3)
    status, found = gate({"a": (copies(before), copies(after))})
    alone = gate({"a": (before, after)})[1]["a"]
    assert (status, found["a"]["p_value"], found["a"]["size"]) == (0, pytest.approx(1 / 8), 50)
    assert found["a"]["interval"] == pytest.approx(alone["interval"])


def test_tasks_on_the_same_questions_share_their_items_in_a_group(tmp_path):
    before, after = flipped(50, worse=3)
    group = {"all": dict.fromkeys("abcd", 0.25)}
    runs = [
        write_run(tmp_path / name, dict.fromkeys("abcd", verdicts), group, data="same")
        for name, verdicts in (("before", before), ("after", after))
    ]
    status, found = findings(*runs)
    assert (status, len(found["all"]["worse"])) == (0, 3)


def test_a_small_drop_on_every_task_fails_their_group(gate):
    tasks = {f"t{number}": flipped(100, worse=3) for number in range(8)}
    status, found = gate(tasks, groups={"all": dict.fromkeys(tasks, 1 / 8)})
    assert (status, [name for name in found if found[name]["status"] == "fail"]) == (1, ["all"])
    assert (found["all"]["difference"], len(found["all"]["worse"])) == (pytest.approx(-0.03), 24)


def test_a_drop_in_one_part_is_not_lost_in_the_mean(gate):
    def parts(side):
        pairs = [flipped(100, worse=15), *[flipped(100, worse=5, better=6)] * 15]
        return [Verdict(f"{n}/{v.id}", v.score, part=f"p{n}") for n, pair in enumerate(pairs) for v in pair[side]]

    status, found = gate({"a": (parts(0), parts(1))}, "tasks: {a: {floor: 0.45}}")
    assert (status, [name for name in found if found[name]["status"] == "fail"]) == (1, ["a::p0"])


def test_pooled_f1_agrees_with_resampling_the_corpus(gate):
    generator = np.random.default_rng(1)
    gold = generator.integers(1, 6, 150)
    hits = generator.binomial(gold, 0.7)
    runs = [(hits, generator.poisson(1, 150)), (generator.binomial(hits, 0.97), generator.poisson(1.1, 150))]
    tables = [np.stack([tp, fp, gold - tp], axis=1) for tp, fp in runs]

    def f1(table):
        tp, fp, fn = np.moveaxis(table.sum(axis=-2), -1, 0)
        return 2 * tp / (2 * tp + fp + fn)

    pair = [[Verdict(str(n), 0.0, counts={"": tuple(row)}) for n, row in enumerate(t.tolist())] for t in tables]
    found = gate({"a": pair})[1]["a"]
    picks, swaps = generator.integers(0, 150, (4000, 150)), generator.random((4000, 150, 1)) < 0.5
    swapped = f1(np.where(swaps, *tables)) - f1(np.where(swaps, *tables[::-1]))
    assert found["difference"] == pytest.approx(estimate(pair[1]).value - estimate(pair[0]).value)
    assert found["p_value"] == pytest.approx(np.mean(swapped <= found["difference"]), abs=0.015)
    resampled = np.percentile(f1(tables[1][picks]) - f1(tables[0][picks]), [2.5, 97.5])
    assert found["interval"] == pytest.approx(resampled, abs=0.008)


def test_rounding_error_is_no_drop(gate):
    status, found = gate({"a": (scored([0.3] * 100), scored([0.3 - 1e-15] * 100))})
    assert (status, found["a"]["worse"]) == (0, [])


@pytest.mark.parametrize(("tolerance", "status"), [(0.04, 1), (0.05, 0), (0.06, 0)])
def test_a_drop_within_the_tolerance_passes(gate, tolerance, status):
    assert gate({"a": flipped(1000, worse=50)}, f"tolerance: {tolerance}")[0] == status


def test_a_run_too_small_for_the_tolerance_says_so(gate):
    status, found = gate({"a": flipped(100, 2, 2), "b": flipped(20_000, 100, 100)}, "tolerance: 0.01")
    assert (status, found["a"]["status"], found["b"]["status"]) == (0, "too small", "pass")
    assert "it has 100 of about 4,226 items needed" in found["a"]["reason"]


@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_run_too_small_for_any_drop_says_so(gate, size):
    status, found = gate({"a": flipped(size, worse=1)})
    assert (status, found["a"]["status"], found["a"]["detectable"]) == (0, "too small", None)


def test_scores_too_small_to_fail_do_not_weaken_the_others(gate):
    status, found = gate({"a": flipped(100, worse=5), **{f"tiny{number}": flipped(4) for number in range(20)}})
    assert (status, found["a"]["p_value"], found["tiny0"]["status"]) == (1, pytest.approx(1 / 32 / 0.8), "too small")


@pytest.mark.parametrize(("rule", "status"), [("floor: 0.5", 0), ("floor: 0.51", 1), ("ceiling: 0.49", 1)])
def test_floors_hold_whatever_the_baseline_scored(gate, rule, status):
    assert gate({"a": flipped(100)}, f"tasks:\n  a:\n    {rule}")[0] == status


@pytest.mark.parametrize(
    ("signature", "named"),
    [
        ({"data": "other"}, "data (data of a against other)"),
        ({"wording": "other"}, "wording"),
        ({"version": 2}, "version (1 against 2)"),
        ({"fewshot": 5}, "fewshot"),
        ({"template": "abc"}, "template"),
        ({"system": "abc"}, "system"),
        ({"options": {"copies": 2}}, "options.copies (unset against 2)"),
        ({"generation": {"temperature": 0.7}}, "generation.temperature"),
    ],
)
def test_other_conditions_are_never_a_pass(gate, signature, named):
    status, found = gate({"a": flipped(50)}, groups={"all": {"a": 1.0}}, **signature)
    assert (status, found["a"]["difference"], found["all"]["status"]) == (2, None, "error")
    assert named in found["a"]["reason"]


def test_other_items_are_never_a_pass(gate):
    before, after = flipped(50)
    status, found = gate({"a": (before[1:], after[:-1])})
    assert (status, "only one run has 'q0000'" in found["a"]["reason"]) == (2, True)


def test_a_part_that_only_the_run_has_is_never_a_pass(gate):
    before = scored([1, 0], part="x")
    assert gate({"a": (before, [*before, Verdict("z", 1.0, part="y")])})[0] == 2


def test_a_missing_task_is_an_error_unless_skipped(gate):
    tasks = {"a": flipped(100, worse=30), "b": (scored([1]), None)}
    status, found = gate(tasks)
    assert (status, found["a"]["status"], found["b"]["status"]) == (2, "fail", "error")
    assert gate(tasks, "tasks: {b: {skip: true}}")[0] == 1


def test_what_is_not_compared_is_noted(tmp_path):
    before = write_run(tmp_path / "before", {"a": scored([1] * 9)}, generation=None)
    after = write_run(tmp_path / "after", {"a": scored([1] * 9), "new": scored([0])}, generation={"temperature": 1})
    notes = json.loads(command("compare", before, after, "--json", "-").stdout)["notes"]
    assert [note.rpartition(": ")[2] for note in notes] == ["new.", "a."]


@pytest.mark.parametrize(
    ("verdicts", "message"),
    [([], "--predict_only"), (scored([1]) * 2, "twice"), (scored([float("nan")]), "not a number")],
)
def test_a_run_without_usable_scores_is_refused(tmp_path, verdicts, message):
    run = write_run(tmp_path, {"a": verdicts})
    result = command("compare", run, run)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_floor_holds_though_a_member_is_skipped(gate):
    tasks, groups = {"a": flipped(100), "b": flipped(100)}, {"all": {"a": 0.5, "b": 0.5}}
    status, found = gate(tasks, "tasks: {b: {skip: true}, all: {floor: 0.9}}", groups)
    assert (status, found["all"]["status"]) == (1, "fail")
    assert gate(tasks, "tasks: {b: {skip: true}, all: {floor: 0.1}}", groups)[0] == 0


def test_skipping_every_member_is_no_pass(tmp_path):
    run = write_run(tmp_path / "run", {"a": scored([1])}, {"all": {"a": 1.0}})
    (tmp_path / "gate.yaml").write_text("tasks: {a: {skip: true}}")
    assert command("compare", run, run, "--config", tmp_path / "gate.yaml").exit_code == 2


def test_a_run_that_wrote_nothing_does_not_pass_on_the_baselines_file(tmp_path):
    run = write_run(tmp_path / "run", {"a": scored([1])})
    result = command("compare", run / "results_1.json", run)
    assert (result.exit_code, "are both" in result.output) == (2, True)
