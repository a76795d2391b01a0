import decimal
import json
import sys

import mpmath
import pytest

from lm_eval_ext.benchmarks.bfcl.checking.state import state_difference
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.tools.simulators import simulator
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox
from support.bfcl import bfcl_task

FILES = {"root": {"home": {"type": "directory", "contents": {"a": {"type": "directory", "contents": {}}}}}}


def fresh(name, state=None, long_context=False):
    return Toolbox(
        {name: simulator(bfcl_task("multi_turn_base").corpus.wheel, name, state or {}, long_context)}, "Failed: "
    )


def run(toolbox, text):
    return [toolbox.run(call) for call in Dialect().executable_calls(text)]


@pytest.mark.parametrize("name", ["len", "exit", "_load_scenario", "__init__", "os"])
def test_only_public_methods_can_be_called(name):
    assert run(fresh("TicketAPI"), f"[{name}()]") == [f"Failed: name '{name}' is not defined"]


@pytest.mark.parametrize(
    "call",
    [
        "power(base=9, exponent=387420489)",
        "logarithm(value=2, base=3, precision=1000000000)",
        "logarithm(value=2, base=3, precision='1000000000')",
        "square_root(number=2, precision=1000000000)",
        "round_number(number=5, decimal_places=-1000000000)",
    ],
)
def test_an_endless_calculation_is_an_error_result(call):
    assert run(fresh("MathAPI"), call) == ["Failed: the result would be too large"]


def test_precision_does_not_outlast_a_call():
    results = run(fresh("MathAPI"), "[square_root(number=2, precision=3), logarithm(value=8, base=2, precision=4)]")
    assert results == ["{'result': Decimal('1.41')}", "{'result': mpf('3.0')}"]
    assert (decimal.getcontext().prec, mpmath.mp.dps) == (28, 15)


def test_a_nested_call_goes_through_the_table_too():
    assert run(fresh("MathAPI"), "[min_value(numbers=add(a=1, b=2))]") == ['{"result": "result"}']
    assert run(fresh("MathAPI"), "[min_value(numbers=open(file='x'))]") == ["Failed: name 'open' is not defined"]


def test_text_that_looks_like_a_call_stays_text():
    assert json.loads(run(fresh("GorillaFileSystem", FILES), "[echo(content='ls (c)')]")[0]) == {
        "terminal_output": "ls (c)"
    }


def test_copies_cannot_grow_a_tree_without_end():
    toolbox = fresh("GorillaFileSystem", FILES)
    doubling = "cp(source='a', destination='b{0}'), mv(source='b{0}', destination='a')"
    results = run(toolbox, ", ".join(map(doubling.format, range(40))))
    assert results[-2] == "Failed: the result would be too large"
    assert state_difference(fresh("GorillaFileSystem", FILES).instances, toolbox.instances).expected == "absent"


def test_replacing_empty_text_cannot_grow_a_memory_without_end():
    toolbox = Toolbox({"memory": bfcl_task("memory_rec_sum", "sample").memory_class()})
    results = run(
        toolbox, "[memory_replace(old_text='', new_text='a' * 9000), memory_replace(old_text='', new_text='b' * 9000)]"
    )
    assert results == ['{"status": "Memory updated."}', "the result would be too large"]


def test_no_state_is_shared_between_instances():
    user = {"authenticated": True, "username": "kit"}
    run(fresh("TwitterAPI", user), "[post_tweet(content='a'), mention(tweet_id=0, mentioned_usernames=['@b'])]")
    assert json.loads(run(fresh("TwitterAPI", user), "[post_tweet(content='a')]")[0])["mentions"] == []
    one, other = (fresh("TravelAPI", long_context=True) for _ in range(2))
    next(iter(one.instances["TravelAPI"].credit_card_list.values()))["balance"] = -1
    assert state_difference(other.instances, one.instances).actual == "-1"
    assert not any(name.startswith("bfcl_eval") for name in sys.modules)
