"""Official files are read as upstream reads them, and a user's own strictly."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.shopping_mmlu import BENCHMARK, upstream
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.results.record import read_run
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from lm_eval_ext.sources.download import Pin
from support.scripted import ScriptedLM

ROW = {"input_field": "q", "output_field": 1, "task_name": "t", "task_type": "multiple-choice", "metric": "accuracy"}
CHOICES = "\"['a', 'b', 'c', 'd']\""


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return {"data_dir": str(folder)}


@pytest.fixture
def official(tmp_path, monkeypatch):
    """Returns a function that packs files into an archive, which then counts as upstream's."""

    def pack(files):
        write(tmp_path / "files", files)
        archive = Path(shutil.make_archive(tmp_path / "official/data", "zip", tmp_path / "files"))
        pin = Pin("", "data.zip", f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}")
        monkeypatch.setattr(upstream, "ARCHIVE", pin)
        return {"data_dir": str(archive.parent)}

    return pack


def test_skipped_rows_are_named_and_keep_their_lines_in_upstreams_files(official, evaluate, tmp_path):
    rows = [ROW | {"metric": "f2"}, ROW, ROW | {"input_field": "r", "task_type": None}, ROW | {"output_field": None}]
    options, name = official({"skills/skill1.json": lines(*rows)}), "shopping_mmlu_skill1"
    results = evaluate(ScriptedLM(lambda text: "1" if text.endswith("q") else "2"), name, metadata=options)
    assert results["results"][name]["score,none"] == 0.5
    assert "(records skipped)" in results["results"][name]["alias"]
    first, second = results["lm_eval_ext"]["tasks"][name]["details"]["skipped"]
    assert "line 1: the metric 'f2' is unknown" in first
    assert "line 4: for 'accuracy', 'output_field' must be" in second

    write_results(results, tmp_path / "results.json")
    (file,) = BENCHMARK.export(read_run(tmp_path / "results.json"), tmp_path / "out")
    assert file.read_text() == lines(*({"model_output": text} for text in ("", "1", "2", "")))
    assert score_saved(name, file, options)["results"][name]["score,none"] == 0.5


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("multiple_choice/x_dataset.csv", f"prompt,options,note,label\nq,{CHOICES},,2\n", ("q", 2, tuple("abcd"))),
        ("multiple_choice/x_dataset.csv", f'question,choices,answer\n"q" 5,{CHOICES},2\n', ("q 5", 2, tuple("abcd"))),
        ("multiple_choice/review_rating_prediction_dataset.csv", "review,stars\nq,5\n", ("q", 5, ())),
        ("retrieval/x_dataset.json", lines({"prompt": "q", "asin": "B0", "truth": [2.0]}), ("q", [2], ())),
        ("generation/x_dataset.json", '{"input_field": "q\tr", "target_field": "a"}', ("q\tr", "a", ())),
    ],
    ids=["other columns", "a stray quote", "a rating", "other fields", "a raw tab"],
)
def test_what_upstream_reads_is_read_in_its_archive_and_refused_elsewhere(official, tmp_path, name, text, expected):
    task = catalog.load_task("shopping_mmlu_taskwise", official({name: text}))
    assert ([(item.question, item.gold, item.choices) for item in task.items], task.skipped) == ([expected], [])
    with pytest.raises(InputError, match=r"_dataset\.\w+, line"):
        catalog.load_task("shopping_mmlu_taskwise", write(tmp_path / "own", {name: text}))


