import json
import random

import pytest
from llguidance import LLMatcher, LLTokenizer

from lm_eval_ext.benchmarks.mnms.data import read_split
from lm_eval_ext.benchmarks.mnms.grammar import plan_grammar
from lm_eval_ext.benchmarks.mnms.verifier import faults
from lm_eval_ext.metrics.plans.parsing import json_plan
from support.mnms import nodes

BYTES = LLTokenizer("byte")


@pytest.fixture(scope="module")
def matcher():
    return LLMatcher(BYTES, plan_grammar(), log_level=0)


def accepts(matcher, plan):
    fresh = matcher.deep_copy()
    return fresh.consume_tokens(list(json.dumps({"nodes": plan}, ensure_ascii=False).encode())) and fresh.is_accepting()


def test_every_gold_plan_that_the_parser_can_read_is_allowed(matcher, golden):
    plans = [
        item.plan for name in ("gold_small", "gold_skeletons") for item in read_split(golden / f"{name}.jsonl").requests
    ]
    assert [
        plan for plan in plans if not accepts(matcher, plan) and "\\" not in json.dumps(plan, ensure_ascii=False)
    ] == []


@pytest.mark.parametrize(
    ("call", "allowed"),
    [
        (("image crop", {"image": "a.jpg", "object": {"label": "café", "bbox": [1, 2.5, 3, 4]}}), True),
        (("get year fact", {"year": 1869}), True),
        (("translate", {"text": "a"}), False),
        (("get year fact", {"yr": "1"}), False),
        (("search movie", {"movie_title": "Up"}), False),
        (("text generation", {"text": 'say "hi"'}), False),
        (("text generation", {"text": "# RESULT #: x"}), False),
    ],
)
def test_only_known_tools_with_their_arguments_are_allowed(matcher, call, allowed):
    assert accepts(matcher, nodes(call)) == allowed


def test_every_finished_reply_parses_and_has_right_arguments(matcher):
    generator = random.Random(0)
    for _ in range(100):
        fresh, reply = matcher.deep_copy(), bytearray()
        while not fresh.is_accepting():
            allowed = [byte for byte, bias in enumerate(fresh.compute_logit_bias()[:255]) if bias]
            reply.append(generator.choices(allowed, [20 if byte in b'"]},' else 1 for byte in allowed])[0])
            assert fresh.consume_token(reply[-1])
        plan = json_plan(reply.decode())
        assert [node["id"] for node in plan] == list(range(len(plan)))
        assert [faults("step", node) for node in plan] == [[]] * len(plan)
