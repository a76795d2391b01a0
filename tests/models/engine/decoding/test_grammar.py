"""Replies under `json_schema` and `grammar`, in the engine and on `hf`'s path."""

import json
import re

import pytest
import torch

from lm_eval_ext.errors import InputError
from support.engine_models import engine_lm, generate, random_model, reference_lm

ROUTES = {"exact": {}, "static": {"layout": "static"}, "hf": {"engine": False, "batch_size": 4}}
PROMPTS = ["one", "two", "three", "one more"]


def schema(name, values):
    properties = {name: {"enum": values}, "count": {"type": "integer", "minimum": 0, "maximum": 99}}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.fixture(scope="module")
def model():
    return random_model()


def test_each_request_keeps_its_own_constraint_and_all_routes_agree(model):
    settings = [
        {"json_schema": schema("colour", ["red", "green"])},
        {"json_schema": schema("size", ["small", "large"])},
        {"grammar": 'start: "call(" /[a-z]{1,5}/ ")"'},
        {},
    ]
    requests = [(prompt, own) for own in settings for prompt in PROMPTS[:2]]
    exact, *others = (generate(engine_lm(model, **route), requests, max_gen_toks=40) for route in ROUTES.values())
    assert all(json.loads(reply)["colour"] in ("red", "green") for reply in exact[:2])
    assert all(json.loads(reply)["size"] in ("small", "large") for reply in exact[2:4])
    assert all(re.fullmatch(r"call\([a-z]{1,5}\)", reply) for reply in exact[4:6])
    assert exact[6:] == generate(reference_lm(model), PROMPTS[:2], max_gen_toks=40)
    assert others == [exact, exact]


@pytest.mark.parametrize("route", ROUTES)
def test_sampled_replies_fit_their_schema(model, route):
    torch.manual_seed(0)
    settings = {"json_schema": json.dumps(schema("é", ["ü", 1.5, None])), "temperature": 2.0, "top_k": 2}
    replies = generate(engine_lm(model, **ROUTES[route]), PROMPTS * 4, max_gen_toks=50, **settings)
    assert all(it["é"] in ("ü", 1.5, None) and 0 <= it["count"] <= 99 for it in map(json.loads, replies))
    assert len(set(replies)) > 1


def test_forced_tokens_cost_no_step(model):
    lm = engine_lm(model)
    grammar = 'start: "a long opening " /[0-9]/ " and a long middle " /[0-9]/ " and an end"'
    (reply,) = generate(lm, ["one"], grammar=grammar, max_gen_toks=60)
    assert re.fullmatch(r"a long opening \d and a long middle \d and an end", reply)
    assert lm.stats.steps == 2
    assert generate(lm, ["one"], grammar='start: "no choice"') == ["no choice"]
    assert lm.stats.steps == 2


@pytest.mark.parametrize("route", ROUTES)
def test_limits_and_stop_strings_cut_forced_tokens_too(model, route):
    requests = [("one", {"max_gen_toks": 4}), ("one", {"until": ["ef"]})]
    assert generate(engine_lm(model, **ROUTES[route]), requests, grammar='start: "abcdefgh"') == ["abcd", "abcd"]


@pytest.mark.parametrize("route", ["exact", "hf"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grammar": "start: missing"}, "does not compile"),
        ({"grammar": ""}, "Lark"),
        ({"grammar": 3}, "Lark"),
        ({"json_schema": {"type": "colour"}}, "does not compile"),
        ({"json_schema": "{"}, "JSON object"),
        ({"json_schema": {}, "grammar": 'start: "a"'}, "both"),
        ({"grammar": 'start: "a"', "num_beams": 2}, "beam search"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(model, route, settings, message):
    with pytest.raises(InputError, match=message):
        generate(engine_lm(model, **ROUTES[route]), ["one"], **settings)
