"""Seeded property tests of the call readers, on formats that are learned from plain functions."""

import json
import random

import pytest

from lm_eval_ext.tool_calls.call_format import MAX_FALSE_STARTS
from lm_eval_ext.tool_calls.calls import MAX_REPLY_CHARACTERS, Call
from lm_eval_ext.tool_calls.learning import learn_format
from lm_eval_ext.tool_calls.literals import by_schema


def own_quotes(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{own_quotes(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(own_quotes, value)) + "]"
    return f"<q>{value}<q>" if isinstance(value, str) else json.dumps(value)


WRITERS = {
    "object": lambda c: f"<go>{json.dumps({'name': c.name, 'arguments': c.arguments})}</go>",
    "bare object": lambda c: json.dumps({"name": c.name, "parameters": c.arguments}),
    "header": lambda c: f"[CALL]{c.name}[ARGS]{json.dumps(c.arguments)}",
    "own quotes": lambda c: f"<go>{c.name}{own_quotes(c.arguments)}</go>",
    "python": lambda c: f"<go>[{c!r}]</go>",
    "tags": lambda c: f"<f={c.name}>\n" + "".join(f"<p={k}>\n{v}\n</p>\n" for k, v in c.arguments.items()) + "</f>",
}
PIECES = ["007", "true", "None", " ", "\n", '"', "'", "\\", "é", "😀", "{", "]", ")", ", ", ":", "x=", "1.5", "a"]
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


@pytest.fixture(scope="module", params=WRITERS)
def learned(request):
    def write(calls):
        return "\n".join(map(WRITERS[request.param], calls))

    return learn_format(write), write


def value(rng, depth=0):
    makers = [
        lambda: "".join(rng.choices(PIECES, k=rng.randrange(5))),
        lambda: rng.random() < 0.5,
        lambda: rng.randrange(-99, 10**12),
        lambda: rng.uniform(-1, 1) * 10.0 ** rng.randrange(-20, 20),
        lambda: [value(rng, depth + 1) for _ in range(rng.randrange(3))],
        lambda: {f"key {n}": value(rng, depth + 1) for n in range(rng.randrange(3))},
    ]
    return rng.choice(makers[: 6 if depth < 3 else 4])()


def random_calls(rng):
    calls = [Call(f"m.f{n}", {f"k{i}": value(rng) for i in range(rng.randrange(4))}) for n in range(rng.randint(1, 3))]
    return calls, {call.name: {k: {"type": TYPES[type(v)]} for k, v in call.arguments.items()} for call in calls}


def test_whatever_a_format_writes_is_read_back(learned):
    call_format, write = learned
    rng = random.Random(0)
    for _ in range(300):
        calls, schemas = random_calls(rng)
        assert repr(tuple(call_format.read(f"So.\n{write(calls)}", schemas))) == repr((calls, "So.", False))


def test_a_reply_that_is_cut_short_never_yields_a_changed_call(learned):
    call_format, write = learned
    rng = random.Random(1)
    for _ in range(300):
        calls, schemas = random_calls(rng)
        text = write(calls)
        found = call_format.read(text[: rng.randrange(len(text))], schemas).calls
        assert found == calls[: len(found)]


def test_a_damaged_reply_is_read_without_an_error_into_plain_json(learned):
    call_format, write = learned
    rng = random.Random(2)
    for _ in range(300):
        calls, schemas = random_calls(rng)
        text = list(write(calls))
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice([*PIECES, "", "\0", "\ud83d"])
        for call in call_format.read("".join(text), schemas).calls:
            assert json.loads(json.dumps(call.arguments)) == call.arguments


@pytest.mark.parametrize("beyond", ["x" * MAX_REPLY_CHARACTERS, json.loads("[" * 99 + "]" * 99)], ids=["long", "deep"])
def test_a_call_beyond_the_limits_is_malformed(learned, beyond):
    call_format, write = learned
    found = call_format.read(write([Call("f", {"x": beyond})]), {"f": {}})
    assert (found.calls, found.malformed) == ([], True)


def test_prose_with_very_many_objects_is_given_up_on():
    call_format = learn_format(lambda calls: "".join(map(WRITERS["bare object"], calls)))
    verdicts = [call_format.read('{"a": 1} ' * count, {}).malformed for count in (MAX_FALSE_STARTS, 5000)]
    assert verdicts == [False, True]


@pytest.mark.parametrize(
    ("text", "schema", "expected"),
    [
        ("7", {"type": "string"}, "7"),
        ("007", {"type": "integer"}, "007"),
        ("5.0", {"type": "number"}, 5.0),
        ("True", {"type": "boolean"}, True),
        ("None", {"type": "string"}, "None"),
        ("None", {"type": "string", "default": None}, None),
        ("7", {"type": ["string", "null"]}, "7"),
        ("7", {"anyOf": [{"type": "string"}, {"type": "number"}]}, 7),
        ("7 days", None, "7 days"),
        ("('a', 1)", {"type": "array"}, ["a", 1]),
    ],
)
def test_bare_text_is_read_by_its_schema(text, schema, expected):
    assert repr(by_schema(text, schema)) == repr(expected)
