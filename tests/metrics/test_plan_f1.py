import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.errors import InputError
from lm_eval_ext.metrics.plan_f1 import plan_f1
from lm_eval_ext.metrics.plans.limits import MAX_PLAN_CHARS

GOLD = [
    {"id": 0, "name": "find flight", "args": {"to": "Oslo"}},
    {"id": 1, "name": "book seat", "args": {"flight": "<node-0>.text"}},
]
PROGRAM = "def solve():\n    found = find_flight('Oslo')\n    return book_seat(flight=str(found['text']))"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (str(GOLD), 1),
        (json.dumps({"nodes": GOLD[::-1]}), 1),
        (f"Here: {json.dumps({'nodes': GOLD[:1]})} Done.", 2 / 3),
        (json.dumps([*GOLD, GOLD[0], {"id": 3, "name": "pay", "args": {}}]), 4 / 5),
        (PROGRAM, 1),
        (f"Like this:\n```python\n{PROGRAM}\n```", 1),
        ('[{"name": "find flight"}]', 0),
        ("no idea", 0),
        (PROGRAM + " " * MAX_PLAN_CHARS, 0),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("reference", [GOLD, json.dumps(GOLD), PROGRAM], ids=["list", "json", "code"])
def test_the_sets_of_tools_are_compared_in_every_form_of_a_plan(reference, reply, expected):
    assert plan_f1([reference], [reply]) == pytest.approx(expected)


def test_a_reference_without_a_plan_is_refused():
    with pytest.raises(InputError, match="no plan in the reference"):
        plan_f1(["Paris"], ["Paris"])


@given(st.lists(st.sampled_from([*"[]{}():,\n\"'", "nodes", "book_seat(", "```python", "```", json.dumps(GOLD[0])])))
def test_any_reply_gets_a_score(pieces):
    assert 0 <= plan_f1([str(GOLD)], ["".join(pieces)]) <= 1
