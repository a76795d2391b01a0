"""Tests that the page explains failures, on each kind of run."""

import base64
import json
import re
import shutil

import pytest

from lm_eval_ext.analysis.report.calls import describe_call, describe_function
from lm_eval_ext.benchmarks.reform import BENCHMARK as REFORM
from support.bfcl import golden_rows, loopback, write_results
from support.made_runs import command, page_data
from support.reform import data_file
from support.report_pages import FAINT_TEXTS, disagreeing_counts, listed, score_row, search, texts
from support.scripted import ScriptedLM


class ScriptedVisionLM(ScriptedLM):
    MULTIMODAL = True


def served_at(url):
    return {"base_url": f"{url}/v1/chat/completions", "model": "served", "max_retries": 1}


def item(page, name):
    return page.locator("article").filter(has=page.locator(f"h3 a bdi:text-is('{name}')"))


def test_recorded_runs_are_compared_and_their_failures_can_be_checked(shared, tmp_path, report, visit):
    categories = ("live_simple", "live_relevance", "multi_turn_base")
    for name, model in (("glyphh", "v4_glyphh-ada-1.1"), ("qwen", "v4_Qwen_Qwen3-8B")):
        saved = write_results(tmp_path / name, [r for r in golden_rows(shared, model) if r["category"] in categories])
        assert command("score", "bfcl", saved, "--partial", "--output", tmp_path / f"{name}.json").exit_code == 0
    page = visit(report(tmp_path / "glyphh.json", tmp_path / "qwen.json"))
    assert "options.reply_format: tool_calls against python" in page.inner_text(".notes")
    assert texts(score_row(page, "bfcl_live_simple"), ".score, .standing") == ["0.841", "best"] * 2
    assert "partial Some of the tasks" in page.inner_text(".legend")
    assert not disagreeing_counts(page)
    page.click("#errors tr:has-text('instance_state_mismatch') a")
    assert page.locator("article:has(.turn.failed .difference mark)").count() == page.locator("article").count() > 0
    assert page.evaluate(FAINT_TEXTS) == []
    page.click("#errors tr:has-text('value_error:string') a")
    first = page.locator("article").first
    argument = texts(first, ".differs mark")[0].partition("=")[0]
    assert f"• {argument} (string" in first.locator(".functions").inner_text()


def test_a_live_dialogue_is_shown_turn_by_turn_with_its_failure_marked(live_run, report, visit):
    replies = {"Show me ticket 4.": "[get_ticket(ticket_id=4)]", "so close it.": "[close_ticket(ticket_id=5)]"}

    def script(prompt):
        latest = max(replies, key=prompt.rfind)
        return replies[latest] if latest in prompt and replies[latest] not in prompt else "That is all."

    page = visit(report(live_run(ScriptedLM(script), "bfcl_multi_turn_base")), width=390)
    page.click("#dialogues tr:has-text('Turn 2') a")
    assert texts(page, "article h3 a") == ["multi_turn_base_0"]
    first, second = page.locator(".turn").all()
    user, gold, call, result, closing = texts(first, "pre")
    assert (user, gold, call, closing) == ("Show me ticket 4.", *["get_ticket(ticket_id=4)"] * 2, "That is all.")
    assert "Gate sticks" in result and not texts(first, ".differs")
    assert texts(page, ".turn.failed h4") == ["Turn 2 · fails here"]
    assert texts(second, ".differs") == ["close_ticket(ticket_id=4)", "close_ticket(ticket_id=5)"]
    assert texts(second, ".difference mark") == ["Closed", "Open"]
    assert page.evaluate("[...document.querySelectorAll('html, .card')].every(n => n.scrollWidth <= n.clientWidth)")


