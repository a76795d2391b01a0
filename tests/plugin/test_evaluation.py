import json
import logging
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.saved import score_saved
from support.judges import use_own_cache
from support.loopback import serving
from support.scripted import ScriptedLM

SKILL = "shopping_mmlu_skill2"


pytestmark = pytest.mark.usefixtures("sample")


@pytest.fixture
def model():
    return ScriptedLM(lambda prompt: "1")


def test_our_tasks_mix_with_others_and_change_nothing_of_theirs(evaluate, model, plain_task):
    alone, mixed = evaluate(model, [plain_task]), evaluate(model, [SKILL, plain_task])
    assert mixed["results"]["plain"] == alone["results"]["plain"]
    assert mixed["samples"]["plain"] == alone["samples"]["plain"]
    assert mixed["results"][SKILL]["score,none"] == 0.25
    assert "lm_eval_ext" not in alone


def test_overlapping_groups_run_a_task_once(evaluate, model):
    rows = evaluate(model, ["shopping_mmlu", SKILL])["results"]
    skills = [rows[f"shopping_mmlu_skill{number}"] for number in range(1, 5)]
    assert len(model.prompts) == len(set(model.prompts)) == rows["shopping_mmlu"]["sample_len"]
    assert rows["shopping_mmlu"]["score,none"] == pytest.approx(sum(row["score,none"] for row in skills) / 4)
    variance = sum(row["score_stderr,none"] ** 2 for row in skills)
    assert rows["shopping_mmlu"]["score_stderr,none"] == pytest.approx(variance**0.5 / 4)


def test_a_users_group_and_yaml_can_hold_ours(evaluate, model, tmp_path, plain_task):
    files = {
        "plain": plain_task,
        "mine": {
            "include": str(catalog.task_files()["shopping_mmlu_commonsense"]),
            "task": "mine",
            "dataset_kwargs": {"use_letter_choices": True},
            "generation_kwargs": {"max_gen_toks": 7},
        },
        "suite": {"group": "suite", "task": ["mine", SKILL, "plain"], "aggregate_metric_list": [{"metric": "score"}]},
    }
    for name, config in files.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(config))
    results = evaluate(model, "suite", task_manager=TaskManager(include_path=tmp_path))
    assert results["groups"]["suite"]["score,none"] == pytest.approx(1 / 6)
    assert results["groups"]["suite"]["alias"] == "suite (sample)"
    assert results["results"]["plain"]["exact_match,none"] == 0.5
    ((prompt, settings),) = results["samples"]["mine"][0]["arguments"]
    assert "\nA) " in prompt
    assert settings["max_gen_toks"] == 7


