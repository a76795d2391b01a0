import json
import logging
import re
import shlex
import subprocess
import weakref
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from lm_eval_ext.api import Judge
from lm_eval_ext.cli.main import main
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.judge.model import JudgeModel
from lm_eval_ext.runner.saved import score_saved
from support.judges import chat_server, fenced, use_own_cache
from support.ranks import TWO_RANKS
from support.scripted import ScriptedLM

KEY = "sk-test-4f9a77c1"
REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def run(evaluate, tmp_path, monkeypatch):
    use_own_cache(monkeypatch, tmp_path)

    def run(options, model=None, **arguments):
        metadata = {"custom": {"data_dir": "sample", "embedder": "none", **options}}
        model = model or ScriptedLM(lambda prompt: "Jupiter.")
        return evaluate(model, "custom_judge", metadata=metadata, **{"limit": 2, **arguments})

    return run


def record(results):
    return results["lm_eval_ext"]["tasks"]["custom_judge"]


def reviews(results):
    return [answer["review"] for answer in record(results)["answers"].values()]


def is_rating(body):
    return fenced(body["messages"][0]["content"], "answer")


def test_a_real_local_judge_rates_under_a_constraint(run):
    results = run({"judge": REAL, "judge_args": "dtype=float32"})
    for review in reviews(results):
        assert [json.loads(text) for text in review["said"]] == [{"rating": review["rating"]}]
    rated_by = record(results)["signature"]["options"]["rated_by"]
    assert rated_by == f"gaudi_hf,pretrained={REAL},dtype=float32,constrained"


def test_a_judge_that_gives_no_rating_at_all_is_counted(run, tiny_model):
    results = run({"judge": "hf", "judge_args": {"pretrained": str(tiny_model)}}, limit=1)
    assert results["results"]["custom_judge"]["unrated,none"] == 1
    assert len(reviews(results)[0]["said"]) == 3


def test_an_answer_beyond_the_judges_context_is_counted_and_not_cut(run, tiny_model):
    results = run({"judge": "hf", "judge_args": f"pretrained={tiny_model},max_length=64"})
    assert record(results)["details"]["errors"] == {"too_long_for_judge": 2}


def test_the_two_models_take_turns_and_the_users_still_works(run, tiny_model, journals, monkeypatch):
    tested = HFLM(str(tiny_model), device="cpu")
    weight, tokens = tested.model.lm_head.weight, torch.tensor([[5, 6, 7]])
    before, seen, load = tested.model(tokens).logits, {}, JudgeModel.load

    def watched(self, beside):
        seen["saved"] = list(journals.glob("*/*"))
        seen["in memory"] = weight.untyped_storage().resizable()  # A mapped file's storage is not.
        judge = load(self, beside)
        seen["judge"] = weakref.ref(judge.model)
        return judge

    monkeypatch.setattr(JudgeModel, "load", watched)
    run({"judge": str(tiny_model)}, tested, gen_kwargs="max_gen_toks=4")
    assert (len(seen["saved"]), seen["in memory"], seen["judge"]()) == (1, False, None)
    assert weight is tested.model.lm_head.weight
    assert weight.untyped_storage().resizable()
    assert torch.equal(tested.model(tokens).logits, before)


def test_a_server_is_asked_for_the_format_where_it_takes_one(run):
    with chat_server() as (judge, received):
        run(judge)
    formats = [body["response_format"]["json_schema"]["schema"] for body in received if is_rating(body)]
    assert [schema["properties"]["rating"]["maximum"] for schema in formats] == [100, 100]
    assert {body["temperature"] for body in received} == {0}
    with chat_server(refuse=lambda body, _: "response_format" in body and (400, "unknown field")) as (judge, _):
        results = run(judge)
    assert {review["judge"] for review in reviews(results)} == {"local-chat-completions,model=referee"}
    assert None not in [review["rating"] for review in reviews(results)]


def test_when_the_judge_fails_the_printed_command_rates_only_what_is_left(run, caplog, journals):
    credit = [None] * 5

    def refuse(body, _):
        return is_rating(body) and (credit.pop() if credit else (402, "out of credit"))

    with chat_server(refuse=refuse) as (judge, _):
        with pytest.raises(InputError, match=r"The judge .*out of credit"):
            run(judge, limit=None)
        journal = max(journals.glob("*/*"), key=lambda path: path.name)
        journal.write_text(journal.read_text() + '{"half a li')
        credit += [None] * 7
        command = shlex.split(re.search(r"LM_EVAL_EXT_RESUME=1 lm-eval-ext (score .*)", caplog.text)[1])
        result = CliRunner().invoke(main, command, env={"LM_EVAL_EXT_RESUME": "1"})
    assert result.exit_code == 0, result.output
    assert f"{(1 + 11 * 0.2) / 12:.4f}" in result.output
    assert not journal.exists()


