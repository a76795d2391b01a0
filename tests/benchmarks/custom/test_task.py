import csv
import json
import statistics

import pytest
from lm_eval.tasks import TaskManager
from transformers import AutoTokenizer

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import read_run
from lm_eval_ext.results.reload import reload_task
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.saved import score_saved
from lm_eval_ext.sources.records import read_json_rows
from support.judges import chat_server, fenced, strict, use_own_cache
from support.scripted import ScriptedLM

ROWS = [
    {"instruction": "Name the red planet.", "input": "", "output": "Mars"},
    {"instruction": "Translate; be brief.", "input": 'Guten Tag,\n"Zoë"', "output": "Good day Zoë"},
    {"instruction": "Count the legs.", "input": "a spider", "output": "eight"},
    {"instruction": "Name a gas.", "input": "", "output": "neon"},
]
REPLIES = {"planet": " Mars\n\n### Instruction:\nMore", "Translate": "Good evening Zoë", "legs": "six", "gas": ""}


def student(tokenizer=None):
    return ScriptedLM(lambda prompt: next(reply for key, reply in REPLIES.items() if key in prompt), tokenizer)


@pytest.fixture
def run(evaluate, tmp_path, monkeypatch):
    use_own_cache(monkeypatch, tmp_path / "cache")
    (tmp_path / "test.json").write_text(json.dumps(ROWS))

    def run(options=(), model=None, **arguments):
        options = {"data_dir": str(tmp_path / "test.json"), "embedder": "none", **dict(options)}
        options = options if "judge" in options else {"metric": "rouge_l", **options}
        return evaluate(model or student(), "custom_judge", metadata={"custom": options}, **arguments)

    return run


def row(results):
    return {key.removesuffix(",none"): value for key, value in results["results"]["custom_judge"].items()}


def record(results):
    return results["lm_eval_ext"]["tasks"]["custom_judge"]


def saved(results, folder):
    path = folder / "results.json"
    write_results({key: results[key] for key in ("results", "lm_eval_ext", "samples")}, path)
    return path


def test_without_a_judge_or_a_metric_no_model_is_loaded(run):
    with pytest.raises(InputError, match="needs a judge"):
        run({"metric": None}, "hf", model_args="pretrained=./absent")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"metric": "similarity"}, "needs the option 'embedder'"), ({"metric": "rouge_l", "judge": "hf"}, "one of them")],
)
def test_options_that_conflict_are_refused(run, options, message):
    with pytest.raises(InputError, match=message):
        run(options)


def test_a_saved_run_keeps_its_metric_until_another_is_named(run, tmp_path):
    path = saved(run({"metric": "exact_match"}), tmp_path)
    again, other = score_saved("custom_judge", path), score_saved("custom_judge", path, {"metric": "rouge_l"})
    assert (row(again)["score"], record(again)["signature"]["options"]["rated_by"]) == (1 / 4, "exact_match")
    assert (other["results"], record(other)["signature"]) == ((live := run())["results"], record(live)["signature"])


def test_answers_that_await_their_judge_get_no_other_score_unasked(run, tmp_path):
    path = saved(run({"judge": "ORG/JUDGE"}, predict_only=True), tmp_path)
    with pytest.raises(InputError, match="needs a judge"):
        score_saved("custom_judge", path)
    (tmp_path / "rows.json").write_text(json.dumps([{**row, "response": "Mars"} for row in ROWS]))
    with pytest.raises(InputError, match="needs a judge"):
        score_saved("custom_judge", tmp_path / "rows.json")


def test_a_run_that_only_predicts_needs_no_judge_until_it_is_scored(run, tmp_path):
    path = saved(run({"metric": None}, predict_only=True), tmp_path)
    with pytest.raises(InputError, match="needs a judge"):
        score_saved("custom_judge", path)
    with chat_server() as (judge, _):
        assert row(score_saved("custom_judge", path, judge))["score"] == pytest.approx(1.4 / 4)


