import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.benchmarks.reform.scoring.scene_text import is_correct_text


@given(st.text(), st.booleans())
def test_every_gold_is_right_against_itself(gold, key_information):
    assert is_correct_text(gold, [gold], key_information)[0]


@pytest.mark.parametrize(
    ("reply", "gold", "key_information", "ours", "theirs"),
    [
        ("exit", "出口", False, False, True),
        ("这是出口。", "出口", False, True, False),
        ("a word", "$", False, False, True),
        ("12 %", "12 %", False, True, False),
        ("12", "12 %", False, True, False),
        ("120", "12 %", False, False, False),
        ("it is $12.", "$12", True, True, False),
        ("$120", "$12", True, False, False),
        ("Total: 4", "total:", True, True, False),
        ("breathe", "the", True, False, True),
    ],
)
def test_a_gold_that_fails_itself_is_matched_as_written(reply, gold, key_information, ours, theirs):
    assert is_correct_text(reply, [gold], key_information) == (ours, theirs)
