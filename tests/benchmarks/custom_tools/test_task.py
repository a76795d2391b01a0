import json
from dataclasses import replace
from pathlib import Path

import pytest
from llguidance import LLMatcher, LLTokenizer
from lm_eval.api.registry import get_model

from lm_eval_ext import catalog
from lm_eval_ext.api import Reply, RunContext, drive
from lm_eval_ext.benchmarks.custom_tools.answers import native_answer
from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.saved import score_saved
from support.chat_logs import calling, tool, user, write_logs
from support.judges import chat_server, fenced, use_own_cache
from support.loopback import serving
from support.made_runs import command
from support.scripted import ScriptedLM
from support.templates import Writer, real_tokenizer, written, written_calls

SAMPLE = catalog.definition("custom_tools").benchmark.sample / "test.jsonl"
LOGS = [json.loads(line) for line in SAMPLE.read_text().splitlines()]


def history(messages):
    """Returns what an API is told of the messages, whichever way empty fields are written."""
    return [(m["role"], m["content"] or "", m.get("tool_calls"), m.get("tool_call_id")) for m in messages]


def repeat_the_log(body):
    asked = len(body["messages"])
    (log,) = (log for log in LOGS if history(log["messages"][:asked]) == history(body["messages"]))
    assert body["tools"] == log["tools"]
    return log["messages"][asked]


