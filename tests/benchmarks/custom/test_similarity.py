import pytest

from lm_eval_ext.benchmarks.custom.similarity import EMBEDDERS, embedding_similarity, exact_match, word_overlap
from lm_eval_ext.sources.hub import model_folder


@pytest.mark.parametrize(
    ("answer", "reference", "same"),
    [("jupiter", "Jupiter.", 1), ("a \n b", "a b", 1), ("cafe\u0301", "Café", 1), ("-5", "5", 0), ("1.5", "15", 0)],
)
def test_exact_match_forgives_only_case_spacing_and_a_full_stop(answer, reference, same):
    assert exact_match(answer, reference) == same


@pytest.mark.parametrize(
    ("answer", "reference", "f1"),
    [
        ("The cat sat down.", "the dog sat", 4 / 7),
        ("Кошка спит", "кошка ест", 1 / 2),
        ("猫が寝る", "犬が寝る", 3 / 4),
        ("बिल्ली सोती", "बिल्ली खाती", 1 / 2),
        ("", "word", 0),
        ("+", "+", 1),
        ("-", "+", 0),
    ],
)
def test_rouge_l_counts_words_in_any_script(answer, reference, f1):
    assert word_overlap(answer, reference) == pytest.approx(f1)


def test_the_default_embedder_sees_meaning_across_languages():
    answers = ["The coffee is ready.", "Der Kaffee ist fertig.", "Trains run hourly.", ""]
    same, translated, other, empty = embedding_similarity(
        answers, answers[:1] * 4, model_folder(EMBEDDERS["multilingual"])
    )
    assert same == pytest.approx(1, abs=1e-5)
    assert translated > 0.9
    assert other < 0.3
    assert empty == 0