def test_a_group_with_parts_missing_says_so(evaluate, model, tmp_path):
    row = {"input_field": "q", "output_field": 1, "task_name": "t", "task_type": "generation", "metric": "accuracy"}
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills/skill3.json").write_text(json.dumps(row))
    total = evaluate(model, "shopping_mmlu", metadata={"data_dir": str(tmp_path)})["groups"]["shopping_mmlu"]
    assert total["alias"].endswith("(partial)")
    with pytest.raises(InputError, match="starts with skill2"):
        evaluate(model, ["shopping_mmlu", SKILL], metadata={"data_dir": str(tmp_path)})


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"shopping_mmlu": {"letters": True}}, "no option 'letters'"),
        ({"use_letter_choices": True}, "Options nest by benchmark"),
        ({"shoping_mmlu": {"multi_choice_tokens": 2}}, "Write 'shopping_mmlu'"),
        ({SKILL: {"multi_choice_tokens": 2}}, "Write 'shopping_mmlu'"),
        ({"data-dir": "folder"}, "Write 'data_dir'"),
        ({"data_dir": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_a_wrong_option_is_refused_before_the_model_loads(evaluate, metadata, message):
    with pytest.raises(InputError, match=message):
        evaluate("no-such-model", SKILL, metadata=metadata)


def test_no_key_reaches_the_results(evaluate, model, plain_task):
    arguments = "model=m,api_key=SECRET1,base_url=https://me:SECRET2@host.invalid/v1?key=SECRET3,token=SECRET4"
    results = evaluate(model, [SKILL, plain_task], model_args=arguments)
    assert "SECRET" not in json.dumps(results, default=str)
    assert results["config"]["model_args"].startswith("model=m,")


def test_samples_in_any_order_keep_their_own_ids(evaluate, model):
    whole = {line["doc_id"]: line["item"] for line in evaluate(model, SKILL)["samples"][SKILL]}
    some = evaluate(model, SKILL, samples={SKILL: [3, 0]})["samples"][SKILL]
    assert {line["doc_id"]: line["item"] for line in some} == {0: whole[0], 3: whole[3]}


def test_the_request_cache_does_not_replay_other_options(evaluate, model):
    for letters in (False, True):
        options = {"shopping_mmlu": {"use_letter_choices": letters}}
        evaluate(model, "shopping_mmlu_commonsense", cache_requests=True, metadata=options)
    assert len(set(model.prompts)) == 4


def test_predict_only_does_not_score(evaluate, model, monkeypatch):
    monkeypatch.setattr("lm_eval_ext.benchmarks.shopping_mmlu.task.score_replies", None)
    results = evaluate(model, "shopping_mmlu", predict_only=True)
    assert [line["answer"] for line in results["samples"][SKILL]] == ["1"] * 4
    assert "score,none" not in results["results"][SKILL]


def test_answers_outlive_a_failure_in_scoring(evaluate, model, monkeypatch, tmp_path):
    manager = TaskManager()
    with monkeypatch.context() as broken, pytest.raises(TypeError):
        broken.setenv("LM_EVAL_EXT_CACHE", str(tmp_path))
        broken.setattr("lm_eval_ext.benchmarks.shopping_mmlu.task.score_replies", None)
        evaluate(model, SKILL, task_manager=manager)
    (saved,) = tmp_path.glob("answers/*.json")
    assert score_saved(SKILL, saved)["results"][SKILL]["score,none"] == 0.25


def test_a_failed_run_keeps_the_other_tasks_scores(evaluate, plain_task, tmp_path, monkeypatch):
    def script(prompt):
        if len(prompt) > 1:
            raise KeyboardInterrupt
        return "1"

    use_own_cache(monkeypatch, tmp_path / "cache")
    with pytest.raises(KeyboardInterrupt):
        evaluate(ScriptedLM(script), [SKILL, plain_task])
    (others,) = tmp_path.glob("cache/answers/other_tasks*")
    assert json.loads(others.read_text())["results"]["plain"]["exact_match,none"] == 0.5


def test_the_signature_tells_runs_apart(evaluate, model):
    runs = [{}, {"num_fewshot": 1}, {"gen_kwargs": "max_gen_toks=2"}, {"system_instruction": "Be brief."}]
    signatures = [evaluate(model, SKILL, **run)["configs"][SKILL]["metadata"]["signature"] for run in runs]
    assert len(set(signatures)) == len(runs)
    assert re.match(rf"task:{SKILL}\|version:1\|data:\w{{16}}\|wording:\w{{16}}\|", signatures[0])


@pytest.mark.parametrize(
    ("metric", "gold", "reply", "expected"),
    [
        ("ndcg", [0, 1, 0], "1, 2, 3", 0.6309),
        ("hit_rate", [2, 5], "1, 2, 3, 5", 0.5),
        ("hit_rate", "2, 5", "5", 0.5),
        ("entity_f1", ["red", "blue"], " Red, green", 0.5),
        ("embedding_similarity", "A red shirt.", "A red shirt.", 1),
    ],
)
def test_general_metrics_work_in_anyones_yaml(evaluate, plain_task, tmp_path, metric, gold, reply, expected):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"q": "a", "a": gold}))
    results = evaluate(ScriptedLM(lambda _: reply), [{**plain_task, "metric_list": [{"metric": metric}]}])
    assert results["results"]["plain"][f"{metric},none"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gen_kwargs": "max_gen_toks=0"}, "max_gen_toks must be a whole number"),
        ({"gen_kwargs": "temperature=hot"}, "temperature must be a number"),
        ({"num_fewshot": -1}, "num_fewshot cannot be negative"),
        ({"evaluation_tracker": SimpleNamespace(output_path=f"{__file__}/run")}, "cannot be written"),
    ],
)
def test_a_slip_in_lm_evals_arguments_is_refused_before_the_model_loads(evaluate, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate("no-such-model", SKILL, **arguments)


def test_samples_of_a_group_are_not_ignored(evaluate, model):
    with pytest.raises(InputError, match="Name tasks, not groups"):
        evaluate(model, "shopping_mmlu", samples={"shopping_mmlu": [0]})


def test_half_a_surrogate_pair_does_not_cost_the_results_file(evaluate):
    results = evaluate(ScriptedLM(lambda _: "1\ud83d"), SKILL)
    stored = json.loads(json.dumps(results, ensure_ascii=False, default=str).encode())
    assert stored["results"][SKILL]["score,none"] == 0.25


def test_the_command_shows_and_stores_no_key(evaluate, monkeypatch, capsys, caplog, tmp_path):
    command = f"lm_eval --model dummy --tasks {SKILL} --log_samples --output_path {tmp_path}"
    command += " --model_args api_key=SECRET1,key=SECRET2,token=31415926 --gen_kwargs api_key=SECRET3"
    monkeypatch.setattr(sys, "argv", command.split())
    logging.getLogger("lm_eval.evaluator").addHandler(caplog.handler)
    try:
        cli_evaluate()
    finally:
        logging.getLogger("lm_eval.evaluator").removeHandler(caplog.handler)
    everything = "".join([*capsys.readouterr(), caplog.text, *(file.read_text() for file in tmp_path.glob("*/*"))])
    assert "'api_key': '***'" in caplog.text
    assert not re.findall("SECRET|31415926", everything)


def test_a_loose_option_is_refused_in_a_mixed_group_too(evaluate, plain_task):
    group = {"group": "suite", "task": [plain_task, "shopping_mmlu"]}
    with pytest.raises(InputError, match="Options nest by benchmark"):
        evaluate("no-such-model", [group], metadata={"use_letter_choices": True})


def test_examples_as_turns_have_their_own_signature(evaluate, model):
    run = {"num_fewshot": 1, "apply_chat_template": True}
    first, second = (evaluate(model, SKILL, **run, fewshot_as_multiturn=turns)["configs"] for turns in (False, True))
    assert first[SKILL]["metadata"]["signature"] != second[SKILL]["metadata"]["signature"]


def test_a_group_shows_its_prompts_that_did_not_fit(evaluate, model):
    whole = evaluate(model, "shopping_mmlu")["groups"]["shopping_mmlu"]["sample_len"]
    longest = max(model.prompts, key=len)
    model.max_length, model.tok_encode = 50, lambda text, **_: [0] * (50 if text == longest else 1)
    assert evaluate(model, "shopping_mmlu")["groups"]["shopping_mmlu"]["too_long,none"] == 1 / whole


def test_options_reach_the_tasks_of_a_manager_that_the_caller_brings(
    evaluate, model, tmp_path, plain_task, monkeypatch
):
    monkeypatch.delenv("LM_EVAL_EXT_DATA")
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump({"group": "suite", "task": ["mnms_json", plain_task]}))
    manager = TaskManager(include_path=tmp_path, metadata={"mnms": {"max_reply": 1, "verify": False}})
    for name in ("mnms_json", "suite"):
        options = {"mnms": {"verify": True, "data_dir": "sample"}}
        record = evaluate(model, name, task_manager=manager, metadata=options, limit=1)["lm_eval_ext"]["tasks"]
        signed = record["mnms_json"]["signature"]["options"]
        assert (signed["verify"], signed["max_reply"], record["mnms_json"]["data_dir"]) == (True, 1, "sample")
    assert manager.load("mnms_json")["tasks"]["mnms_json"].definition.options == {"max_reply": 1, "verify": False}


