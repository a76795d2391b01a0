import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.benchmarks.bfcl.decoding import markup
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import NATIVE_DECODERS, PROMPT_DECODERS, Dialect
from lm_eval_ext.benchmarks.bfcl.decoding.json_calls import parse_mistral
from lm_eval_ext.tool_calls.calls import Call, DecodeError, UnsafeCall
from support.bfcl import verdict_of

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
CALLS = st.lists(
    st.builds(Call, st.sampled_from(["f", "a.b_c"]), st.dictionaries(st.sampled_from("xyz"), VALUES), st.just(())),
    max_size=3,
)
PIECES = "[ ] ( ) { } , ; : = ' \" \\ * ** - . f x 1 9e9 new null \0 \ud800 <functions> </functions> <tool_call>\n"
NOISE = st.lists(st.sampled_from(PIECES.split(" ")), max_size=14).map("".join)


@given(CALLS)
def test_calls_survive_every_format(calls):
    objects = [{"name": call.name, "arguments": call.arguments} for call in calls]
    written = {
        "python": str(calls),
        "tool_calls": [{call.name: json.dumps(call.arguments)} for call in calls],
        "parsed": parse_mistral(f"[TOOL_CALLS] {json.dumps(objects)}"),
        "hermes": "".join(f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in objects),
        "xlam": json.dumps(objects),
        "llama31": repr([{"name": call.name, "parameters": call.arguments} for call in calls]).replace(";", r"\x3b"),
    }
    assert {name: Dialect(name).decode(text) for name, text in written.items()} == dict.fromkeys(written, calls)


@given(NOISE | VALUES)
def test_any_result_gives_calls_or_a_decode_error(result):
    readers = [*PROMPT_DECODERS.values(), markup.decode_json, markup.decode_verbose_xml, markup.decode_concise_xml]
    for dialect, reader in [*((Dialect(), r) for r in readers), *((Dialect(name), None) for name in NATIVE_DECODERS)]:
        with suppress(DecodeError):
            assert all(isinstance(call.arguments, dict) for call in dialect.decode(result, reader))


@pytest.mark.parametrize(
    ("text", "value"),
    [("2**10 - 1/4", 1023.75), ("'ab' * 2 + 'c'", "ababc"), ("[0] * 2 + [-1]", [0, 0, -1]), ("1 ** 10**50", 1)],
)
def test_arithmetic_on_literals_is_worked_out(text, value):
    assert Dialect().decode(f"[f(x={text})]") == [Call("f", {"x": value})]


HOSTILE = {
    "power": "[f(x=9**9**9)]",
    "shift": "[f(x=1<<10**12)]",
    "repeat": "[f(x=[[0]*9999]*9999)]",
    "format": "[f(x='%9999999999d' % 1)]",
    "code": "[f(x=len('abc')+1)]",
    "hex": f"[f(x=0x{'f' * 9000})]",
    "nesting": f"[f(x={'[' * 100}{']' * 100})]",
    "more nesting": f"[f(x={'[' * 9000}{']' * 9000})]",
    "chain": f"[f(x={'1+' * 30000}1)]",
    "megabyte": "[" * 2**20,
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_a_hostile_reply_is_one_wrong_item(kind):
    with pytest.raises(UnsafeCall):
        Dialect().decode(HOSTILE[kind])
    for name in ("simple_python", "simple_java", "simple_javascript", "irrelevance"):
        assert verdict_of(name, f"{name}_0", HOSTILE[kind]).score == 0


@pytest.mark.parametrize("name", ["python", "llama31", "v1_json"])
def test_code_in_a_reply_is_never_run(name, tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w').write('a') + 1"
    with pytest.raises(UnsafeCall):
        Dialect(name).decode(f"[f(x={code})]" if name == "python" else f"[{code}]")
    assert not list(tmp_path.iterdir())


def test_java_text_beyond_ascii_is_read_whole():
    assert Dialect().decode('[f(a="é", b=12)]', PROMPT_DECODERS["java"]) == [Call("f", {"a": "é", "b": "12"})]


def test_mistrals_newer_form_is_read():
    assert parse_mistral('[TOOL_CALLS]f[ARGS]{"x": 1}[TOOL_CALLS]g[ARGS]{}') == [{"f": {"x": 1}}, {"g": {}}]


def test_a_huge_number_in_xml_is_refused():
    text = f'<functions><function name="f"><param name="x" type="array">[0x{"f" * 9000}]</param></function></functions>'
    with pytest.raises(UnsafeCall, match="bits"):
        Dialect().decode(text, markup.decode_concise_xml)
