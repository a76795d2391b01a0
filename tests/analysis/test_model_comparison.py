import json

import pytest

from lm_eval_ext.api import Verdict
from support.made_runs import command, findings, flipped, scored, write_pair, write_run


def test_two_families_are_compared_and_their_differences_named(tmp_path):
    tasks = {"a": flipped(200, worse=2, better=40), "b": flipped(200, worse=20), "c": flipped(200, 3, 3)}
    runs = write_pair(tmp_path, tasks, template="api", generation={"temperature": 0.6})
    assert "add --models" in command("compare", *runs).stdout
    status, found = findings(*runs, "--models")
    assert (status, [finding["status"] for finding in found.values()]) == (0, ["B better", "A better", "unclear"])
    lines = command("compare", *runs, "--models").stdout.splitlines()
    assert "The runs differ in template (none against api): a, b, c." in lines
    assert "The runs differ in generation.temperature (unset against 0.6): a, b, c." in lines
    assert lines[-1] == "B is better: B - A is +0.0300 on 600 items (whole run, 95% interval +0.0045 to +0.0553)."
    assert command("compare", *runs[::-1], "--models", "--markdown", "-").stdout.startswith("### A is better")


def test_a_tie_has_no_winner(tmp_path):
    runs = write_pair(tmp_path, {"a": flipped(100, 6, 9)})
    found = json.loads(command("compare", *runs, "--models", "--json", "-").stdout)
    assert (found["result"], found["findings"][0]["p_value"]) == ("unclear", pytest.approx(0.6072, abs=1e-4))


def test_runs_of_different_lengths_compare_as_if_both_had_the_shorter(tmp_path):
    def run(name, size, miss):
        tasks = {
            "copies": [Verdict(f"{n}/{c}", float(n % 9 >= miss + c), item=str(n)) for n in range(size) for c in (0, 1)],
            "parts": [
                *(Verdict(f"ner{n}", 0.0, part="ner", counts={"": (2, n % 7, miss)}) for n in range(size)),
                *(Verdict(f"late{n}", 1.0, part="late") for n in range(30, size)),
                *(Verdict(f"rank{n}", n / (50 + miss), part="rank") for n in range(size)),
            ],
        }
        return write_run(tmp_path / name, tasks, {"all": {"copies": 0.3, "parts": 0.7}})

    short, long, other = run("short", 20, 0), run("long", 50, 0), run("other", 20, 3)
    for narrowed, whole in (((long, other), (short, other)), ((other, long), (other, short))):
        tables = [command("compare", *runs, "--models").stdout.split("\n\n")[1] for runs in (narrowed, whole)]
        assert tables[0] == tables[1]
    assert "only the items that both runs have: copies" in command("compare", long, other, "--models").stdout


def test_other_questions_are_never_compared(tmp_path):
    result = command("compare", *write_pair(tmp_path, {"a": flipped(50)}, data="other"), "--models")
    assert (result.exit_code, "the questions differ in data" in result.stderr) == (2, True)


def test_a_task_that_one_run_lacks_is_noted(tmp_path):
    verdicts = flipped(20)[0]
    runs = [write_run(tmp_path / name, {"both": verdicts, name: verdicts}) for name in "xy"]
    result = command("compare", *runs, "--models")
    assert result.exit_code == 0
    assert "Only in A, so not compared: x.\nOnly in B, so not compared: y." in result.stdout


def test_the_gates_options_are_refused(tmp_path):
    assert command("compare", *write_pair(tmp_path, {"a": flipped(9)}), "--models", "--tolerance", 0).exit_code == 2


def test_a_partial_group_keeps_its_scale_on_the_shared_items(tmp_path):
    runs = [write_run(tmp_path / str(size), {"a": scored([1] * size)}, {"all": {"a": 0.25}}) for size in (10, 20)]
    group = findings(*runs, "--models")[1]["all"]
    assert (group["baseline"], group["run"]) == (0.25, 0.25)
