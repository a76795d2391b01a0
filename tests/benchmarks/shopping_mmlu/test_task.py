import hashlib
import json
import shutil

import pytest
from lm_eval.tasks import TaskManager
from transformers import AutoTokenizer

from lm_eval_ext import catalog
from lm_eval_ext.api import RunContext, drive
from lm_eval_ext.benchmarks.shopping_mmlu import BENCHMARK
from lm_eval_ext.errors import InputError
from support.scripted import ScriptedLM

SAMPLE = BENCHMARK.sample
ROW = {"input_field": "q", "output_field": 1, "task_name": "t", "task_type": "multiple-choice", "metric": "accuracy"}


def prepared(name, options, **flags):
    task = catalog.load_task(f"shopping_mmlu_{name}", options)
    return task, RunContext(**flags, prepared=drive(task.prepare(task.items, RunContext(**flags)), list))


def prompts(name, options, **flags):
    task, context = prepared(name, options, **flags)
    return {item.id: next(task.converse(item, context))[0] for item in task.items}


def own_task(folder, name, doc_to_text):
    """Writes a task file `mine` that includes the pack's and replaces its prompt."""
    config = {"include": str(catalog.pack_files()[name]), "task": "mine", "doc_to_text": doc_to_text}
    (folder / "mine.yaml").write_text(json.dumps(config))
    return TaskManager(include_path=str(folder), include_defaults=False)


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
    for name in ("skill1", "skill2", "skill3", "skill4", "taskwise"):
        task, context = prepared(name, options)
        golds |= {context.prepared.format.text(item): context.prepared.format.gold(item) for item in task.items}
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
    task = catalog.load_task("shopping_mmlu_skill1", {"data_dir": real})
    assert len({item.task for item in task.items[:18]}) == 18


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({**ROW, "metric": "f2"}, "the metric 'f2' is unknown"),
        ({key: value for key, value in ROW.items() if key != "output_field"}, "the field 'output_field' is missing"),
        ({**ROW, "task_name": None}, "'task_name' is empty"),
        ({**ROW, "input_field": " "}, "'input_field' is empty"),
        ({**ROW, "metric": "ndcg"}, "must be a list of gains"),
        ({**ROW, "metric": "micro f1", "output_field": ["a"]}, "mixes 'micro f1'"),
        ('{"input_field": "q", ', "not valid JSON"),
    ],
)
def test_a_bad_row_is_named_before_the_model_loads(evaluate, tmp_path, row, message):
    with pytest.raises(InputError, match=rf"skill1\.json, line 2: .*{message}"):
        evaluate("no-such-model", "shopping_mmlu_skill1", metadata=skill_folder(tmp_path, ROW, row))


def test_japanese_is_scored_with_no_extra(evaluate, tmp_path):
    gold = "この赤いシャツは綿でできています"
    options = skill_folder(tmp_path, {**ROW, "task_type": "generation", "metric": "jp-bleu", "output_field": gold})
    results = evaluate(ScriptedLM(lambda _: gold[2:]), "shopping_mmlu_skill1", metadata=options)
    assert 0.5 < results["results"]["shopping_mmlu_skill1"]["score,none"] < 1
    assert not any(definition.metadata.needs for definition in catalog.tasks_of("shopping_mmlu").values())


def test_each_kind_of_question_gets_upstreams_token_limit():
    def limits(name):
        task, context = prepared(name, {"data_dir": "sample"})
        return {(item.kind, next(task.converse(item, context))[0].max_tokens) for item in task.items}

    others = {"retrieval": 15, "ranking": 20, "named_entity_recognition": 20, "generation": 128}
    assert limits("taskwise") == {("multiple_choice", 4), *others.items()}
    assert limits("skill1") | limits("skill3") == {("multiple_choice", 1), *((kind, 100) for kind in others)}


def test_data_files_without_a_task_file_run_under_their_own_names(tmp_path):
    skill_folder(tmp_path, ROW)
    (tmp_path / "skills/skill1.json").rename(tmp_path / "skills/skill5_mine.json")
    assert prompts("skill5", {"data_dir": tmp_path})["skill5_mine/0"].max_tokens == 1
    assert prompts("review_phrase_extraction", {"data_dir": "sample"})["review_phrase_extraction/0"].max_tokens == 128


@pytest.mark.parametrize("name", ["skill1", "commonsense", "review_rating_prediction", "pt_name_explain", "taskwise"])
def test_docs_have_the_fields_that_the_task_file_lists(name):
    task = catalog.load_task(f"shopping_mmlu_{name}", {"data_dir": "sample"})
    fields = catalog.definition(f"shopping_mmlu_{name}").metadata.fields
    assert {field for item in task.items for field in task.doc(item)} == set(fields)


def test_a_task_files_prompt_replaces_all_wording_in_examples_too(evaluate, tmp_path):
    options = skill_folder(tmp_path, {**ROW, "input_field": "Tea?"}, {**ROW, "input_field": "Jam?", "output_field": 2})
    manager = own_task(tmp_path, "shopping_mmlu_skill1", "{{task_type}}: {{input_field}}")
    model = ScriptedLM(lambda _: "1")
    results = evaluate(model, "mine", task_manager=manager, metadata=options, num_fewshot=1)
    assert sorted(model.prompts) == [
        "multiple-choice: Jam? 2\n\nmultiple-choice: Tea?",
        "multiple-choice: Tea? 1\n\nmultiple-choice: Jam?",
    ]
    assert results["results"]["mine"]["score,none"] == 0.5


def test_a_task_files_prompt_is_the_only_turn_of_a_chat(evaluate, tmp_path, tiny_model):
    (tmp_path / "multiple_choice").mkdir()
    rows = "question,choices,answer\nWhich is hot?,\"['ice', 'tea', 'snow', 'hail']\",1\n"
    (tmp_path / "multiple_choice/commonsense_dataset.csv").write_text(rows)
    manager = own_task(tmp_path, "shopping_mmlu_commonsense", "{{question}} {{choices | join('/')}}")
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    model = ScriptedLM(lambda _: "1", tokenizer)
    evaluate(model, "mine", task_manager=manager, metadata={"data_dir": str(tmp_path)}, apply_chat_template=True)
    turn = {"role": "user", "content": "Which is hot? ice/tea/snow/hail"}
    assert model.prompts == [tokenizer.apply_chat_template([turn], tokenize=False, add_generation_prompt=True)]