def test_a_bad_official_file_stops_neither_its_task_nor_its_group(official, evaluate):
    good = f"question,choices,answer\nq,{CHOICES},1\n"
    files = {"multiple_choice/a_dataset.csv": good, "ranking/b_dataset.json": "{", "retrieval/a_dataset.json": "{}"}
    files |= {f"skills/skill{number}.json": lines(ROW) for number in (1, 2, 3)} | {"skills/skill4.json": "["}
    options = official(files)
    results = evaluate(ScriptedLM(lambda _: "1"), ["shopping_mmlu", "shopping_mmlu_taskwise"], metadata=options)
    rows = results["results"]
    assert rows["shopping_mmlu"]["score,none"] == rows["shopping_mmlu_taskwise"]["score,none"] == 1
    assert "(partial)" in rows["shopping_mmlu"]["alias"]
    assert len(results["lm_eval_ext"]["tasks"]["shopping_mmlu_taskwise"]["details"]["skipped"]) == 2
    with pytest.raises(Unavailable, match=r"b_dataset\.json, line 1: this is not valid JSON"):
        catalog.load_task("shopping_mmlu_b", options)


def test_a_users_file_is_read_by_name_and_never_by_position(tmp_path):
    options = write(
        tmp_path, {"generation/x.json": lines({"id": "q1", "question": "Why?", "answer": "So", "by": "me"})}
    )
    (item,) = catalog.load_task("shopping_mmlu_x", options).items
    assert (item.question, item.gold) == ("Why?", "So")
    write(tmp_path, {"generation/x.json": lines({"id": "q1", "prompt": "Why?", "answer": "So"})})
    with pytest.raises(InputError, match=r"'input_field' is missing\. Found: id, prompt, answer"):
        catalog.load_task("shopping_mmlu_x", options)


def test_the_development_set_runs_as_one_file(shared, real):
    options = {"data_dir": shared / "benchmarks/shopping_mmlu/data/development.json"}
    expected = catalog.load_task("shopping_mmlu_skill1", {"data_dir": real}).files["skill1_concept"].items
    for name in "shopping_mmlu_skill1", "shopping_mmlu_development":
        found = catalog.load_task(name, options).files["development"].items
        assert [(i.task, i.question, i.gold) for i in found] == [(i.task, i.question, i.gold) for i in expected]


def test_a_group_runs_one_file_once(evaluate, tmp_path):
    write(tmp_path, {"mine.jsonl": lines(ROW)})
    model = ScriptedLM(lambda _: "1")
    results = evaluate(model, "shopping_mmlu", metadata={"data_dir": str(tmp_path / "mine.jsonl")})
    assert (results["results"]["shopping_mmlu"]["score,none"], len(model.prompts)) == (1, 1)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("skill3", "skills/skill3_behavior.json"),
        ("commonsense", "multiple_choice/commonsense_dataset.csv"),
        ("query_product_ranking", "ranking/query_product_ranking_dataset.json"),
    ],
)
def test_one_file_of_a_folder_is_the_same_task_and_no_other(name, file):
    options = {"data_dir": BENCHMARK.sample / file}
    alone, whole = (catalog.load_task(f"shopping_mmlu_{name}", o) for o in (options, {"data_dir": "sample"}))
    assert alone.provenance == whole.provenance
    with pytest.raises(Unavailable, match=f"which runs as shopping_mmlu_{name}"):
        catalog.load_task("shopping_mmlu_skill1", options)


def test_one_file_must_tell_its_metric(tmp_path):
    write(tmp_path, {"mine.json": lines({"input_field": "q", "target_field": [1]})})
    with pytest.raises(InputError, match="does not say how it is scored"):
        catalog.load_task("shopping_mmlu_mine", {"data_dir": tmp_path / "mine.json"})


def test_only_the_chosen_items_get_their_embedding_model(monkeypatch):
    asked = []
    monkeypatch.setattr("lm_eval_ext.benchmarks.shopping_mmlu.task.model_folder", lambda model, _: asked.append(model))
    task = catalog.load_task("shopping_mmlu_skill1", {"data_dir": "sample"})
    task.check([item for item in task.items if item.metric == "accuracy"])
    assert asked == []
    task.check(task.items)
    assert [model.repository for model in asked] == ["sentence-transformers/all-MiniLM-L6-v2"]