@pytest.fixture
def run(evaluate, tmp_path, monkeypatch):
    """Runs the task on a loopback API that answers with `script(body)`, and returns the saved results file."""
    use_own_cache(monkeypatch, tmp_path / "cache")

    def run(script, data=SAMPLE, name="results", predict_only=False, **options):
        def respond(request):
            body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
            offered = body["tools"][0]["function"]["name"]
            # Before a run, one request checks that the server passes tools on.
            message = calling((offered, {})) if offered.startswith("ping_") else script(body)
            request.send(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

        with serving(respond) as url:
            results = evaluate(
                "local-chat-completions",
                "custom_tools",
                model_args=f"model=m,base_url={url},max_retries=1",
                apply_chat_template=True,
                predict_only=predict_only,
                metadata={"custom_tools": {"data_dir": str(data), **options}},
            )
        path = tmp_path / f"{name}.json"
        write_results({key: results[key] for key in ("results", "lm_eval_ext", "samples")}, path)
        return path

    return run


def row(results, name="custom_tools"):
    results = results if isinstance(results, dict) else json.loads(results.read_text())
    return {key.removesuffix(",none"): value for key, value in results["results"][name].items()}


def test_an_api_that_repeats_the_log_scores_1_and_its_run_gates_one_that_does_not(run, tmp_path):
    right = run(repeat_the_log)
    rows = [f"score[{name}]" for name in ("find_order", "refund", "change_address", "search_parts", "no call")]
    assert [row(right)[name] for name in ("score", "right_tool", "valid", *rows)] == [1] * 8
    assert row(right)["unwanted_call"] == 0
    assert row(score_saved("custom_tools", right)) == row(right)

    wrong = run(lambda body: json.loads(json.dumps(repeat_the_log(body)).replace("Berlin", "Bern")), name="wrong")
    assert (row(wrong)["score"], row(wrong)["score[change_address]"]) == (13 / 14, 0)
    assert command("baseline", right, "--output", tmp_path / "baseline.json").exit_code == 0
    assert "0.9286" in command("compare", tmp_path / "baseline.json", wrong).output
    page = (Path(__file__).parents[3] / "docs/custom_tools.md").read_text()
    (tmp_path / "gate.yaml").write_text(page.partition("```yaml\n")[2].partition("```")[0])
    gated = (
        command("compare", tmp_path / "baseline.json", path, "--config", tmp_path / "gate.yaml")
        for path in (right, wrong)
    )
    assert [done.exit_code for done in gated] == [0, 1]
    assert command("report", right, wrong, "--output", tmp_path / "report.html").exit_code == 0


@pytest.mark.parametrize(
    "template",
    ["Qwen3.5-4B", "openai-gpt-oss-120b", "mistralai-Mistral-Nemo-Instruct-2407", "meta-llama-Llama-3.3-70B-Instruct"],
)
def test_a_model_that_repeats_the_log_in_its_templates_format_scores_1(shared, sample, template):
    task, tokenizer = catalog.load_task("custom_tools"), real_tokenizer(shared, template)

    def repeat(log, turn, prompt):
        calls = [(call.name, call.arguments) for call in turn.calls]
        words = {"content": log.messages[turn.position]["content"]}
        text = written_calls(tokenizer, calls) if calls else written(tokenizer, words)
        return ModelClient(Writer(text, tokenizer)).respond([replace(prompt, max_tokens=1024)])[0]

    def answer(log):
        conversation = task.converse(log, RunContext())
        return drive(
            conversation, lambda prompts: [repeat(log, *pair) for pair in zip(log.turns, prompts, strict=True)]
        )

    verdicts = task.score(task.items, list(map(answer, task.items)), {}).verdicts
    assert [(verdict.score, verdict.reason) for verdict in verdicts] == [(1, None)] * 14


def test_a_conversation_is_one_draw_in_the_standard_error(run, tmp_path):
    logs = [{"messages": [user(text), calling()] * 10, "tools": [tool("ping")]} for text in ("call", "talk")]
    path = run(
        lambda body: calling(*[("ping", {})] * (body["messages"][0]["content"] == "call")), write_logs(tmp_path, *logs)
    )
    assert (row(path)["score"], row(path)["score_stderr"]) == (0.5, pytest.approx(0.5))


def test_a_judge_rates_only_the_named_arguments_that_differ_and_its_ratings_are_kept(run, tmp_path):
    def log(text, *queries):
        calls = [("search", {"query": query, "page": 1}) for query in queries]
        return {"messages": [user(text), calling(*calls)], "tools": [tool("search", query={}, page={})]}

    made = {"same": [("pads", 1)], "swapped": [("TYRES", 1), ("PADS", 1)], "other": [("bells", 1)], "page": [("x", 2)]}
    data = write_logs(tmp_path, *(log(text, *["pads", "tyres"][: len(calls)]) for text, calls in made.items()))

    def model(body):
        return calling(*(("search", {"query": q, "page": page}) for q, page in made[body["messages"][0]["content"]]))

    def rating(prompt):
        return "100" if str(fenced(prompt, "answer")).lower() == fenced(prompt, "reference") else "50"

    rules = {"search.query": "judge"}
    with pytest.raises(InputError, match="name one in the option 'judge'"):
        run(None, data, arguments=rules)
    with chat_server(rating) as (judge, received):
        path = run(model, data, arguments=rules, **judge)
        unrated = run(model, data, "unrated", predict_only=True, arguments=rules)
    assert {fenced(body["messages"][0]["content"], "answer") for body in received} == {
        None,
        '"TYRES"',
        '"PADS"',
        '"bells"',
    }
    again = score_saved("custom_tools", path)
    assert (row(path)["score"], row(again)) == (2 / 4, row(path))
    assert "model=referee" in again["configs"]["custom_tools"]["metadata"]["signature"]
    assert row(score_saved("custom_tools", path, {"arguments": {"search.query": "ignore"}}))["score"] == 3 / 4
    with pytest.raises(InputError, match="have not been rated"):
        score_saved("custom_tools", unrated)


def test_a_model_without_a_tool_template_is_pointed_to_the_structured_task(evaluate, sample):
    with pytest.raises(InputError, match="custom_tools_structured"):
        evaluate(ScriptedLM(lambda _: ""), "custom_tools")


def test_the_structured_prompt_takes_turns_and_holds_nothing_of_its_own_turn(sample):
    task = catalog.load_task("custom_tools_structured")
    log = next(log for log in task.items if "B-11" in log.messages[1]["content"])
    calls = json.dumps([{"name": call.name, "arguments": call.arguments} for call in log.turns[0].calls])
    prompts = []
    answer = drive(
        task.converse(log, RunContext()), lambda wave: (prompts.extend(wave), [Reply(calls), Reply("[]")])[1]
    )
    assert [verdict.score for verdict in task.score([log], [answer], {}).verdicts] == [1, 1]
    system, *turns = prompts[1].content
    assert system["content"].startswith("You help the customers of a bicycle shop.\n\nYou can call these tools:\n{")
    assert [(turn["role"], turn["content"]) for turn in turns] == [
        ("user", "Have orders B-11 and B-12 left the warehouse?"),
        ("assistant", calls),
        ("user", 'Result of find_order: {"status": "shipped"}\n\nResult of find_order: {"status": "packing"}'),
    ]
    assert list(prompts[0].content) == [system, turns[0]]


def test_the_grammar_lets_a_model_repeat_every_logged_turn(sample):
    task, tokens = catalog.load_task("custom_tools_structured"), LLTokenizer("byte")

    def allowed(prompt, text):
        matcher = LLMatcher(tokens, LLMatcher.grammar_from_lark(prompt.constraint["grammar"]), log_level=0)
        return matcher.consume_tokens(tokens.tokenize_str(text)) and matcher.is_accepting()

    for log in task.items:
        for prompt, turn in zip(next(task.converse(log, RunContext())), log.turns, strict=True):
            assert allowed(
                prompt, json.dumps([{"name": call.name, "arguments": call.arguments} for call in turn.calls])
            )
            assert not allowed(prompt, '[{"name": "refund", "arguments": {}}]')


def test_under_the_grammar_every_reply_of_random_weights_is_read(evaluate, tiny_model, tmp_path):
    log = {"messages": [user(), calling(("lamp", {"on": True}))], "tools": [tool("lamp", on={"type": "boolean"})]}
    model = get_model("gaudi_hf")(pretrained=str(tiny_model), dtype="float32", device="cpu")
    results = evaluate(model, "custom_tools_structured", metadata={"data_dir": str(write_logs(tmp_path, log))})
    assert row(results, "custom_tools_structured")["unparsed"] == 0


def test_a_call_that_a_server_returns_as_text_is_no_abstention():
    texts = ['<tool_call>{"name": "refund", "argu', '{"name": "refund", "arguments": {}}', "I can refund that."]
    assert [native_answer(Reply(text), ["refund"]).fault for text in texts] == ["malformed_call"] * 2 + [None]
