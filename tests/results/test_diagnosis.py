import msgspec
import pytest

from lm_eval_ext.api import Verdict
from lm_eval_ext.results.diagnosis import diagnose
from lm_eval_ext.results.record import read_run
from support.made_runs import record
from support.scripted import ScriptedLM


def task(replies, scores=None, /, **fields):
    verdicts = [Verdict(str(n), float(scores[n] if scores else n % 4 == 0)) for n in range(len(replies))]
    answers = {verdict.id: reply for verdict, reply in zip(verdicts, replies, strict=True)}
    return msgspec.structs.replace(record({"a": verdicts}).tasks["a"], answers=answers, **fields)


def facts(task_record):
    return [message.partition(". ")[0].partition(",")[0] for message in diagnose(task_record)]


@pytest.mark.parametrize("reply", ["1", " 1\n\nWhat else?", "1. Socks", "(1) socks", [{"prediction": 0}]])
def test_nearly_always_the_same_option(reply):
    assert facts(task([reply] * 35 + ["0", "2"] * 8 + ["3"])) == ['The model chose option "1" on 35 of 52 questions']


@pytest.mark.parametrize(
    ("replies", "scores"),
    [
        (list("0123") * 13, None),
        (["1"] * 52, [1] * 50 + [0] * 2),
        (["1"] * 4, None),
        (["1, 2, 3"] * 52, None),
        (["A red sock."] * 52, None),
        ([], None),
    ],
    ids=["spread", "right", "few", "lists", "prose", "no items"],
)
def test_a_sound_run_has_no_diagnosis(replies, scores):
    assert diagnose(task(replies, scores)) == []


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("", "empty"),
        ("\n", "only a line feed"),
        ({"text": " "}, "empty"),
        ({"result": [["\n\n"]]}, "only a line feed"),
        ({"messages": [{"role": "user", "content": "Again"}, {"role": "assistant", "content": ""}]}, "empty"),
    ],
)
def test_blank_replies_are_found_in_every_form_of_answer(reply, kind):
    assert facts(task([reply] * 7 + ["Socks"] * 3)) == [f"7 of 10 replies were {kind}"]


@pytest.mark.parametrize(
    ("counts", "fact"),
    [
        ({"total": 10, "cut_off": 6}, ["6 of 10 replies were cut off"]),
        ({"total": 10, "cut_off": 6, "max_tokens": 64}, ["6 of 10 replies were cut off at 64 tokens"]),
        ({"total": 10, "cut_off": 5}, []),
        ({"too_long_items": 9}, ["9 of 10 items had a prompt that was too long for the model"]),
        ({"refused_items": 9}, ["The server refused 9 of 10 items"]),
    ],
)
def test_lost_replies_count_when_they_are_the_majority(counts, fact):
    assert facts(task(["Socks"] * 10, replies=counts)) == fact


def test_a_run_stores_and_logs_that_no_tool_was_called(evaluate, sample, caplog):
    names = ["bfcl_simple_python", "bfcl_live_relevance", "bfcl_irrelevance"]
    stored = evaluate(ScriptedLM(lambda prompt: "I would rather not."), names)["lm_eval_ext"]["tasks"]
    assert ["never called a tool" in " ".join(stored[name]["diagnoses"]) for name in names] == [True, True, False]
    assert "bfcl_simple_python: The model never called a tool" in caplog.text
    stored = evaluate(ScriptedLM(lambda prompt: "[wrong(x=1)]"), names)["lm_eval_ext"]["tasks"]
    assert [stored[name]["diagnoses"] for name in names] == [[], [], []]


def test_a_released_run_is_diagnosed(shared):
    tasks = read_run(shared / "released/7a6a8a9/text").record.tasks
    assert facts(tasks["bfcl_multi_turn_base"]) == [
        "4 of 4 replies were cut off at 24 tokens",
        "The model never called a tool in a readable form",
    ]


@pytest.mark.parametrize(
    ("metrics", "parsed", "degenerate"),
    [
        ({"right_tool": 0.0}, True, True),
        ({"right_tool": 0.0, "valid": 0.0}, False, True),
        ({"right_tool": 0.0, "valid": 0.0}, True, False),
        ({"unwanted_call": 0.0}, True, False),
    ],
    ids=["prose", "malformed", "wrong call", "none expected"],
)
def test_no_call_on_a_users_own_logs(metrics, parsed, degenerate):
    found = diagnose(
        record({"custom_tools": [Verdict("1", 0.0, metrics=metrics, parsed=parsed)]}).tasks["custom_tools"]
    )
    assert ["never called a tool" in message and "supports tools" in message for message in found] == [
        True
    ] * degenerate