def test_native_calls_are_shown_as_calls_beside_the_functions_offered(live_run, report, visit, tmp_path):
    def answer(_, body):
        message = {"role": "assistant", "content": "I would rather not."}
        if "Renew" in body["messages"][-1]["content"]:
            function = {"name": "library_renew", "arguments": json.dumps({"card": 5512, "titles": "Käärijä"})}
            message = {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "function": function}]}
        usage = {"prompt_tokens": 120, "completion_tokens": 9}
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}

    with loopback(answer) as url:
        run = live_run("local-chat-completions", "bfcl_simple_python_fc", model_args=served_at(url))
    page = visit(report(run, run))
    assert texts(item(page, "simple_python_0"), ".reason") == ["It wrote prose, not a call."] * 2
    assert search(page, "käärijä") == 1
    assert texts(page, ".result:first-child .differs mark") == ["titles=['Emma', 'Kim']", "titles='Käärijä'"]
    assert "• titles (array of string, required): Titles to renew." in page.inner_text(".function")
    page.click("text=Transcript")
    assert page.inner_text(".transcript .labelled:last-child pre") == "library_renew(card=5512, titles='Käärijä')"
    assert "120 tokens in, 9 out" in score_row(page, "bfcl_simple_python_fc").inner_text()
    assert "120 tokens in, 9 out" in page.inner_text(".verdict")
    assert (tmp_path / "report.html").read_text().count("Titles to renew.") == 1


def test_each_copy_of_an_image_item_has_its_own_wording_options_and_transcript(live_run, report, visit):
    page = visit(report(live_run(ScriptedVisionLM(lambda prompt: "(A)"), "reform_vsr", limit=1)))
    assert page.inner_text("#count") == "5 answers to 1 item"
    assert "1 of 3 items" in score_row(page, "reform_vsr").inner_text()
    assert "reform_vsr" in page.inner_text("#errors") and not disagreeing_counts(page)
    page.click("#clear")
    for copy in page.locator("article").all():
        copy.locator("text=Transcript").click()
        copy.locator(".transcript pre").first.wait_for()
        *_, asked, reply = texts(copy, ".transcript pre")
        first, second = texts(copy, ".options bdi")
        assert copy.locator(".question pre").inner_text() in asked and f"(A) {first}; (B) {second}" in asked
        assert (reply, copy.locator("hr").count()) == ("(A)", 0)
        assert ("gold" in texts(copy, ".options li")[0]) == (texts(copy, ".verdict .better") == ["right"])
        assert copy.locator("img").evaluate("image => image.naturalWidth") > 0


def test_each_round_of_a_dialogue_has_only_its_own_request(live_run, report, visit):
    page = visit(report(live_run(ScriptedVisionLM(lambda prompt: "(A)"), "reform_visdial", limit=1)))
    page.click("#dialogues >> text=Round 2")
    assert listed(page) and all("round 2" in heading for heading in texts(page, "article h3"))
    for entry in page.locator("article").all():
        entry.locator("text=Transcript").click()
        entry.locator(".transcript pre").first.wait_for()
        assert entry.locator(".question pre").inner_text() in texts(entry, ".transcript pre")[-2]
        assert not entry.locator("hr").count()


def test_each_turn_of_a_users_chat_log_shows_the_history_that_it_was_asked_with(live_run, report, visit, tmp_path):
    pairs = [({"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": f"A{n}"}) for n in range(25)]
    tool = {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}
    (tmp_path / "logs.jsonl").write_text(json.dumps({"messages": sum(pairs, ()), "tools": [tool]}))
    with loopback(lambda *_: (200, {"choices": [{"message": {"content": "Hm."}, "finish_reason": "stop"}]})) as url:
        metadata = {"data_dir": str(tmp_path / "logs.jsonl")}
        run = live_run("local-chat-completions", "custom_tools", metadata=metadata, model_args=served_at(url))
    for number, history in ((2, ["Q0", "A0", "Q1", "Hm."]), (24, ["Q22", "A22", "Q23", "Hm."])):
        page = visit(report(run), f"#round={number}")
        page.click("text=Transcript")
        page.wait_for_selector(".transcript pre")
        shown = texts(page, ".transcript pre")
        assert (shown[-4:], "left out" in shown[0]) == (history, number == 24)


def test_images_that_a_run_found_through_image_dir_are_shown(live_run, tmp_path):
    raw = json.loads(data_file(REFORM.locate("sample").root, "cifar10").read_text())
    (tmp_path / "images").mkdir()
    for number, record in enumerate(raw):
        (tmp_path / f"images/{number}.png").write_bytes(base64.b64decode(record["image"]))
        record["image"] = f"{number}.png"
    (tmp_path / "raw.json").write_text(json.dumps(raw))
    metadata = {"data_dir": str(tmp_path / "raw.json"), "reform": {"image_dir": str(tmp_path / "images")}}
    run = live_run(ScriptedVisionLM(lambda prompt: "(A)"), "reform_cifar10", metadata=metadata)
    assert len(list(filter(None, page_data(tmp_path, run)[1]["images"]))) == len(raw)
    shutil.rmtree(tmp_path / "images")
    assert "No images for reform_cifar10" in page_data(tmp_path, run)[0]


