"""The tasks through lm-eval."""

import json
import re

import pytest

from lm_eval_ext.api import Reply, RunContext
from lm_eval_ext.benchmarks.mnms.plans import as_program
from lm_eval_ext.catalog import load_task
from lm_eval_ext.errors import InputError
from support.mnms import nodes, play, write_lines
from support.scripted import ScriptedLM

FEEDBACK = {"data_dir": "sample", "verify": True, "execute": True}


def perfect_planner():
    items = load_task("mnms_json", {"data_dir": "sample"}).items

    def reply(prompt):
        plan = next(item.plan for item in items if item.text in prompt)
        if "Write a Python function" in prompt:
            return f"```python\n{as_program(plan)}\n```"
        if "one tool call per answer" not in prompt:
            return json.dumps({"nodes": plan}, ensure_ascii=False) + "\n## Example\n{}"
        done = len(re.findall(r"Call \d ran", prompt))
        return json.dumps(plan[done], ensure_ascii=False) if done < len(plan) else "TERMINATE"

    return ScriptedLM(reply)


def test_a_perfect_planner_scores_1_in_every_format(evaluate):
    model = perfect_planner()
    results = evaluate(model, "mnms", metadata={"mnms": FEEDBACK})["results"]
    assert results["mnms"]["score,none"] == 1
    for task in ("mnms_json", "mnms_code", "mnms_step"):
        names = ("score", "argname_f1", "flow_edge_f1", "flow_argvalue_f1", "pass_rate_simulated")
        assert [results[task][f"{name},none"] for name in names] == [1] * len(names)
        assert results[task]["unparsed,none"] == 0
    assert len(model.waves) == 4


def test_own_requests_run_without_gold_scores(evaluate, tmp_path):
    rows = [{"id": "a", "user_request": "Describe pond.jpg."}, {"id": "b", "user_request": "Describe it."}]
    model = ScriptedLM(lambda prompt: json.dumps({"nodes": nodes(("image captioning", {"image": "pond.jpg"}))}))
    results = evaluate(model, "mnms_json", metadata={"data_dir": str(write_lines(tmp_path / "mine.jsonl", rows))})
    row = results["results"]["mnms_json"]
    assert row["score,none"] == row["pass_rate_simulated,none"] == 0.5
    assert "argname_f1,none" not in row


def test_a_model_that_cannot_constrain_is_refused(evaluate):
    with pytest.raises(InputError, match="constrains its replies"):
        evaluate(perfect_planner(), "mnms_json_structured", metadata={"data_dir": "sample"})


def test_feedback_names_the_fault_and_the_history_grows():
    task = load_task("mnms_json", FEEDBACK | {"max_reply": 5})
    plans = [nodes(("get year fact", {name: value})) for name, value in [("yr", "1"), ("year", "soon")]]
    replies = ["oops", *(json.dumps({"nodes": plan}) for plan in plans), Reply(too_long=True)]
    answer, prompts = play(task.converse(task.items[0], RunContext()), replies)
    parsing, verification, execution = (turn["content"] for turn in prompts[-1].content[3::2])
    assert "not valid JSON" in parsing
    assert "no argument yr for get year fact" in verification
    assert "'soon' is not a whole number" in execution
    assert (len(prompts), answer["prediction"]) == (4, plans[1])


def played(name, replies, **options):
    """Returns the verdict and the prompts of the sample's request for one fact about a year."""
    task = load_task(name, {"data_dir": "sample", **options})
    item = next(item for item in task.items if item.id == "2")
    answer, prompts = play(task.converse(item, RunContext()), replies)
    return task.score([item], [answer], {}).verdicts[0], prompts


STEP = json.dumps(nodes(("get year fact", {"year": "1869"}))[0])


@pytest.mark.parametrize("name", ["mnms_json", "mnms_code", "mnms_step"])
@pytest.mark.parametrize(
    ("reply", "error"),
    [(Reply(refusal="filtered"), "refused"), (Reply(too_long=True), "no answer"), (Reply(cut_off=True), "no answer")],
)
def test_a_missing_reply_is_wrong_and_says_why(name, reply, error):
    verdict, _ = played(name, [reply])
    assert (verdict.score, verdict.metrics["pass_rate_simulated"], verdict.parsed, verdict.error) == (
        0,
        0,
        False,
        error,
    )


def test_a_refusal_ends_a_dialogue_and_voids_its_plan():
    verdict, prompts = played("mnms_step", [STEP, Reply(refusal="filtered")])
    assert (verdict.score, verdict.error, verdict.reason, len(prompts)) == (0, "refused", "filtered", 2)


def test_an_empty_reply_leaves_no_empty_turn_and_the_verdict_shows_the_dialogue():
    verdict, prompts = played("mnms_step", [" ", STEP, "TERMINATE"])
    assert [turn["content"] for turn in prompts[-1].content[2::2]] == ["(no reply)", STEP]
    (turn,) = verdict.explanation.turns
    assert (verdict.score, turn.user, turn.gold_calls) == (1, verdict.question, ["get_year_fact(year='1869')"])
    feedback = [[message["content"]] for message in prompts[-1].content[3::2]]
    assert [(step.text, step.results) for step in turn.steps] == list(
        zip([" ", STEP, "TERMINATE"], [*feedback, []], strict=True)
    )


def test_alternatives_are_opt_in():
    scores = []
    for alternatives in (False, True):
        task = load_task("mnms_json", {"data_dir": "sample", "alternatives": alternatives})
        item = next(item for item in task.items if item.id == "9")
        answer, _ = play(task.converse(item, RunContext()), [json.dumps({"nodes": item.alternatives[0]})])
        scores += [(verdict.score, verdict.error) for verdict in task.score([item], [answer], {}).verdicts]
    assert scores == [(0.5, "wrong tool"), (1, None)]


def test_a_call_that_the_official_rules_overlook_is_named():
    task = load_task("mnms_code", {"data_dir": "sample"})
    item = next(item for item in task.items if item.id == "2")
    answer, _ = play(
        task.converse(item, RunContext()), ["```python\ndef solve():\n    return get_year_fact(year=1869)\n```"]
    )
    scores = task.score([item], [answer], {})
    assert [(verdict.score, verdict.error) for verdict in scores.verdicts] == [(0, "unread step")]
    assert scores.metrics["flow_argvalue_f1"] == 1


def test_real_tools_without_media_are_refused_before_generation():
    with pytest.raises(InputError, match="media_dir"):
        loaded = load_task("mnms_json", {"data_dir": "sample", "tools": "real"})
        loaded.check(loaded.items)


def test_all_formats_run_on_a_real_small_model_with_feedback(evaluate):
    results = evaluate(
        "gaudi_hf",
        ["mnms", "mnms_json_structured"],
        model_args="pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32",
        metadata={"mnms": FEEDBACK | {"max_reply": 2}},
        gen_kwargs="max_gen_toks=6",
        limit=1,
    )
    for record in results["lm_eval_ext"]["tasks"].values():
        (answer,) = record["answers"].values()
        # Six tokens hold no plan, so the whole budget is spent.
        assert answer["feedback_types"] == ["parsing"] * 2
    assert answer_text(results, "mnms_json_structured").lstrip().startswith('{"nodes"')


def answer_text(results, task):
    (answer,) = results["lm_eval_ext"]["tasks"][task]["answers"].values()
    return answer["messages"][0]["content"]
