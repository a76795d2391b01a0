import json
import shutil

import pytest

from lm_eval_ext.benchmarks.mnms import BENCHMARK, official
from lm_eval_ext.catalog import load_task
from lm_eval_ext.errors import InputError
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