@pytest.mark.parametrize("more", [{"system": "Be terse."}, {"system_prompt": "Be terse."}, {"category": ["a", ["b"]]}])
def test_a_released_run_opens_whatever_other_columns_its_test_set_has(shared, tmp_path, more):
    stored = read_run(shared / "released/7a6a8a9/text")
    (sample,) = catalog.definition("custom_judge").benchmark.sample.glob("test.*")
    (folder := tmp_path / "data").mkdir()
    (folder / "test.json").write_text(json.dumps([row.fields | more for row in read_json_rows(sample)]))
    (folder / "test.xlsx").touch()
    results = json.loads(stored.path.read_text())
    record(results)["data_dir"] = str(folder)
    (path := tmp_path / "results.json").write_text(json.dumps(results))
    again = score_saved("custom_judge", path)
    assert row(again)["score"] == pytest.approx(row(results)["score"])
    assert record(again)["signature"] == record(results)["signature"]
    assert len(reload_task(read_run(path).record.tasks["custom_judge"]).items) == 12


def test_a_system_column_is_read_again_with_its_run_and_leaves_no_trace_when_left_out(run, tmp_path):
    without = run()
    (tmp_path / "test.json").write_text(json.dumps([row | {"system": "Be terse."} for row in ROWS]))
    assert record(run({"columns": {"system": None}}))["signature"] == record(without)["signature"]
    live = run()
    assert record(score_saved("custom_judge", saved(live, tmp_path)))["signature"] == record(live)["signature"]
    with pytest.raises(InputError, match="Only a saved run"):
        run({"rated_by": None})


def test_a_row_counts_under_each_category_in_its_list(run, tmp_path):
    rows = [ROWS[0] | {"category": ["space", "easy"]}, ROWS[2] | {"category": "Easy"}]
    (tmp_path / "test.json").write_text(json.dumps(rows))
    scores = row(run({"metric": "exact_match"}))
    assert (scores["score[space]"], scores["score[easy]"]) == (1, 1 / 2)


def test_a_new_run_with_rouge_l_is_signed_as_the_released_one(run, shared):
    released = read_run(shared / "released/7a6a8a9/text").record.tasks["custom_judge"].signature
    new = run({"data_dir": "sample"}, ScriptedLM(lambda _: "Jupiter"), gen_kwargs="max_gen_toks=24")
    assert new["configs"]["custom_judge"]["metadata"]["signature"] == str(released)


def test_each_category_gets_a_row_and_the_score_stays_the_mean_of_all_rows(run, tmp_path):
    labels = ["Space, time", "space,  time", "space, time", ""]
    rows = [{**row, "Topic": label} for row, label in zip(ROWS, labels, strict=True)]
    (tmp_path / "test.json").write_text(json.dumps(rows))
    results = run({"metric": "exact_match", "columns": {"category": "topic"}})
    scores = {name: value for name, value in row(results).items() if name.endswith(("]", "score"))}
    assert scores == {"score": 1 / 4, "score[Space‚ time]": 1 / 3, "score[no category]": 0}
    assert score_saved("custom_judge", saved(results, tmp_path))["results"] == results["results"]


@pytest.mark.parametrize(
    ("style", "opening"), [("alpaca", "Be terse.\n\nA task"), ("chat", "<|im_start|>system\nBe terse.<|im_end|>")]
)
def test_a_rows_system_prompt_reaches_the_model_and_the_judge(run, tmp_path, tiny_model, style, opening):
    (tmp_path / "test.json").write_text(json.dumps([{**ROWS[0], "system": "Be terse."}, ROWS[0]]))
    model = student(AutoTokenizer.from_pretrained(tiny_model))
    with chat_server() as (judge, received):
        run({**judge, "style": style}, model)
    assert sorted(prompt.startswith(opening) for prompt in model.prompts) == [False, True]
    assert "Be terse.\n\nName the red planet." in [fenced(body["messages"][0]["content"], "task") for body in received]


def test_the_named_metric_is_the_score(run):
    results = run({"embedder": "english"})
    assert row(results)["score"] == row(results)["rouge_l"] == pytest.approx((1 + 2 / 3) / 4)
    assert row(results)["exact_match"] == row(results)["unparsed"] == 1 / 4
    assert 0.5 < row(results)["similarity"] < 0.75
    assert record(results)["details"] == {"score_is": "rouge_l"}


