import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.metrics.stated_option import stated_option

FABRICS = dict(zip("0123", ["silk", "cotton blend", "cotton", "It cannot be inferred."], strict=True))
AMOUNTS = dict(zip("0123", ["3 pounds", "1.5", "2", "1-5 ounces"], strict=True))
LETTERS = dict(zip("ABCD", FABRICS.values(), strict=True))
YES_OR_NO = {"0": "Yes", "1": "No"}
RATINGS = dict.fromkeys("0123456789", "")
QUESTION = "The product 'Soft Cotton Look Scarf' is for sale. Which fabric is it made of?"


@pytest.mark.parametrize(
    ("options", "reply", "label"),
    [
        (FABRICS, "\n2", "2"),
        (FABRICS, "(2)", "2"),
        (FABRICS, "2. cotton\n\nIt is not silk.", "2"),
        (FABRICS, "2 cotton", "2"),
        (FABRICS, "The answer is 2.", "2"),
        (FABRICS, "The correct answer is:\n\n**2. cotton**\n\nOption 0 is for ties.", "2"),
        (FABRICS, "**Answer:** option (2), because 1 is a mixture", "2"),
        (FABRICS, '```json\n{"answer": "2"}\n```', "2"),
        (FABRICS, "It weighs 3 ounces, so\n$\\boxed{\\text{2}}$", "2"),
        (FABRICS, "The answer is 1. Wait, that is a mixture. Final answer: 2", "2"),
        (FABRICS, "0. silk: no\n1. cotton blend: no\n2. cotton: yes\n\nSo the best choice is 2.", "2"),
        (FABRICS, "1. Read the title.\n2. Compare it with silk.\n\nTherefore, it is made of cotton.", "2"),
        (FABRICS, "2\n\n3. is wrong, as the title tells.", "2"),
        (FABRICS, "2. cotton\n\nThe others:\n0. silk is shiny\n1. cotton blend is mixed", "2"),
        (FABRICS, "Silk would shine, and this does not. That leaves **2. cotton**.", "2"),
        (FABRICS, "The fabric that fits best is\n2. cotton\nas silk would shine.", "2"),
        (FABRICS, "Option 2 is right. Option 0 is not.", "2"),
        (FABRICS, "Option 0 is wrong. It must be option 2.", "2"),
        (FABRICS, "I would choose 2.", "2"),
        (FABRICS, "The scarf is made of a cotton blend.", "1"),
        (FABRICS, "The product 'Soft Cotton Look Scarf' is made of silk.", "0"),
        (FABRICS, "It cannot be inferred.", "3"),
        (FABRICS, "The answer is 2. Some might think the answer is 1, but that is a mixture.", "2"),
        (FABRICS, "The answer is 2. If it held polyester, the answer would be 1.", "2"),
        (FABRICS, "1. Take the title.\n2. Compare.\nIf it is right, the answer is 2.", "2"),
        (FABRICS, "2. cotton\n\nOther possible answer: 1", "2"),
        (FABRICS, "2\n\nQuestion: What is a tie made of?\n0. silk\n1. wool\nAnswer: 0", "2"),
        (FABRICS, "Let me see.\nQuestion: Which fabric is it?\nAnswer: 2", "2"),
        (FABRICS, "The answer is 1. Actually, no, it's 2.", "2"),
        (FABRICS, "Here is my answer:\n\n1. Take the title.\n2. Compare.\n\nTherefore, it is cotton.", "2"),
        (FABRICS, "Option 0, silk, is incorrect. Option 2 is correct.", "2"),
        (FABRICS, "The scarf is made of cotton. So it differs from silk.", "2"),
        (FABRICS, "The answer should be 2.", "2"),
        (FABRICS, "<answer>2</answer>", "2"),
        (FABRICS, "I\u2019d go with 2", "2"),
        (FABRICS, "It isn\u2019t cotton.", None),
        (FABRICS, "I don't think the answer is 1.", None),
        (FABRICS, "We can eliminate option 0.", None),
        (FABRICS, "**Option 0** is incorrect.", None),
        (FABRICS, "Option 0: silk. This is wrong.", None),
        (FABRICS, "It is not **silk**.", None),
        (FABRICS, "Is it silk? Let me see.", None),
        (FABRICS, "To tell whether it is silk, we need the title.", None),
        (FABRICS, "Silk is a luxury. This scarf, however, is cotton.", None),
        (FABRICS, "1. **Analyze the title:** it says", None),
        (FABRICS, "Answer: 1. cotton blend or 2. cotton", None),
        (FABRICS, "Answer:\n0. silk\n1. cotton blend\n2. cotton", None),
        (FABRICS, "", None),
        (FABRICS, "The answer is 7.", None),
        (FABRICS, "The answer is 1 or 2.", None),
        (FABRICS, "0, 1, 2, 3", None),
        (FABRICS, "23", None),
        (FABRICS, "It is not cotton.", None),
        (FABRICS, "Either silk or cotton.", None),
        (FABRICS, "2 scarves are in the pack.", None),
        (FABRICS, "0. silk\n1. cotton blend\n2. cotton", None),
        (FABRICS, "1. Read the title.\n2. Then", None),
        (FABRICS, "Let us go through them.\n\n**Option 0:** silk shines, which", None),
        (AMOUNTS, "The answer is 3 pounds.", "0"),
        (AMOUNTS, "1.5", "1"),
        (AMOUNTS, "1. 1.5", "1"),
        (AMOUNTS, "3", "3"),
        (AMOUNTS, "It weighs 1-5 ounces.", "3"),
        (AMOUNTS, "The answer is 3 kilograms.", None),
        (AMOUNTS, "The answer is 1.55.", None),
        (AMOUNTS, "3 + 3 = 6", None),
        (YES_OR_NO, "No, it does not fit.", "1"),
        (YES_OR_NO, "I have no idea.", None),
        (LETTERS, "c", "C"),
        (LETTERS, "A-line scarves are cotton.", "C"),
        (LETTERS, "The answer is A, B or C.", None),
        (LETTERS, "C) cotton", "C"),
        (LETTERS, "A good match is (C).", "C"),
        (LETTERS, "A scarf like this is made of cotton.", "C"),
        (LETTERS, "Answer: C", "C"),
        (LETTERS, "Based on the title, I am unsure.", None),
        (RATINGS, "4/5", "4"),
        (RATINGS, "On a scale of 1 to 5, I would give it a 4.", "4"),
        (RATINGS, "The buyer is pleased. I would rate it 4 out of 5.", "4"),
        (RATINGS, "The buyer returned 2 pairs.\n\n**Rating: 1**", "1"),
        (RATINGS, "The buyer used it for 2 weeks. I'd give it 5 stars.", "5"),
        (RATINGS, "Rating: 4\n\nA rating: 5 would need more praise.", "4"),
        (RATINGS, "Rating: 4/10", None),
        (RATINGS, "Rating: 4 out of 10", None),
        (RATINGS, "Rating: 4 - 5", None),
        (RATINGS, "3.5", None),
        (RATINGS, "A 3 or a 4.", None),
    ],
)
def test_the_option_that_a_reply_states(options, reply, label):
    assert stated_option(reply, options, QUESTION) == label


PIECES = [
    "The answer is ",
    "option ",
    "**",
    "\\boxed{",
    "(",
    ")",
    "1",
    "2",
    "C",
    ". ",
    "\n",
    "cotton",
    "'",
    "So ",
    "not ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join), st.sampled_from("0123"))
def test_any_reply_states_a_label_or_none_and_a_closing_answer_decides(reply, label):
    assert stated_option(reply, FABRICS) in (*FABRICS, None)
    assert stated_option(f"{reply}.\n\nThe answer is {label}.", FABRICS) == label