def test_lm_evals_own_tasks_show_their_metric_and_items(evaluate, plain_task, tmp_path, report, visit):
    from lm_eval.loggers import EvaluationTracker

    tracker = EvaluationTracker(output_path=str(tmp_path / "run"))
    results = evaluate(ScriptedLM(lambda prompt: "1"), [plain_task], evaluation_tracker=tracker)
    tracker.general_config_tracker.log_experiment_args("scripted", "pretrained=scripted", None, None, False)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    tracker.save_results_samples("plain", samples["plain"])
    page = visit(report(tmp_path / "run"))
    row = score_row(page, "plain")
    assert ("exact_match" in row.inner_text(), texts(row, ".score")) == (True, ["0.500"])
    assert not disagreeing_counts(page)
    page.select_option("[name=wrong]", "A")
    assert texts(page, "article pre") == ["b", "2", "1"]


def test_a_released_run_is_explained_as_far_as_it_was_saved(shared, report, visit):
    page = visit(report(shared / "released/7a6a8a9/text", shared / "released/7a6a8a9/images"))
    row = score_row(page, "mnms_json").inner_text()
    assert "6 of 16 items · 6 of 6 replies cut off" in row and "Tool-F1" in row
    assert "cut off" in page.text_content("#diagnoses li:has-text('mnms_json')")
    assert "sample The items are the pack's small" in page.inner_text(".legend")
    assert texts(page.locator("#errors table:has-text('mnms_json')"), ".cell > div")[1].strip() == "not run"
    search(page, "multi_turn_base_0")
    assert texts(page, ".turn.failed pre")[:2] == ["Show me ticket 4.", "get_ticket(ticket_id=4)"]
    search(page, "simple_python_1")
    assert texts(page, ".reason") == ["It wrote prose, not a call."]
    search(page, "101#2")
    assert "in this picture" in page.inner_text(".question pre")
    assert texts(page, ".options li") == ["purple.", "blue. ✓ gold"]


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ({"id": "1", "function": {"name": "f", "arguments": '{"a": "K\\u00e4"}'}}, "f(a='Kä')"),
        ({"name": "f", "arguments": {"a": [1]}}, "f(a=[1])"),
        ({"f": '{"name": null}'}, "f(name=None)"),
        ({"f": '{"a": '}, 'f({"a": )'),
        ({"f": "[" * 100_000}, f"f({'[' * 100_000})"),
        ([1], "[1]"),
    ],
    ids=range(6),
)
def test_calls_are_written_as_calls(call, shown):
    assert describe_call(call) == shown


def test_a_functions_description_keeps_every_rule_of_its_schema():
    stop = {"type": "object", "properties": {"city": {"type": ["string", "null"]}}, "required": ["city"]}
    properties = {"stops": {"type": "array", "items": stop}, "by": {"enum": ["bus"], "description": "How."}, "x": True}
    parameters = {"type": "object", "properties": properties, "additionalProperties": False}
    assert describe_function({"name": "route", "parameters": parameters})[1].splitlines() == [
        "• stops (array of object)",
        "    • city (string or null, required)",
        '• by (any, one of ["bus"]): How.',
        "• x (true)",
        "additionalProperties false",
    ]


def test_a_tools_score_has_its_interval_and_its_number_of_items(live_run, report, visit):
    with loopback(lambda *_: (200, {"choices": [{"message": {"content": "Hm."}, "finish_reason": "stop"}]})) as url:
        run = live_run("local-chat-completions", "custom_tools", model_args=served_at(url))
    page = visit(report(run))
    assert "never called a tool" in page.text_content("#diagnoses")
    page.click("text=Other metrics")
    rows = [row for row in page.locator("#scores details tr").all_inner_texts() if "score[" in row]
    assert rows and all(re.search(r"\d\.\d{3} \d\.\d{3} to \d\.\d{3}\s+\d+ items?", row) for row in rows), rows
