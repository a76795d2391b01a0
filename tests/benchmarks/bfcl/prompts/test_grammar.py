import json
import random

import llguidance.hf
import numpy as np
import pytest
from llguidance import LLMatcher, LLTokenizer

from lm_eval_ext.benchmarks.bfcl.checking.calls import CallChecker
from lm_eval_ext.benchmarks.bfcl.checking.typed_text import java_value, javascript_value
from lm_eval_ext.benchmarks.bfcl.data.types import TYPES
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import PROMPT_DECODERS, Dialect
from lm_eval_ext.benchmarks.bfcl.prompts.grammar import reply_grammar, v1_grammar
from lm_eval_ext.errors import InputError
from support.bfcl import SINGLE_TURN, accepted_arguments, bfcl_task

BYTES = LLTokenizer("byte")


def accepts(grammar, text):
    matcher = LLMatcher(BYTES, grammar, log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def fits(value, schema, language, inner=False):
    """Written apart from the grammar, from what a schema says."""
    declared = schema.get("type", "any")
    if inner and declared == "any":
        return True
    kind = dict if schema.get("top") else TYPES[language].get(declared, str)
    choices = [choice for choice in schema.get("enum") or () if type(choice) is kind]
    if type(value) is not kind or (choices and value not in choices):
        return False
    if kind is list and "items" in schema:
        return all(fits(part, {"enum": schema.get("enum"), **schema["items"]}, language) for part in value)
    if kind is dict and schema.get("properties"):
        known = {**{name: {} for name in schema.get("required", ())}, **schema["properties"]}
        complete = set(schema.get("required", ())) <= value.keys() <= known.keys()
        return complete and all(
            fits(part, known[name], language, not schema.get("top")) for name, part in value.items()
        )
    return True


def with_floats(value, schema):
    if isinstance(value, list):
        return [with_floats(part, schema.get("items", {})) for part in value]
    if isinstance(value, dict):
        return {name: with_floats(part, schema.get("properties", {}).get(name, {})) for name, part in value.items()}
    return float(value) if schema.get("type") == "float" and type(value) is int else value


def python_text(value, schema=None):
    if isinstance(value, list):
        return f"[{', '.join(map(python_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{python_text(key)}: {python_text(part)}" for key, part in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def javascript_text(value, schema):
    if isinstance(value, str):
        return f"'{value}'" if '"' in value else f'"{value}"'
    return json.dumps(value) + "L" * (schema.get("type") == "long")


def java_text(value, schema):
    if isinstance(value, dict):
        puts = "".join(f'put("{key}", {json.dumps(part)}); ' for key, part in value.items())
        return "'new HashMap<>() {{ " + puts + "}}'"
    if schema["type"] == "Array":
        return '"new T[]{' + ", ".join(map(str, value)) + '}"'
    if schema["type"] == "ArrayList":
        return f"'new ArrayList<>(Arrays.asList({', '.join(java_text(part, schema['items']) for part in value)}))'"
    return javascript_text(value, schema)


def schema_of(item, name):
    return {**next(function for function in item.functions if function["name"] == name)["parameters"], "top": True}


# Official answers that contradict their own schema, most often by naming a variable.
UNFITTING = {
    "simple_java": 13,
    "simple_javascript": 8,
    "parallel_multiple": 2,
    "live_simple": 2,
    "live_multiple": 17,
    "live_parallel_multiple": 1,
}


@pytest.mark.parametrize("name", SINGLE_TURN)
def test_every_schema_compiles_and_takes_the_answers_that_fit_it(name):
    task, fitting = bfcl_task(name), 0
    language = task.dataset.language
    write = {"python": python_text, "java": java_text, "javascript": javascript_text}[language]
    for item in task.items:
        grammar, calls = reply_grammar(item.functions, language), []
        for function, answer in item.expected:
            schema = schema_of(item, function)
            given = with_floats(accepted_arguments(answer), schema)
            # An optional argument is left out where its value does not fit.
            parts = schema["properties"]
            given = {
                k: v for k, v in given.items() if "" not in answer[k] or (k in parts and fits(v, parts[k], language))
            }
            if fits(given, schema, language):
                calls.append(f"{function}({', '.join(f'{k}={write(v, parts[k])}' for k, v in given.items())})")
        whole = bool(calls) and len(calls) == len(item.expected)
        fitting += whole
        assert accepts(grammar, f"[{', '.join(calls) if whole else ''}]"), item.id
    assert fitting == sum(bool(item.expected) for item in task.items) - UNFITTING.get(name, 0)


def test_v1_grammars_take_the_answers_that_fit(shared):
    fitting = 0
    for item in bfcl_task("v1_simple", shared / "benchmarks/bfcl/data/v1").items:
        ((name, answer),) = item.expected
        given = with_floats(accepted_arguments(answer), schema_of(item, name))
        assert not accepts(v1_grammar(item.functions[0]), "[]")
        if fits(given, schema_of(item, name), "python"):
            fitting += 1
            text = json.dumps([{"name": name, "arguments": given}], ensure_ascii=False)
            assert accepts(v1_grammar(item.functions[0]), text), item.id
    assert fitting == 398


@pytest.fixture(scope="module")
def tokenizer(tiny_model):
    from transformers import AutoTokenizer

    return llguidance.hf.from_tokenizer(AutoTokenizer.from_pretrained(tiny_model))


def random_reply(grammar, tokenizer, closers, rng):
    """Allowed tokens at random, with a leaning to those that end something."""
    matcher, tokens = LLMatcher(tokenizer, grammar, log_level=0), []
    while not matcher.is_accepting():
        bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), np.uint8), bitorder="little")
        ending = [token for token in closers if bits[token]]
        tokens.append(
            int(rng.choice(ending if ending and len(tokens) > 2 and rng.random() < 0.3 else bits.nonzero()[0]))
        )
        assert matcher.consume_token(tokens[-1]), matcher.get_error()
    return tokenizer.decode_str(tokens)


