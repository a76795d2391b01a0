import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lm_eval_ext.api import Verdict
from support.made_runs import command, findings, flipped, write_run


def varied(folder, miss):
    text = {"question": "SECRET", "reply": "SECRET", "gold": "SECRET", "reason": "SECRET"}
    tasks = {
        "copies": [Verdict(f"{n}/{c}", float(n >= miss + c), item=str(n), **text) for n in range(9) for c in range(2)],
        "parts": [
            *(Verdict(f"ner{n}", 0.0, part="ner", counts={"": (2, n % 2, miss)}) for n in range(9)),
            *(Verdict(f"rank{n}", n / (9 + miss), part="rank") for n in range(9)),
        ],
    }
    return write_run(folder, tasks, {"all": {"copies": 0.3, "parts": 0.7}}, logs=True)


@pytest.fixture
def baseline(tmp_path):
    assert command("baseline", varied(tmp_path / "old", 0), "--output", tmp_path / "baseline.json").exit_code == 0
    return tmp_path / "baseline.json"


def test_a_baseline_compares_exactly_as_its_run_does(baseline, tmp_path):
    new = varied(tmp_path / "new", 3)
    assert findings(baseline, new) == findings(tmp_path / "old", new)
    assert findings(baseline, new)[0] == 1
    assert findings(baseline, baseline)[0] == 0


def test_a_baseline_holds_no_text_and_no_date(baseline, tmp_path):
    command("baseline", baseline, "--output", tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == baseline.read_bytes()
    assert "SECRET" not in baseline.read_text()


def test_a_baseline_is_little_more_than_its_ids(tmp_path):
    command("baseline", write_run(tmp_path / "run", {"a": flipped(5000)[0]}), "--output", tmp_path / "baseline.json")
    assert (tmp_path / "baseline.json").stat().st_size < 5000 * len('"q0000",1,') + 1000


def test_a_baseline_survives_an_editor(baseline, tmp_path):
    text = json.dumps(json.loads(baseline.read_text()), indent=4, sort_keys=True)
    baseline.write_text(text, "utf-16", newline="\r\n")
    assert findings(baseline, tmp_path / "old")[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('baseline":2', 'baseline":3', "Upgrade lm-eval-ext"),
        ('"measures"', '<<<<<<< HEAD\n"measures"', "line 8"),
        ('"columns":[[1,', '"columns":[[0,', "does not follow from its items"),
        ('"columns":[[1,', '"columns":[[', "does not follow from its items"),
        ('"size":9', '"size":"nine"', "damaged"),
    ],
)
def test_a_damaged_baseline_is_refused(baseline, tmp_path, old, new, message):
    baseline.write_text(baseline.read_text().replace(old, new, 1))
    result = command("compare", baseline, tmp_path / "old")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), value=st.sampled_from([None, 0, -1, 1e308, float("nan"), "", "mean", [], [[]], {}, {"x": 1}]))
def test_no_edit_to_a_baseline_ends_in_a_traceback(baseline, tmp_path, data, value):
    stored = json.loads(baseline.read_text())
    measure = data.draw(st.sampled_from(stored["measures"]))
    measure[data.draw(st.sampled_from(sorted(measure)))] = value
    (tmp_path / "edited.json").write_text(json.dumps(stored))
    for other in (baseline, tmp_path / "edited.json"):
        result = command("compare", tmp_path / "edited.json", other)
        assert result.stderr.startswith("Error: ") or result.stdout.splitlines()[-1].startswith(("PASS", "NOT"))
