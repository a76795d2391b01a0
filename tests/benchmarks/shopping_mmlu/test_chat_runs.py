"""How a choice is asked and read when the prompt is a chat."""

import pytest
from transformers import AutoTokenizer

from lm_eval_ext import catalog
from lm_eval_ext.api import Reply, RunContext, drive
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from support.scripted import ScriptedLM

TASKS = ["shopping_mmlu_skill2", "shopping_mmlu_commonsense"]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


def wordy(tokenizer):
    """A model that knows every answer, and gives it in a sentence."""
    items = [item for name in TASKS for item in catalog.load_task(name, {"data_dir": "sample"}).items]
    return ScriptedLM(lambda text: f"The answer is {next(i.gold for i in items if i.question in text)}.", tokenizer)


@pytest.mark.parametrize(
    ("chat", "options", "score", "signed"),
    [
        (True, {}, 1, {"choice_rule": "stated", "multi_choice_tokens": 512}),
        (True, {"multi_choice_tokens": 40}, 1, {"choice_rule": "stated", "multi_choice_tokens": 40}),
        (True, {"choice_rule": "first_character"}, 0, {"multi_choice_tokens": 1}),
        (False, {}, 0, {"multi_choice_tokens": 1}),
    ],
)
def test_a_run_is_scored_and_rescored_by_its_own_rule(evaluate, tokenizer, tmp_path, chat, options, score, signed):
    model, name = wordy(tokenizer), TASKS[0]
    metadata = {"shopping_mmlu": {"data_dir": "sample", **options}}
    results = evaluate(model, name, metadata=metadata, apply_chat_template=chat)
    assert {settings["max_gen_toks"] for wave in model.waves for _, settings in wave} == {signed["multi_choice_tokens"]}
    write_results(results, tmp_path / "results.json")
    for run in results, score_saved(name, tmp_path / "results.json"):
        assert (run["results"][name]["score,none"], run["results"][name]["score_upstream,none"]) == (score, 0)
        assert run["lm_eval_ext"]["tasks"][name]["signature"]["options"] == signed
    for rule, expected in ("stated", 1), ("first_character", 0):
        again = score_saved(name, tmp_path / "results.json", {"choice_rule": rule})
        assert again["results"][name]["score,none"] == expected


def test_a_chat_api_gets_room_without_the_flag_and_only_for_choices():
    def asked(name):
        task, context = catalog.load_task(name, {"data_dir": "sample"}), RunContext(chat_api=True)
        prepared = RunContext(chat_api=True, prepared=drive(task.prepare(task.items, context), list))
        return next(task.converse(task.items[0], prepared))[0].max_tokens, task.settings(context).get("choice_rule")

    assert asked("shopping_mmlu_commonsense") == (512, "stated")
    assert asked("shopping_mmlu_pt_name_explain") == (128, None)


def test_every_real_choice_is_read_from_its_label_and_from_its_text(real):
    task = catalog.load_task("shopping_mmlu_skill1", {"data_dir": real})
    items = [item for item in task.items if item.metric == "accuracy"]
    lines = [next((n for n in item.question.split("\n") if n.startswith(f"{item.gold}. ")), None) for item in items]
    assert (len(items), lines.count(None)) == (52, 8)
    for start in 0, 3:
        replies = [f"The answer is {line[start:] if line else i.gold}" for i, line in zip(items, lines, strict=True)]
        verdicts = task.score(items, replies, {"choice_rule": "stated"}).verdicts
        # An option whose whole text is another option's label is read as that label.
        assert [v.reply for v in verdicts if not v.score and len(v.reply) > len("The answer is 1")] == []


@pytest.mark.parametrize("name", ["commonsense", "query_named_entity_recognition"])
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply("1", refusal="content_filter"), "refused"),
        (Reply(too_long=True), "no answer"),
        (Reply(cut_off=True), "no answer"),
        (Reply(thinking="It is 1", cut_off=True), "no answer"),
        (Reply("\n", cut_off=True), "unparsed"),
    ],
)
def test_a_missing_reply_is_wrong_and_says_why(name, reply, error):
    task = catalog.load_task(f"shopping_mmlu_{name}", {"data_dir": "sample"})
    context = RunContext(prepared=drive(task.prepare(task.items, RunContext()), list))
    answers = [drive(task.converse(item, context), lambda _: [reply]) for item in task.items]
    assert {(v.score, v.parsed, v.error) for v in task.score(task.items, answers, {}).verdicts} == {(0, False, error)}