@pytest.mark.parametrize("style", ["alpaca", "litgpt", "chat"])
def test_the_reference_never_reaches_the_tested_model(run, style):
    model = student()
    run({"style": style}, model)
    sent = json.dumps(model.waves, ensure_ascii=False)
    assert [row["instruction"] in sent and row["output"] not in sent for row in ROWS] == [True] * 4


def test_the_litgpt_style_is_litgpts_own_prompt(run):
    from litgpt.prompts import Alpaca

    model = student()
    run({"style": "litgpt"}, model)
    assert sorted(model.prompts) == sorted(Alpaca().apply(row["instruction"], input=row["input"]) for row in ROWS)


def test_the_chat_template_is_used_on_request_and_once(run, tiny_model):
    plain, chat = (student(AutoTokenizer.from_pretrained(tiny_model)) for _ in range(2))
    assert record(run(model=plain))["signature"]["options"]["style"] == "alpaca"
    assert record(run(model=chat, apply_chat_template=True))["signature"]["options"]["style"] == "chat"
    assert any(p.endswith("Count the legs.\n\n### Input:\na spider\n\n### Response:\n") for p in plain.prompts)
    assert any(p.endswith("user\nCount the legs.\n\na spider<|im_end|>\n<|im_start|>assistant\n") for p in chat.prompts)
    assert {prompt.count("<|im_start|>user") for prompt in chat.prompts} == {1}


def test_the_score_is_the_mean_rating_and_an_empty_answer_is_not_put_to_the_judge(run):
    with chat_server() as (judge, received):
        results = run(judge)
    assert row(results)["score"] == pytest.approx(1.4 / 4)
    assert row(results)["score_stderr"] == pytest.approx(statistics.stdev([1, 0.2, 0.2, 0]) / 2)
    assert row(results)["unrated"] == 0
    asked = {fenced(body["messages"][0]["content"], "answer") for body in received}
    assert asked - {None} == {"Mars", "Good evening Zoë", "six"}


def test_an_unreadable_rating_is_retried_then_counted_and_kept_in_the_mean(run, caplog):
    def judge_reply(prompt):
        first_try = "I could not read" not in prompt
        return {"six": "No comment.", "Mars": "Splendid!" if first_try else "90"}.get(fenced(prompt, "answer"), "50")

    with chat_server(judge_reply) as (judge, _):
        results = run(judge)
    assert row(results)["score"] == pytest.approx(1.4 / 4)
    assert row(results)["unrated"] == 1 / 4
    assert record(results)["details"] == {
        "score_is": "rating",
        "mean_readable_rating": pytest.approx(140 / 3),
        "retried": 2,
        "errors": {"unreadable_rating": 1, "no_answer": 1},
    }
    assert "no readable rating for 1 of 4" in caplog.text


