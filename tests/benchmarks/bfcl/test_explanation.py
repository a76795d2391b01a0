import json

import pytest

from lm_eval_ext.api import Difference, Step, Turn
from support.bfcl import bfcl_task, converse, item_of, score_live, write_lines


def verdict_on(name, key, result, data="sample", **settings):
    task = bfcl_task(name, data)
    return task.score([item_of(task, key)], [{"result": result}], settings).verdicts[0]


def test_a_single_turn_shows_its_functions_and_calls_without_escapes():
    result = [{"tides.next_high": json.dumps({"harbour": "Käärijä"})}]
    verdict = verdict_on("simple_python_fc", "simple_python_0", result, reply_format="tool_calls")
    gold = "tides.next_high(harbour='Whitby', clock='24h' or omitted)"
    step = Step(calls=["tides.next_high(harbour='Käärijä')"])
    assert verdict.explanation.turns == [Turn("When is the next high tide at Whitby?", [gold], [step])]
    assert verdict.explanation.difference == Difference("tides.next_high(harbour)", "'Whitby'", "'Käärijä'")
    assert [function["name"] for function in verdict.explanation.functions] == ["tides.next_high"]
    assert verdict.reply == '[{"tides.next_high": {"harbour": "Käärijä"}}]'


@pytest.mark.parametrize(
    ("result", "difference"),
    [
        ("[tide(harbour='Whitby')]", ("function", "tides.next_high", "tide")),
        ("[tides.next_high()]", ("tides.next_high(harbour)", "'Whitby'", "omitted")),
        ("[tides.next_high(harbour='Whitby', day=1)]", ("tides.next_high(day)", "omitted", "1")),
        ("[]", ("calls", "tides.next_high(harbour='Whitby', clock='24h' or omitted)", "none")),
    ],
)
def test_the_differing_call_or_argument_is_named(result, difference):
    assert verdict_on("simple_python", "simple_python_0", result).explanation.difference == Difference(*difference)


def test_among_parallel_calls_the_nearest_one_is_compared():
    result = "[spotify.play(artist='Maroon 5', duration=15), spotify.play(artist='Taylor Swift', duration=21)]"
    verdict = verdict_on("parallel", "parallel_0", result, None)
    assert verdict.explanation.difference == Difference("spotify.play(duration)", "20", "21")


@pytest.mark.parametrize(
    ("result", "reply_format", "reason"),
    [
        *(("It's at noon.", name, "It wrote prose, not a call.") for name in ("python", "hermes", "tool_calls")),
        ("", "python", "It made no call."),
        ("[tides.next_high(harbour=]", "python", "It wrote a call, but not in the expected format"),
    ],
)
def test_a_reply_without_a_call_is_described_in_plain_words(result, reply_format, reason):
    verdict = verdict_on("simple_python", "simple_python_0", result, reply_format=reply_format)
    assert verdict.reason.startswith(reason)
    assert verdict.explanation.turns[0].steps == [Step(result)]


def test_an_unwanted_call_is_the_difference():
    explanation = verdict_on("irrelevance", "irrelevance_0", "[f(x=1)]").explanation
    assert (explanation.difference, len(explanation.functions)) == (Difference("calls", "none", "f(x=1)"), 1)


def test_a_saved_dialogue_shows_every_turn_and_the_differing_state():
    show = "[get_ticket(ticket_id=4)]"
    verdict = verdict_on("multi_turn_base", "multi_turn_base_0", [[show, "There."], [show, "Closed."]])
    first, second = verdict.explanation.turns
    assert (first.user, second.gold_calls) == ("Show me ticket 4.", ["close_ticket(ticket_id=4)"])
    assert (first.steps[0].calls, first.steps[1]) == (["get_ticket(ticket_id=4)"], Step("There."))
    assert "Gate sticks" in first.steps[0].results[0]
    assert verdict.explanation.difference == Difference("TicketAPI.ticket_queue[0]['status']", "'Closed'", "'Open'")


def test_turns_after_the_failing_one_keep_their_results():
    result = [["[get_ticket(ticket_id=5)]"], ["[close_ticket(ticket_id=4)]"]]
    verdict = verdict_on("multi_turn_base", "multi_turn_base_0", result)
    assert (verdict.failed_turn, len(verdict.explanation.turns[1].steps[0].results)) == (0, 1)
    assert verdict.explanation.difference.actual.endswith("from get_ticket(ticket_id=5)")


def test_a_difference_in_the_file_system_names_the_file():
    difference = verdict_on("multi_turn_base", "multi_turn_base_0", [["[pwd()]"]] * 4, None).explanation.difference
    assert (difference.where, difference.actual) == ("GorillaFileSystem.root['document']['temp']", "absent")


def test_a_memory_run_keeps_what_its_tools_gave():
    task = bfcl_task("memory_kv", "sample")
    call = "[core_memory_retrieve_all()]"
    answers = converse(task, task.items[:1], lambda prompt: "No." if prompt.content[-1]["role"] == "tool" else call)
    explanation = score_live(task, task.items[:1], answers).verdicts[0].explanation
    assert explanation.turns[0].steps == [Step(calls=[call[1:-1]], results=["{}"]), Step("No.")]
    assert (explanation.difference.where, explanation.difference.actual) == ("answer", "No.")


def test_upstreams_log_gives_the_results_of_a_saved_search(tmp_path):
    task = bfcl_task("web_search_base", "sample")
    log = [
        [],
        {"step_0": [{"role": "assistant", "content": []}, {"role": "tool", "content": "x" * 9000}], "step_1": []},
    ]
    row = {"id": task.items[0].id, "result": [["[search_engine_query(keywords='q')]", "No."]], "inference_log": log}
    saved = task.read_answers(write_lines(tmp_path / "mine.json", [row]))
    verdict = task.score(task.items[:1], list(saved.answers.values()), saved.settings).verdicts[0]
    assert verdict.explanation.turns[0].steps[0].results == ["x" * 1999 + "…"]