def test_a_limited_run_weighs_pooled_tasks_by_their_official_size(evaluate, model, monkeypatch):
    monkeypatch.delenv("LM_EVAL_EXT_DATA")
    weights = evaluate(model, "bfcl_live", limit=16)["lm_eval_ext"]["groups"]["bfcl_live"]["weights"]
    assert list(weights.values()) == pytest.approx([size / 1351 for size in (258, 1053, 16, 24)])


def test_too_long_is_the_share_of_items_that_were_lost(evaluate, model):
    task = "bfcl_multi_turn_base"
    lines = evaluate(model, task)["samples"][task]
    last_prompt = lines[0]["arguments"][-1][0]
    model.max_length, model.tok_encode = 50, lambda text, **_: [0] * (50 if text == last_prompt else 1)
    results = evaluate(model, task)
    assert results["lm_eval_ext"]["tasks"][task]["replies"]["total"] > len(lines) == 2
    assert results["results"][task]["too_long,none"] == 0.5


@pytest.mark.parametrize(
    ("name", "meant"), [("bfcl_simpel_python", "bfcl_simple_python"), ("shopping_mmlu_skil2", SKILL)]
)
def test_a_misspelt_task_gets_a_suggestion_before_the_model_loads(evaluate, name, meant):
    with pytest.raises(InputError, match=f"Did you mean {meant}"):
        evaluate("no-such-model", name)