def test_a_spreadsheets_csv_gives_the_result_of_clean_json(run, tmp_path):
    with (tmp_path / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        cells = [[cell.replace("\n", "\r\n") for cell in row.values()] for row in ROWS]
        blank = ["", "", ""]
        rows = [["Spring test", "", ""], blank, ["Instruction", "Input", "Output"], *cells[::-1], blank]
        csv.writer(file, delimiter=";").writerows(rows)
    with chat_server() as (judge, _):
        clean, sheet = run(judge), run({**judge, "data_dir": str(tmp_path / "sheet.csv")})
    assert sheet["results"] == clean["results"]
    assert record(sheet) | {"data_dir": None} == record(clean) | {"data_dir": None}


def test_saved_ratings_are_scored_again_without_the_judge(run, tmp_path):
    with chat_server() as (judge, _):
        live = run({**judge, "rubric": "Be harsh."})
    again = score_saved("custom_judge", saved(live, tmp_path))
    assert again["results"] == live["results"]
    assert record(again)["signature"] == record(live)["signature"]
    with pytest.raises(InputError, match="another rubric"):
        score_saved("custom_judge", tmp_path / "results.json", {"rubric": "Be kind."})


def test_saved_answers_are_judged_again_by_another_judge_and_rubric(run, tmp_path):
    with chat_server() as (judge, _):
        path = saved(run(judge), tmp_path)
    with chat_server(lambda prompt: "80" if "Be kind." in prompt else "0") as (judge, _):
        options = {"judge": judge["judge"], "judge_args": judge["judge_args"].replace("referee", "other")}
        again = score_saved("custom_judge", path, {**options, "rubric": "Be kind."})
    assert row(again)["score"] == pytest.approx(2.4 / 4)
    assert record(again)["signature"]["options"] == {
        "style": "alpaca",
        "embedder": "none",
        "rubric": "Be kind.",
        "rated_by": "local-chat-completions,model=other,constrained",
    }


def test_rows_that_hold_their_own_response_are_scored(tmp_path):
    path = tmp_path / "answers.json"
    responses = ["Mars", "Hello", "eight", None]
    path.write_text(json.dumps([{**row, "response": text} for row, text in zip(ROWS, responses, strict=True)]))
    with chat_server(strict) as (judge, _):
        results = score_saved("custom_judge", path, {**judge, "embedder": "none"})
    assert (row(results)["score"], row(results)["exact_match"]) == (pytest.approx(2.2 / 4), 1 / 2)
    assert score_saved("custom_judge", saved(results, tmp_path))["results"] == results["results"]


def test_the_sample_is_marked(run):
    results = run({"data_dir": "sample"}, ScriptedLM(lambda prompt: "Jupiter"))
    assert (row(results)["alias"], row(results)["exact_match"]) == ("custom_judge (sample)", 1 / 12)


def test_a_missing_embedder_is_found_before_any_rating_is_paid_for(run, tmp_path, monkeypatch):
    def missing(*_):
        raise InputError("no embedder")

    path = saved(run(log_samples=True), tmp_path)
    monkeypatch.setattr("lm_eval_ext.benchmarks.custom.task.model_folder", missing)
    with chat_server() as (judge, received), pytest.raises(InputError, match="no embedder"):
        score_saved("custom_judge", path, judge | {"embedder": "english"})
    assert "Mars" not in json.dumps(received)


def test_half_a_character_never_reaches_the_judge(run):
    with chat_server() as (judge, received):
        run(judge, ScriptedLM(lambda _: "Mars \ud83d"))
    assert fenced(received[-1]["messages"][-1]["content"], "answer") == "Mars ?"


def test_answers_get_the_token_limit_of_the_task_file(run):
    model = student()
    run(model=model)
    assert {settings["max_gen_toks"] for wave in model.waves for _, settings in wave} == {1024}


@pytest.mark.parametrize("chat", [False, True])
def test_a_task_files_prompt_replaces_all_wording(evaluate, tmp_path, tiny_model, chat):
    (tmp_path / "test.json").write_text(json.dumps(ROWS[2:3]))
    include = str(catalog.pack_files()["custom_judge"])
    config = {"include": include, "task": "mine", "doc_to_text": "{{input}}: {{instruction}}"}
    (tmp_path / "mine.yaml").write_text(json.dumps(config))
    model = ScriptedLM(lambda _: "eight", AutoTokenizer.from_pretrained(tiny_model))
    results = evaluate(
        model,
        "mine",
        task_manager=TaskManager(include_path=str(tmp_path), include_defaults=False),
        metadata={"custom": {"data_dir": str(tmp_path / "test.json"), "embedder": "none", "metric": "rouge_l"}},
        apply_chat_template=chat,
    )
    turn = {"role": "user", "content": "a spider: Count the legs."}
    rendered = model.tokenizer.apply_chat_template([turn], tokenize=False, add_generation_prompt=True)
    assert model.prompts == [rendered if chat else turn["content"]]
    assert results["results"]["mine"]["score,none"] == 1


def test_docs_have_the_fields_that_the_task_file_lists():
    task = catalog.load_task("custom_judge", {"data_dir": "sample"})
    assert list(task.doc(task.items[0])) == list(catalog.definition("custom_judge").metadata.fields)
