from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from lm_eval_ext.metrics.overlap import rouge_l

TEXTS = st.lists(st.sampled_from(["red", "shirts", "Shirt", "a", "the,", "é", "running", "runs"])).map(" ".join)
SCORER = RougeScorer(["rougeL"], use_stemmer=True)


@given(TEXTS, TEXTS)
def test_rouge_l_equals_the_reference_library(reply, gold):
    assert rouge_l(reply, gold) == SCORER.score(gold, reply)["rougeL"].fmeasure


def test_rouge_l_reads_the_first_100_000_characters():
    start = "a" * 99_999 + " "
    assert rouge_l(start + "red " * 250_000, start + "blue " * 200_000) == 1