def test_a_damaged_reply_cache_is_named_before_the_model_loads(evaluate, tmp_path):
    (tmp_path / "replies_rank0.db").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match=r"replies_rank0\.db cannot be used.*Delete it"):
        evaluate("no-such-model", SKILL, use_cache=str(tmp_path / "replies"))


def test_keys_stay_out_of_a_run_of_lm_evals_own_tasks(evaluate, model, plain_task):
    judge = {"custom": {"judge": "local-chat-completions", "judge_args": "model=m,api_key=SECRET1"}}
    results = evaluate(model, [plain_task], metadata=judge, model_args="base_url=https://host.invalid/v1?code=SECRET2")
    assert "SECRET" not in json.dumps(results, default=str)


@pytest.mark.parametrize("task", [SKILL, "plain"])
def test_a_key_in_the_address_or_environment_reaches_no_log_or_error(task, plain_task, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "SECRET-OF-THE-ENVIRONMENT")
    (tmp_path / "plain.yaml").write_text(yaml.safe_dump(plain_task))
    with serving(lambda handler: handler.send(f"Refused {handler.path}".encode(), 403)) as address:
        arguments = {
            "model": "m",
            "base_url": f"{address}/v1?api-version=1&code=SECRET",
            "max_retries": 1,
            "num_concurrent": 2,
        }
        config = {"model": "local-completions", "model_args": arguments | {"tokenizer_backend": None}, "tasks": [task]}
        (tmp_path / "run.yml").write_text(yaml.safe_dump(config))
        words = ["-m", "lm_eval", "run", "--config", tmp_path / "run.yml", "--include_path", tmp_path]
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode and "api-version=1&code=***" in done.stderr
    assert "SECRET" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("gaudi_hf", "reform", "reads only text"),
        ("hf", "reform_vsr", "reads only text"),
        ("gaudi_hf", "bfcl_simple_python_fc", "passes tools, and this model has a chat template that ignores"),
        ("hf", "mnms_json_structured", "constrains its replies"),
    ],
)
def test_an_unsuitable_model_is_refused_before_any_data_or_weights_load(
    evaluate, tiny_model, monkeypatch, name, task, message
):
    monkeypatch.setattr("lm_eval_ext.catalog.TaskDefinition.load", None)
    monkeypatch.setattr("lm_eval.models.huggingface.HFLM.__init__", None)
    with pytest.raises(InputError, match=message):
        evaluate(name, task, model_args=f"pretrained={tiny_model}")


def test_a_limited_run_checks_only_its_own_items(evaluate, model, monkeypatch):
    checked = []
    monkeypatch.setattr(type(catalog.load_task(SKILL)), "check", lambda self, items: checked.append(len(items)))
    evaluate(model, SKILL, limit=2)
    assert checked == [2]


def test_a_key_in_gen_kwargs_stays_out_of_other_tasks_samples(evaluate, model, plain_task):
    results = evaluate(model, [plain_task], gen_kwargs="api_key=SECRET")
    assert "SECRET" not in json.dumps(results, default=str)


def test_a_mixed_groups_tasks_are_checked_before_the_model_loads(evaluate, plain_task):
    with pytest.raises(InputError, match="no option 'letters'"):
        evaluate(
            "no-such-model", [{"group": "mix", "task": [plain_task, SKILL]}], metadata={"shopping_mmlu": {"letters": 1}}
        )