@pytest.mark.parametrize(
    "given",
    [
        lambda arguments: f"{arguments},api_key={KEY}",
        lambda arguments: {
            **dict(p.split("=") for p in arguments.split(",")),
            "header": {"Authorization": f"Bearer {KEY}"},
        },
        None,
    ],
    ids=["api_key", "header", "environment"],
)
def test_the_judges_key_reaches_its_server_and_nothing_else(run, given, caplog, tmp_path, monkeypatch):
    caplog.set_level(logging.DEBUG, "lm_eval")
    monkeypatch.setenv("OPENAI_API_KEY", "the-tested-models" if given else KEY)
    expired = []

    def refuse(body, headers):
        sent = headers["Authorization"]
        return (expired or sent != f"Bearer {KEY}") and (401, f"Bad key: {sent}")

    with chat_server(refuse=refuse) as (judge, _):
        judge["judge_args"] = given(judge["judge_args"]) if given else judge["judge_args"]
        results = run(judge)
        expired.append(True)
        with pytest.raises(InputError, match=r"Bad key: Bearer \*\*\*") as refusal:
            run(judge)
    files = [path.read_text() for path in tmp_path.glob("answers/*")]
    assert "Bad key" in caplog.text
    assert KEY not in json.dumps([results, files, caplog.text, str(refusal.value)], default=str)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"judge": "gpt-4o"}, "no such model class"),
        ({"judge": "pretrained=a/b"}, "Put its arguments in 'judge_args'"),
        ({"judge": "hf"}, "pretrained=NAME"),
        ({"judge": "./no/such/folder"}, "no/such/folder does not exist"),
        ({"judge": "{empty}"}, "holds no weights"),
        ({"judge": "{tiny}", "judge_args": "dtyep=float32"}, "Did you mean 'dtype'"),
        ({"judge": "{tiny}", "judge_args": "dtype=float17"}, "no dtype 'float17'"),
        ({"judge": "{tiny}", "judge_args": "device=cuda:99"}, "cuda:99"),
        ({"judge": "local-chat-completions", "judge_args": "model=a"}, "base_url=URL"),
        ({"judge": "local-chat-completions", "judge_args": "base_url={closed},max_retries=1"}, r"API at .* failed"),
        ({"judge": "openai-chat-completions", "judge_args": "base_url={closed}"}, "OPENAI_API_KEY"),
    ],
)
def test_a_misconfigured_judge_fails_before_anything_is_generated(
    run, tiny_model, tmp_path, monkeypatch, options, message
):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with chat_server() as (judge, _):
        places = {"tiny": tiny_model, "empty": tmp_path, "closed": judge["judge_args"].partition("base_url=")[2]}
    model = ScriptedLM(lambda prompt: "Jupiter.")
    with pytest.raises(InputError, match=message):
        run({name: value.format(**places) for name, value in options.items()}, model)
    assert model.prompts == []


def test_predict_only_leaves_the_judge_alone(run):
    with chat_server() as (judge, received):
        results = run(judge, predict_only=True)
    assert (received, list(record(results)["answers"].values())) == ([], [{"text": "Jupiter."}] * 2)


def test_under_a_launcher_the_first_rank_judges_alone(tiny_model, tmp_path, monkeypatch):
    use_own_cache(monkeypatch, tmp_path)
    options = {"data_dir": "sample", "embedder": "none", "judge": str(tiny_model)}
    command = [
        *TWO_RANKS,
        *(
            "-m",
            "lm_eval",
            "--model",
            "gaudi_hf",
            "--model_args",
            f"pretrained={tiny_model},tensor_parallel=1",
            "--device",
            "cpu",
        ),
        *("--tasks", "custom_judge", "--limit", "3", "--gen_kwargs", "max_gen_toks=4"),
        *("--metadata", json.dumps({"custom": options}), "--output_path", str(tmp_path / "run")),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    results = json.loads(next(Path(tmp_path, "run").rglob("results*.json")).read_text())
    assert results["lm_eval_ext"]["model"]["world_size"] == 2
    assert reviews(results) == reviews(score_saved("custom_judge", tmp_path / "run", options))


def test_a_judge_under_the_home_folder_is_found(tiny_model, monkeypatch, tmp_path):
    (tmp_path / "judge").symlink_to(tiny_model)
    monkeypatch.setenv("HOME", str(tmp_path))
    model = JudgeModel(Judge("hf", "pretrained=~/judge"))
    model.check()
    assert model.arguments["pretrained"] == str(tmp_path / "judge")


def test_a_cache_that_cannot_be_written_does_not_end_a_judged_run(run, tiny_model, tmp_path, monkeypatch, caplog):
    manager, blocked = TaskManager(), tmp_path / "file"
    blocked.touch()  # Unlike a folder's permissions, a file in the way also stops root.
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(blocked / "cache"))
    monkeypatch.setattr("lm_eval_ext.runner.journal.FOLDER", "journals")
    results = run(
        {"judge": str(tiny_model)},
        HFLM(str(tiny_model), device="cpu"),
        gen_kwargs="max_gen_toks=2",
        task_manager=manager,
    )
    assert None not in [review["rating"] for review in reviews(results)]
    assert caplog.text.count("cannot be kept for resuming") == 1


def test_score_keeps_its_ratings_when_its_output_cannot_be_written(run, tmp_path, monkeypatch):
    write_results(run({"judge": "local-chat-completions"}, predict_only=True), tmp_path / "answers.json")
    (tmp_path / "file").touch()
    with chat_server() as (judge, received):

        def score(output):
            words = ["score", "custom_judge", f"{tmp_path}/answers.json", "--output", str(tmp_path / output)]
            words += [f"--option={name}={value}" for name, value in judge.items()]
            return CliRunner().invoke(main, words, env={"LM_EVAL_EXT_RESUME": "1"})

        assert (score("file/results.json").exit_code, received) == (2, [])
        (tmp_path / "samples_custom_judge_results.jsonl").mkdir()
        assert score("results.json").exit_code == 2
        assert score("again.json").exit_code == 0
    assert len(list(filter(is_rating, received))) == 2