@pytest.mark.parametrize("name", SINGLE_TURN)
def test_every_finished_reply_decodes_and_has_the_declared_types(name, tokenizer):
    task, rng, calls = bfcl_task(name), random.Random(0), 0
    language = task.dataset.language
    convert = {"java": java_value, "javascript": javascript_value}.get(language)
    closers = [tokenizer.tokenize_str(mark)[0] for mark in "\"'])},"]
    for item in task.items[: 100 if convert else 15]:
        text = random_reply(reply_grammar(item.functions, language), tokenizer, closers, rng)
        for call in Dialect().decode(text, PROMPT_DECODERS[language]) if text != "[]" else ():
            calls += 1
            schema = schema_of(item, call.name)
            if not convert:
                assert fits(call.arguments, schema, language), text
            for key, written in call.arguments.items() if convert else ():
                declared, element = schema["properties"][key]["type"], schema["properties"][key].get("items", {})
                assert type(convert(written, declared, element.get("type"))) is TYPES[language][declared], text
            assert set(schema["required"]) <= call.arguments.keys()
    assert calls > 5


def test_every_finished_v1_reply_is_one_typed_call(shared, tokenizer):
    closers, rng = [tokenizer.tokenize_str(mark)[0] for mark in '"]},'], random.Random(0)
    for item in bfcl_task("v1_simple", shared / "benchmarks/bfcl/data/v1").items[:30]:
        (call,) = Dialect("v1_json").decode(random_reply(v1_grammar(item.functions[0]), tokenizer, closers, rng))
        assert fits(call.arguments, schema_of(item, call.name), "python")


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("[]", True),
        ("[paint_needed(height=2.0, width=1.5)]", True),
        ('[paint_needed(coats=2, width=1.5, height=2e3), tides.next_high(harbour="' + "x" * 500 + '")]', True),
        ('[preheat_oven(settings={"fan": True, "celsius": 9})]', True),
        ("[paint_needed(width=1, height=2.0)]", False),
        ("[paint_needed(width=1.5)]", False),
        ("[paint_needed(width=1.5, height=2.0, width=1.5)]", False),
        ('[tides.next_high(harbour="a", clock="13h")]', False),
        ('[preheat_oven(settings={"fan": True})]', False),
        ("[other()]", False),
    ],
)
def test_types_enums_and_required_arguments_hold(text, allowed):
    functions = [item.functions[0] for item in bfcl_task("simple_python", "sample").items]
    assert accepts(reply_grammar(functions, "python"), text) is allowed


def test_several_java_calls_stay_readable():
    task = bfcl_task("simple_java", "sample")
    item = next(item for item in task.items if item.id == "simple_java_1")
    text = '[Ledger.archive(ids="new int[]{7, 9}"); Ledger.archive(ids="new int[]{}")]'
    assert accepts(reply_grammar(item.functions, "java"), text)
    assert CallChecker(task.dataset, item.functions).check(PROMPT_DECODERS["java"](text), item.expected) is None


def test_too_many_parameters_are_refused():
    function = {"name": "f", "parameters": {"properties": {f"p{n}": {"type": "integer"} for n in range(65)}}}
    with pytest.raises(InputError, match="64 parameters"):
        reply_grammar([function], "python")
    del function["parameters"]["properties"]["p0"]
    assert accepts(reply_grammar([function], "python"), "[f(p64=1, p1=2)]")
