import json
import shutil

import pytest

from lm_eval_ext.benchmarks.mnms import BENCHMARK, official
from lm_eval_ext.benchmarks.mnms.execution.batch import read_jobs
from lm_eval_ext.benchmarks.mnms.wording import read_wording
from lm_eval_ext.catalog import definition, load_task
from lm_eval_ext.errors import InputError, Unavailable
from support.mnms import nodes, write_lines

PLAN = nodes(("get year fact", {"year": "1869"}))
ROW = {"id": 1, "user_request": "1869?", "plan_str": str(PLAN)}
SPLIT = "test_human_verified_filtered.json"


@pytest.mark.parametrize(
    "change", [{"plan_str": PLAN}, {"plan_str": json.dumps(PLAN)}, {"id": 1.0}, {"alt_plans_str": None}]
)
def test_other_spellings_of_a_row_are_the_same_data(tmp_path, change):
    clean, other = (
        load_task("mnms_json", {"data_dir": write_lines(tmp_path / "own.jsonl", [row])}) for row in (ROW, ROW | change)
    )
    assert other.provenance == clean.provenance


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "1"}, "line 2: the id '1' is already on line 1"),
        ({"id": None}, "line 2: 'id' must be"),
        ({"plan_str": None}, "line 2: 'plan_str' is missing"),
        ({"plan_str": "print('x')"}, "line 2: 'plan_str' is not a list"),
        ({"plan_str": "[" * 5000}, "line 2: 'plan_str' is not a list"),
        ({"plan_str": "[{'id': 0}]"}, "line 2: a plan in 'plan_str' must be"),
        ({"plan_str": nodes(("translate", {}))}, "line 2: 'plan_str' uses 'translate'"),
        ({"alt_plans_str": str(PLAN)}, "line 2: a plan in 'alt_plans_str' must be"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_task("mnms_json", {"data_dir": write_lines(tmp_path / "own.jsonl", [ROW, ROW | {"id": 2} | change])})


def test_a_missing_split_lists_those_that_are_there(tmp_path):
    write_lines(tmp_path / "mine.json", [ROW])
    with pytest.raises(InputError, match="one of: mine"):
        load_task("mnms_json", {"data_dir": tmp_path})


def test_changed_upstream_wording_is_refused(checkout):
    file = checkout / "mnms" / "verifier.py"
    text = file.read_text()
    file.unlink()
    file.write_text(text.replace("tool list", "list"))
    with pytest.raises(InputError, match="is not that of"):
        load_task("mnms_json", {"data_dir": checkout})


def test_the_pins_are_those_of_upstreams_files(upstream):
    pins = [official.CONSTANTS, *official.SENTENCES, *official.media_pins().values()]
    assert [pin.path for pin in pins if not pin.is_at(upstream("mnms") / pin.path)] == []
    assert len(official.media_pins()) == 307


def test_a_fetched_folder_is_official_when_moved_and_custom_when_edited(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(official, "download", lambda pin, folder, benchmark: asked.append(pin))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: BENCHMARK.locate("sample").root)
    (tmp_path / official.GOLD_RESULTS).write_bytes(b"zip")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: tmp_path / official.GOLD_RESULTS)
    official.fetch(tmp_path / "fetched")
    moved = shutil.move(tmp_path / "fetched", tmp_path / "moved")
    assert (len(asked), (moved / official.GOLD_RESULTS).read_bytes()) == (6 + 307, b"zip")
    assert load_task("mnms_json", {"data_dir": moved}).provenance.official_data
    write_lines(moved / SPLIT, [ROW])
    assert not load_task("mnms_json", {"data_dir": moved}).provenance.official_data


@pytest.fixture
def official_split(tmp_path, monkeypatch):
    """Returns a function that writes rows as a split, which then counts as downloaded."""
    monkeypatch.setattr(official, "is_official", lambda path: path.name == SPLIT)
    return lambda *rows: {"data_dir": write_lines(tmp_path / SPLIT, rows)}


@pytest.mark.parametrize("alternatives", [False, True])
def test_a_bad_official_alternative_is_dropped_and_marks_the_total_only_if_it_counts(official_split, alternatives):
    options = official_split(ROW | {"alt_plans_str": str([nodes(("get year fact", None)), PLAN])})
    task = load_task("mnms_json", options | {"alternatives": alternatives})
    assert (task.items[0].alternatives, len(task.skipped)) == ([PLAN], alternatives)
    answer = {"prediction": PLAN, "parsed": True, "feedback_types": [], "messages": []}
    (reason,) = task.score(task.items, [answer], {}).details["skipped_alternatives"]
    assert "line 1: a plan in 'alt_plans_str'" in reason


@pytest.mark.parametrize(
    "change",
    [{"id": 1}, {"id": None}, {"user_request": None}, {"user_request": " "}, {"plan_str": "[]"}, {"plan_str": "[{"}],
    ids=str,
)
def test_a_bad_official_row_is_named_and_left_out(official_split, change):
    options = official_split(ROW | {"id": 2} | change, ROW)
    task = load_task("mnms_json", options)
    assert ([item.id for item in task.items], ["line 1" in reason for reason in task.skipped]) == (["1"], [True])
    assert [job.id for job in read_jobs(options["data_dir"])] == ["1"]


def test_upstreams_predictions_may_answer_a_skipped_row(official_split, tmp_path):
    task = load_task("mnms_json", official_split(ROW, ROW | {"id": 2, "plan_str": "[]"}))
    path = write_lines(tmp_path / "predictions.json", [{"id": id, "prediction": PLAN} for id in (1, 2)])
    assert list(task.read_answers(path).answers) == ["1"]


def test_an_official_gold_plan_may_use_an_unknown_tool(official_split):
    task = load_task("mnms_json", official_split(ROW | {"plan_str": str(PLAN + nodes(("translate", {"text": "a"})))}))
    scores = task.score(task.items, [{"prediction": PLAN, "parsed": True, "feedback_types": [], "messages": []}], {})
    assert (task.skipped, scores.verdicts[0].score, scores.metrics["argname_f1"]) == ([], 1, pytest.approx(2 / 3))


def test_an_official_file_without_a_good_row_lets_a_group_go_on(official_split):
    with pytest.raises(Unavailable, match="'user_request' is missing"):
        load_task("mnms_json", official_split({"id": 1}))


def test_only_the_media_of_the_chosen_requests_are_downloaded(monkeypatch, tmp_path):
    pytest.importorskip("augly")
    names = [name for name in official.media_pins() if name.endswith(".jpg")][:2]
    rows = [ROW | {"id": name, "plan_str": nodes(("image captioning", {"image": name}))} for name in names]
    monkeypatch.setattr(official, "download_splits", lambda folder: write_lines(folder / SPLIT, rows))
    monkeypatch.setattr(
        "lm_eval_ext.benchmarks.mnms.task.read_wording", lambda _: read_wording(BENCHMARK.locate("sample"))
    )
    monkeypatch.setattr(official, "download", lambda pin, folder, _: write_lines(folder / pin.path, []))
    task = load_task("mnms_json", {"tools": "real"})
    task.check(task.items[:1])
    assert [path.name for path in task.media.iterdir()] == [task.items[0].id]


def test_the_download_sizes_are_those_of_upstreams_files(upstream):
    sizes = {
        f"mnms/{pin.path}": (upstream("mnms") / pin.path).stat().st_size
        for pin in (official.CONSTANTS, *official.SENTENCES)
    }
    assert sizes.items() < definition("mnms_step").metadata.downloads.items()
