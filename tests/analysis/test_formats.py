import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from lm_eval_ext.api import Verdict
from support.made_runs import command, flipped, scored, write_run


@pytest.fixture
def runs(tmp_path):
    fell, held = flipped(200, worse=12, better=1), flipped(200, worse=1)
    return [write_run(tmp_path / name, {"fell": fell[n], "held": held[n]}) for n, name in enumerate(["old", "new"])]


def test_the_terminal_shows_the_change_its_interval_and_the_flips(runs):
    lines = command("compare", *runs).stdout.splitlines()
    assert " ".join(lines[5].split()) == "fell score 0.5250 0.4700 -0.0550 -0.0914 to -0.0176 12 1 0.0762 0.004 FAIL"
    assert "q0009 and 2 more. Better on: q0012." in lines[-4]
    assert lines[-1] == "FAIL: 1 of 2 scores and the run as a whole regressed."
    assert "held: Worse on: q0000." in command("compare", *runs, "--items").stdout


def test_every_output_is_written_on_a_failure(runs, tmp_path):
    outputs = [part for name in ("markdown", "json", "junit") for part in (f"--{name}", tmp_path / "out" / name)]
    assert command("compare", *runs, *outputs).exit_code == 1
    assert (tmp_path / "out/markdown").read_text().startswith("### FAIL")
    assert json.loads((tmp_path / "out/json").read_text())["result"] == "fail"
    suite = ElementTree.parse(tmp_path / "out/junit").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == ["fell", "whole run"]


def test_a_missing_task_is_an_error_in_junit(runs, tmp_path):
    run = write_run(tmp_path / "short", {"fell": flipped(200, worse=12, better=1)[0]})
    suite = ElementTree.fromstring(command("compare", runs[0], run, "--junit", "-").stdout)
    assert [case.get("name") for case in suite.iter("testcase") if case.find("error") is not None] == ["held"]


def test_the_tolerance_option_overrides_the_default(runs):
    assert command("compare", *runs, "--tolerance", "0.06").exit_code == 0
    assert command("compare", *runs, "--tolerance", "nan").exit_code == 2


def test_names_from_data_stay_text(tmp_path):
    name = "a|b <img src=x> [x](http://y) @team `c` _d_ \x1b[2J\n# \ud800"
    runs = [
        write_run(tmp_path / str(score), {name: [Verdict(f"{name}{n}", score) for n in range(9)]}) for score in (1, 0)
    ]
    assert "\x1b" not in command("compare", *runs).stdout
    assert ElementTree.fromstring(command("compare", *runs, "--junit", "-").stdout).get("failures") == "1"
    html = MarkdownIt().enable("table").render(command("compare", *runs, "--markdown", "-").stdout)
    assert "a|b &lt;img src=x&gt;" in html
    assert not [markup for markup in ("<img", "<a ", "<code", "<em", "<h1", "@team", "http://") if markup in html]


def test_markdown_fits_a_pull_request_comment_and_keeps_the_failures(tmp_path):
    steady = {f"a_task_with_a_long_name_{number}": scored([1, 0] * 10) for number in range(700)}
    runs = [write_run(tmp_path / str(score), steady | {"zz": scored([score] * 20)}) for score in (1, 0)]
    text = command("compare", *runs, "--markdown", "-").stdout
    assert len(text) < 65_536
    assert "| zz |" in text and "more rows are left out" in text


@pytest.mark.parametrize(
    "arguments", [("compare", "{0}", "{0}", "--json"), ("baseline", "{0}", "-o"), ("report", "{0}", "-o")]
)
def test_an_output_never_replaces_a_run(runs, arguments):
    results = runs[0] / "results_1.json"
    before = results.read_bytes()
    assert command(*(argument.format(runs[0]) for argument in arguments), results).exit_code == 2
    assert results.read_bytes() == before
