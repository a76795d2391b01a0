import shutil
import subprocess
import sys
import zipfile

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.bfcl.data import fetching, wheel
from lm_eval_ext.errors import InputError, Unavailable
from support.bfcl import bfcl_task, converse, score_live, write_lines

FILE = "BFCL_v4_simple_python.json"
SCHEMA = {"type": "object", "properties": {"x": {"type": "number"}}}
QUESTION = {
    "id": "mine",
    "question": [{"role": "User ", "content": "Half of 3?"}],
    "function": [{"name": "half", "parameters": SCHEMA}],
}
ANSWER = {"id": "mine", "ground_truth": [{"half": {"x": [3.0]}}]}


@pytest.fixture(scope="module")
def pinned():
    return bfcl_task("simple_python").corpus.wheel


def load_from(folder, task="bfcl_simple_python"):
    return catalog.load_task(task, {"data_dir": folder})


def own_data(folder, question=QUESTION, answer=ANSWER):
    write_lines(folder / FILE, [question])
    write_lines(folder / "possible_answer" / FILE, [answer])
    return folder


def test_every_layout_of_upstream_is_official(pinned, tmp_path):
    project = tmp_path / "gorilla/berkeley-function-call-leaderboard"
    zipfile.ZipFile(pinned).extractall(project)
    archive = shutil.make_archive(tmp_path / "main", "zip", tmp_path, "gorilla")
    for place in (pinned, pinned.parent, project.parent, project, project / "bfcl_eval", archive):
        assert load_from(place).provenance == bfcl_task("simple_python").provenance
    bare = load_from(project / "bfcl_eval/data").provenance
    assert (bare.official_data, bare.official_wording) == (True, False)

    prompts = project / "bfcl_eval/constants/default_prompts.py"
    prompts.write_text(prompts.read_text().replace("expert", "novice"))
    with pytest.raises(InputError, match="lacks the official wording"):
        loaded = load_from(project)
        loaded.check(loaded.items)


def test_own_functions_run_and_take_the_wording_of_a_wheel_beside_them(pinned, tmp_path):
    mine = load_from(own_data(tmp_path))
    assert score_live(mine, mine.items, converse(mine, mine.items, lambda _: "[half(x=3)]")).verdicts[0].score == 1
    assert (mine.provenance.official_data, mine.provenance.official_wording) == (False, False)
    shutil.copy(pinned, tmp_path)
    assert (len(load_from(tmp_path).items), load_from(tmp_path).provenance.official_wording) == (1, True)
    with pytest.raises(Unavailable, match=r"BFCL_v4_parallel\.json does not exist"):
        load_from(tmp_path, "bfcl_parallel")


@pytest.mark.parametrize(
    ("question", "answer", "problem"),
    [
        ({"question": []}, {}, "must begin with a message"),
        ({"function": [{"name": "half"}]}, {}, "line 1: 'function' is not in BFCL's format.*parameters"),
        ({"function": [{"name": "half", "parameters": {"properties": {"x": {"type": "real"}}}}]}, {}, "type 'real'"),
        ({}, {"id": "other"}, "'mine' has no answer"),
        ({}, {"ground_truth": [{"half": {"x": 3}}]}, "Expected `array`"),
        ({}, {"ground_truth": [{"half": {"x": ["3.0"]}}]}, "Remove the quotes"),
        ({"question": [{"role": "customer", "content": "Hi"}]}, {}, "no role 'customer'"),
        ({}, {"ground_truth": [{"third": {}}]}, "the answer calls 'third'"),
        ({}, {"ground_truth": [{"half": {}}] * 2}, "Use a parallel category"),
    ],
)
def test_a_mistake_in_own_data_is_named(tmp_path, question, answer, problem):
    with pytest.raises(InputError, match=problem):
        load_from(own_data(tmp_path, QUESTION | question, ANSWER | answer))


def test_a_faulty_record_of_an_upstream_checkout_is_skipped_and_named(tmp_path):
    data = own_data(tmp_path / "bfcl_eval/data", answer=ANSWER | {"ground_truth": [{"half": {"x": []}}]})
    write_lines(data / FILE, [QUESTION, QUESTION | {"id": "unanswered"}])
    task = load_from(tmp_path)
    assert [item.id for item in task.items] == ["mine"]
    assert ["line 2: 'unanswered' has no answer" in sentence for sentence in task.skipped] == [True]


def test_a_changed_wheel_supplies_no_code(pinned, tmp_path):
    with zipfile.ZipFile(shutil.copy(pinned, tmp_path), "a") as changed:
        changed.writestr("extra.txt", "")
    assert load_from(tmp_path, "bfcl_multi_turn_base").corpus.wheel == pinned


def test_a_fetched_folder_needs_no_network(pinned, tmp_path, monkeypatch):
    monkeypatch.setattr(fetching, "V1_PINS", [])
    fetching.fetch(tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "moved")
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(wheel, "_download", lambda: "no network")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    memory = load_from(tmp_path / "moved", "bfcl_memory_vector")
    assert memory.memory_class().core_memory_add("a note") == {"id": 0}
    with pytest.raises(InputError, match=r"no network\n.*\n.*lm-eval-ext fetch bfcl"):
        load_from(None)
    with pytest.raises(Unavailable, match="simulators"):
        load_from("sample", "bfcl_multi_turn_base")


def test_a_failed_download_of_the_wheel_is_tried_again(pinned, monkeypatch):
    codes = iter([1, 0])

    def pip(command, cwd, **_):
        shutil.copy(pinned, cwd)
        return subprocess.CompletedProcess(command, next(codes), "", "The connection was reset.")

    monkeypatch.setattr(wheel.subprocess, "run", pip)
    assert wheel._download.__wrapped__() == pinned.read_bytes()


def test_task_files_give_the_size_of_their_downloads(pinned):
    sizes = {name: catalog.definition(f"bfcl_{name}_fc").metadata.downloads for name in ("parallel", "memory_vector")}
    assert sizes["parallel"] == {"bfcl-eval": pinned.stat().st_size}
    assert sizes["parallel"].items() < sizes["memory_vector"].items()
    assert "bfcl-eval" not in catalog.definition("bfcl_v1_simple").metadata.downloads


def test_scoring_loads_no_heavy_library(pinned):
    code = "import sys; from lm_eval_ext import catalog; catalog.load_task('bfcl_simple_python'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numpy", "lm_eval", "requests", "llguidance", "tree_sitter"} & set(loaded)
