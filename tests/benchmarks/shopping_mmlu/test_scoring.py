import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.benchmarks.shopping_mmlu.items import CHOICE, ShoppingItem
from lm_eval_ext.benchmarks.shopping_mmlu.scoring import RULES, ScoringMode, score_replies
from lm_eval_ext.runner.saved import score_saved


def item(metric, gold, choices=()):
    return ShoppingItem("0", "task", CHOICE, metric, "", gold, choices)


def scored(metric, gold, reply, task_wise=False):
    return RULES[metric](item(metric, gold), reply, ScoringMode(task_wise))


@pytest.mark.parametrize(("column", "task_wise"), [("expected", False), ("expected_task_wise", True)])
def test_every_golden_score(golden, column, task_wise):
    vectors = golden("scores.jsonl")
    scores = score_replies(
        [item(v["metric"], v["gold"]) for v in vectors], [v["response"] for v in vectors], ScoringMode(task_wise)
    )
    assert len(scores) == 529
    for vector, found in zip(vectors, scores, strict=True):
        expected = vector[column]
        assert 0 <= found.score <= 1, vector
        if isinstance(expected, dict):
            assert (found.score, found.upstream) == (0, 0), vector
        elif vector["metric"] == "micro f1":
            assert list(found.upstream_counts or found.counts) == expected, vector
        else:
            tolerance = 1e-5 if "transformer" in vector["metric"] else 1e-12
            assert found.upstream == pytest.approx(expected, abs=tolerance), vector
            if vector["metric"] != "ndcg" and vector["dev_row"] is not None:
                assert found.score == pytest.approx(max(expected, 0), abs=tolerance), vector


def test_golden_letter_choices(golden):
    vectors = golden("letter_choices.jsonl")
    items = [item("accuracy", vector["gold"], () if vector.get("rating") else tuple("wxyz")) for vector in vectors]
    scores = score_replies(items, [vector["response"] for vector in vectors], ScoringMode(task_wise=True, letters=True))
    assert [found.score for found in scores] == [vector["expected_task_wise"] for vector in vectors]


def test_golden_whole_runs(golden, real, tmp_path):
    for run in golden("skill_runs.jsonl"):
        answers = tmp_path / "answers.json"
        answers.write_text("".join(json.dumps({"model_output": reply}) + "\n" for reply in run["responses"]))
        rows = score_saved("shopping_mmlu_skill1", answers, {"data_dir": real})["results"]
        if "error" in run["whole_file"]:
            assert rows["shopping_mmlu_skill1::task4"]["score,none"] == 0
            assert rows["shopping_mmlu_skill1"]["unparsed,none"] == 1
            continue
        assert rows["shopping_mmlu_skill1"]["score_upstream,none"] == pytest.approx(
            run["whole_file"]["score"], abs=1e-6
        )
        for task, score in run["whole_file"]["tasks"].items():
            assert rows[f"shopping_mmlu_skill1::{task}"]["score_upstream,none"] == pytest.approx(score, abs=1e-5)


def test_repeats_and_wrapped_indices_are_not_paid():
    repeated = scored("ndcg", [1, 0, 0, 0, 0], "1,1,1,1,1")
    assert (repeated.score, repeated.upstream) == pytest.approx((1, 2.9485), abs=1e-4)
    wrapped = scored("ndcg", [0, 0, 0, 0, 1], "0")
    assert (wrapped.score, wrapped.upstream) == (0, 1)


@given(st.permutations(range(1, 6)), st.lists(st.sampled_from([0, 0.01, 0.1, 1]), min_size=5, max_size=5))
def test_a_proper_ranking_scores_as_upstream(order, gains):
    found = scored("ndcg", gains, ", ".join(map(str, order)))
    assert found.score == pytest.approx(found.upstream)


@pytest.mark.parametrize(
    ("metric", "gold", "reply"),
    [
        ("bleu", "red shirt", "red shirt"),
        ("rougel", "赤いシャツ", "赤いシャツ"),
        ("micro f1", ["1,000 ml"], "1,000 ml"),
        ("micro f1", ["red", "red "], "red"),
    ],
)
def test_a_gold_answer_never_fails_against_itself(metric, gold, reply):
    found = scored(metric, gold, reply)
    assert found.score == pytest.approx(1)
    assert found.upstream < 1
    assert scored(metric, gold, "blue").score == 0


@given(st.text() | st.text("0123456789, \n-_"), st.booleans())
def test_any_reply_scores_within_range(reply, task_wise):
    golds = {"accuracy": 1, "hit rate@3": [1, 2], "ndcg": [1, 0.1, 0], "micro f1": ["1"]}
    for metric in RULES:
        assert 0 <= scored(metric, golds.get(metric, "1, 2 and 3 more"), reply, task_wise).score <= 1
