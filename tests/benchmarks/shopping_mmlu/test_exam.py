import hashlib
import json
import shutil

import pytest

from lm_eval_ext import catalog
from lm_eval_ext.api import RunContext
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.source import locate
from support.scripted import ScriptedLM

SAMPLE = locate("shopping_mmlu", "sample").root
ROW = {"input_field": "q", "output_field": 1, "task_name": "t", "task_type": "multiple-choice", "metric": "accuracy"}


def prompts(task, options, **setup):
    exam, _ = catalog.load_task(f"shopping_mmlu_{task}", options)
    exam.begin(exam.items, RunContext(**setup))
    return {item.id: next(exam.converse(item, RunContext(**setup)))[0] for item in exam.items}


def skill_folder(folder, *rows):
    (folder / "skills").mkdir()
    lines = (row if isinstance(row, str) else json.dumps(row) for row in rows)
    (folder / "skills/skill1.json").write_text("\n".join(lines))
    return {"data_dir": str(folder)}


def test_every_golden_prompt(golden, real, upstream):
    for folder in ("skill_wise_eval", "task_wise_eval"):
        (real.parent / folder).symlink_to(upstream("shopping_mmlu") / folder)
    variants = {
        "default": {},
        "phi": {"phi_suffix": True},
        "letters": {"use_letter_choices": True},
        "task_specific": {"use_task_specific_prompt": True},
    }
    built = {
        name: prompts("skill1", {"data_dir": real.parent, **options})
        | prompts("taskwise", {"data_dir": real, **options})
        for name, options in variants.items()
    }
    rows = golden("prompts.jsonl")
    assert len(rows) == 138
    for row in rows:
        file = "skill1_concept" if row["mode"] == "skill_wise" else row["file"][16:].removesuffix("_dataset.csv")
        for name, digest in row["sha256"].items():
            prompt = built[name][f"{file}/{row['row']}"]
            assert hashlib.sha256(prompt.content.encode()).hexdigest() == digest, row
            assert (prompt.max_tokens, prompt.stop) == (row["max_new_tokens"], [])


def test_changed_wording_is_refused(tmp_path):
    options = skill_folder(tmp_path, ROW)
    for script in ("skill_wise_eval/hf_skill_inference.py", "task_wise_eval/utils.py"):
        (tmp_path / script).parent.mkdir()
        (tmp_path / script).write_text("prompt = 'Something else'")
    with pytest.raises(InputError, match="no longer hold upstream's wording"):
        prompts("skill1", options)


@pytest.mark.parametrize(
    ("name", "is_phi"), [("microsoft/Phi-3-mini", True), ("NingLab/eCeLLM-S", True), ("someone/dolphin-2", False)]
)
def test_the_phi_suffix_follows_the_models_name(name, is_phi):
    prompt = prompts("commonsense", {"data_dir": "sample"}, model_name=name)["commonsense/0"]
    assert prompt.content.endswith("just the number:\n") == is_phi


def test_fewshot_never_shows_an_item_its_own_question(tmp_path):
    rows = [{**ROW, "input_field": f"Question {number % 4}?", "output_field": number % 4} for number in range(8)]
    for id, prompt in prompts("skill1", skill_folder(tmp_path, *rows), fewshot=3).items():
        own = f"Question {int(id.partition('/')[2]) % 4}?"
        assert prompt.content.endswith(own)
        assert (prompt.content.count(own), prompt.content.count("Question")) == (1, 4)


@pytest.mark.parametrize("options", [{}, {"use_letter_choices": True, "use_task_specific_prompt": True}])
def test_perfect_replies_score_one_in_both_modes(evaluate, options):
    options = {"data_dir": "sample", **options}
    golds = {}
    for task in ("skill1", "skill2", "skill3", "skill4", "taskwise"):
        exam, _ = catalog.load_task(f"shopping_mmlu_{task}", options)
        golds |= {exam.format.text(item): exam.format.gold(item) for item in exam.items}
    model = ScriptedLM(golds.__getitem__)
    rows = evaluate(model, ["shopping_mmlu", "shopping_mmlu_taskwise"], metadata={"shopping_mmlu": options})["results"]
    assert len(rows) == 1 + 4 + 1 + 2 * 13
    assert [row["score,none"] for row in rows.values()] == pytest.approx([1] * len(rows))
    assert len(model.waves) == 1


def test_the_real_task_files_run_task_wise(evaluate, real):
    rows = evaluate(ScriptedLM(lambda _: " 1."), "shopping_mmlu_taskwise", metadata={"data_dir": str(real)})["results"]
    assert rows["shopping_mmlu_taskwise"]["alias"] == "shopping_mmlu_taskwise (custom data) (own wording)"
    assert rows["shopping_mmlu_taskwise"]["sample_len"] == 42
    assert rows["shopping_mmlu_taskwise::unit_conversion"]["score,none"] == 0.4


def test_an_archive_reads_as_its_folder(tmp_path):
    archive = shutil.make_archive(tmp_path / "data", "zip", SAMPLE)
    for task in ("skill3", "taskwise"):
        expected = prompts(task, {"data_dir": "sample"})
        assert prompts(task, {"data_dir": archive}) == prompts(task, {"data_dir": tmp_path}) == expected


def test_a_limit_samples_the_tasks_evenly(real):
    exam, _ = catalog.load_task("shopping_mmlu_skill1", {"data_dir": real})
    assert len({item.task for item in exam.items[:18]}) == 18


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({**ROW, "metric": "f2"}, "the metric 'f2' is unknown"),
        ({key: value for key, value in ROW.items() if key != "output_field"}, "the field 'output_field' is missing"),
        ({**ROW, "metric": "ndcg"}, "must be a list of gains"),
        ({**ROW, "metric": "micro f1", "output_field": ["a"]}, "mixes 'micro f1'"),
        ('{"input_field": "q", ', "not valid JSON"),
    ],
)
def test_a_bad_row_is_named_before_the_model_loads(evaluate, tmp_path, row, message):
    with pytest.raises(InputError, match=rf"skill1\.json, line 2: .*{message}"):
        evaluate("no-such-model", "shopping_mmlu_skill1", metadata=skill_folder(tmp_path, ROW, row))


def test_a_missing_extra_is_named_before_the_model_loads(evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval_ext.errors.find_spec", lambda module: None)
    options = skill_folder(tmp_path, {**ROW, "metric": "jp-bleu", "output_field": "赤いシャツ"})
    with pytest.raises(InputError, match=r"pip install '\.\[ja\]'"):
        evaluate("no-such-model", "shopping_mmlu_skill1", metadata=options)
