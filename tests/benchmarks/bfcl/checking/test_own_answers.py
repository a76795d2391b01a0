import pytest

from lm_eval_ext import catalog
from lm_eval_ext.errors import InputError
from support.bfcl import bfcl_task, item_of, score_live, write_lines

TEXT, TEXTS = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
GEO = {"type": "dict", "properties": {"lat": {"type": "integer"}}}
ADDRESS = {"type": "dict", "properties": {"city": TEXT, "tags": TEXTS, "geo": GEO}}
ADDRESSES = {"type": "array", "items": ADDRESS}


def load(folder, category, question, ground_truth):
    """Loads one question, whose answer stands on line 2."""
    name = f"BFCL_v4_{category.removesuffix('_base')}.json"
    write_lines(folder / name, [{"id": "q", "question": "Do it.", **question}])
    write_lines(folder / "possible_answer" / name, [{"id": "other"}, {"id": "q", "ground_truth": ground_truth}])
    return catalog.load_task(f"bfcl_{category}", {"data_dir": folder})


def own_task(folder, schema, answer, required=()):
    function = {"name": "f", "parameters": {"type": "dict", "properties": {"x": schema}, "required": required}}
    return load(folder, "simple_python", {"function": [function]}, [{"f": answer}])


def both_scores(task, result):
    (verdict,) = score_live(task, task.items, [{"result": result}]).verdicts
    return verdict.score, verdict.metrics["score_upstream"]


@pytest.mark.parametrize(
    ("schema", "accepted", "right", "other"),
    [
        (TEXT, ["10.50"], "10.50", "-1050"),
        (TEXT, ["ab", "aB"], "aB", "AB"),
        (TEXTS, [["a b"]], ["a b"], ["ab"]),
        (ADDRESS, [{"city": ["St. Ives"]}], {"city": "St. Ives"}, {"city": "stives"}),
        (ADDRESSES, [[{"city": ["a_b"]}]], [{"city": "a_b"}], [{"city": "a/b"}]),
    ],
)
def test_different_strings_are_equal_only_for_upstream(tmp_path, schema, accepted, right, other):
    task = own_task(tmp_path, schema, {"x": accepted})
    assert [both_scores(task, f"[f(x={value!r})]") for value in (right, other)] == [(1, 1), (0, 1)]
    assert score_live(task, task.items, [{"result": ""}]).settings == {"exact_strings": True}


@pytest.mark.parametrize(
    ("schema", "accepted", "right", "wrong"),
    [
        (ADDRESS, [{"city": "Berlin"}], {"city": "Berlin"}, {"city": "B"}),
        (
            ADDRESS,
            [{"city": "Rome", "tags": ["a", "b"]}],
            {"city": "Rome", "tags": ["a", "b"]},
            {"city": "Rome", "tags": "a"},
        ),
        (
            ADDRESS,
            [{"city": "Rome", "geo": {"lat": 4}}],
            {"city": "Rome", "geo": {"lat": 4}},
            {"city": "Rome", "geo": {"lat": 5}},
        ),
        ({"type": "dict"}, [{"a": "bc", "d": [1, 2]}], {"a": "bc", "d": [1, 2]}, {"a": "bc", "d": 1}),
        (TEXTS, ["Emma", "Kim"], ["Emma", "Kim"], "Emma"),
        (TEXTS, ["", "Emma"], ["Emma"], ["", "Emma"]),
        (TEXTS, [], [], ["a"]),
        (ADDRESSES, [{"city": "Rome"}, {"city": "Oslo"}], [{"city": "Rome"}, {"city": "Oslo"}], [{"city": "Rome"}]),
        ({"type": "array", "items": TEXTS}, [["a"], ["b"]], [["a"], ["b"]], ["a"]),
    ],
)
def test_an_answer_without_its_inner_lists_is_read_as_meant(tmp_path, schema, accepted, right, wrong):
    task = own_task(tmp_path, schema, {"x": accepted})
    assert both_scores(task, f"[f(x={right!r})]") == (1, 0)
    assert both_scores(task, f"[f(x={wrong!r})]")[0] == 0


@pytest.mark.parametrize(
    ("schema", "answer", "problem"),
    [
        (TEXT, {}, "f requires 'x', and the answer lacks it"),
        (TEXT, {"x": ["a"], "y": [1]}, "f has no parameter 'y'"),
        (TEXT, {"x": []}, "'x' has no accepted value"),
        (ADDRESS, {"x": [{"city": []}]}, "'city' has no accepted value"),
        (ADDRESS, {"x": [{"geo": [{"lat": [4]}]}]}, "'lat' lies too deep"),
        (TEXT, {"x": ["a", 1]}, "the answer fails against itself"),
    ],
)
def test_an_answer_that_no_reply_could_match_is_refused_with_its_line(tmp_path, schema, answer, problem):
    with pytest.raises(InputError, match=f"possible_answer.*, line 2: {problem}"):
        own_task(tmp_path, schema, answer, ["x"])


@pytest.mark.parametrize(
    ("answer", "words", "scores"),
    [
        ("10.50", "It costs 10.50.", (1, 1)),
        ("10.50", "It costs 1050.", (0, 1)),
        ("10.50", "It is -10.50.", (0, 1)),
        ("5", "It is 2.5", (0, 0)),
        ("C++", "Use c++ there.", (1, 0)),
    ],
)
def test_an_answer_in_words_keeps_its_punctuation(tmp_path, answer, words, scores):
    assert both_scores(load(tmp_path, "web_search_base", {}, [answer]), [[words]]) == scores


@pytest.mark.parametrize(("data", "reply"), [(None, "unit='U-NITS'"), ("sample", "harbour='whit by'")])
def test_official_data_and_the_sample_keep_bfcls_rule(data, reply):
    task = bfcl_task("simple_python", data)
    call = "tides.next_high(" if data else "calculate_triangle_area(base=10, height=5, "
    scores = score_live(task, [item_of(task, "simple_python_0")], [{"result": f"[{call}{reply})]"}])
    assert (scores.verdicts[0].score, scores.verdicts[0].metrics, scores.settings) == (1, {}, {})


def test_both_spellings_of_an_accented_letter_are_one_string(tmp_path):
    task = own_task(tmp_path, TEXT, {"x": ["Ko\N{COMBINING DIAERESIS}ln"]})
    assert both_scores(task, "[f(x='K\N{LATIN SMALL LETTER O WITH DIAERESIS}ln')]") == (1, 0)


def test_a_dialogues_answer_may_call_only_what_its_simulators_offer(tmp_path):
    with pytest.raises(InputError, match="line 2: the answer calls 'ad'"):
        load(tmp_path, "multi_turn_miss_param", {"involved_classes": ["MathAPI"]}, [["ad(a=1, b=2)"]])
