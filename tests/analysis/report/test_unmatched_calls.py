import pytest

from lm_eval_ext.analysis.report.unmatched_calls import unmatched_calls
from lm_eval_ext.api import Step, Turn

FUNCTIONS = [{"name": "files.mv", "parameters": {"properties": {"source": {}, "target": {}}}}, {"name": "ls"}]


def unmatched(gold, made):
    return unmatched_calls(Turn("", gold, [Step(calls=made)]), FUNCTIONS)


@pytest.mark.parametrize(
    ("gold", "made"),
    [
        ("files.mv('a', 'b')", "files_mv(target='b', source='a')"),
        ('files.mv("a",target=2.0)', "files.mv(source='a', target=2)"),
        ("ls(path='.' or './', all=False or omitted)", "ls(path='./')"),
        (r"ls(path='\d')", r"ls(path='\\d')"),
        ("ls(from=1)", "ls(from=1)"),
    ],
)
def test_calls_that_do_the_same_are_paired_off(gold, made):
    assert unmatched([gold, "ls(x=1)"], ["ls(x=2)", made]) == (["ls(x=1)"], ["ls(x=2)"])


@pytest.mark.parametrize(
    ("gold", "made"),
    [
        ("files.mv('a', 'b')", "files.mv(source='b', target='a')"),
        ("ls('a')", "ls()"),
        ("ls(all=True)", "ls()"),
        ("ls()", "ls(all=True)"),
        ("ls(all=1)", "ls(all='1')"),
        ("ls(x=1)", f"ls(x={'[' * 100_000})"),
        ("ls(x=1)", f"ls(x={'-' * 60_000}1)"),
        ("ls(x=1)", "ls(x='\ud800\0')"),
    ],
    ids=range(8),
)
def test_calls_that_differ_are_left(gold, made):
    assert unmatched([gold], [made]) == ([gold], [made])


def test_a_call_made_once_too_often_is_left():
    assert unmatched(["ls()"], ["ls()", "ls()"]) == ([], ["ls()"])
