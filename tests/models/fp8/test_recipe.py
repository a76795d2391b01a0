import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.fp8 import calibration
from lm_eval_ext.models.fp8.recipe import read_recipe
from support.models import tokenizer

pytestmark = pytest.mark.usefixtures("own_folders")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("cpu", True, "maxabs_measure.json", None), "only measures"),
        (("cpu", False, "maxabs_quant.json", None), "contradicts"),
        (("cpu", None, None, "texts.txt"), "only used for FP8"),
        (("cpu", None, "absent.json", None), "Cannot read absent.json"),
        (("cpu", True, None, "texts.docx"), "must be a .jsonl"),
        (("cuda", None, "maxabs_quant.json", None), "torchao, which measures nothing"),
        (("mps", True, None, None), "not on mps"),
    ],
)
def test_contradictory_options_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        read_recipe(*arguments)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}", "'mode' is missing"),
        ('{"mode": "AUTO"}', "MEASURE or QUANTIZE"),
        ('{"mode": "MEASURE",\n}', "line [12]: this is not valid JSON"),
        ('{"mode": "MEASURE", "dump_stats_path": "."}', "start of a file name"),
        ('{"mode": "MEASURE", "observer": "shape"}', "only supported 'observer'"),
        ("", "one JSON object"),
    ],
)
def test_a_bad_configuration_is_named(text, cause):
    Path("bad.json").write_text(text)
    with pytest.raises(InputError, match=f"bad.json.*{cause}"):
        read_recipe("cpu", None, "bad.json", None)


def test_a_configuration_saved_on_windows():
    Path("maxabs_quant.json").write_bytes('{\r\n"Mode": "Quantize ",\r\n"dump_stats_path": "a/b"}\r\n'.encode("utf-16"))
    recipe = read_recipe("cpu", None, "maxabs_quant.json", None)
    assert (recipe.quantize, recipe.may_measure, recipe.prefix) == (True, False, Path("a/b"))


def test_each_device_has_its_own_route():
    routes = [read_recipe(kind, True, None, None).route for kind in ("hpu", "cpu", "cuda")]
    assert routes == ["inc-gaudi", "inc-cpu-emulation", "torchao-cuda"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeff\r\nOne\r\ntwo.\r\n \r\n\r\nThree, four.\r\n"),
        ("a.JSONL", '{"Text": "One\\ntwo."}\n\n{"text": " "}\n{"text": "Three, four.", "id": 3}'),
        ("a.json", '[{"text": "One\\ntwo."}, {"text": "Three, four."}]'),
        ("a.csv", 'Prompts\r\nid;TEXT\r\n1;"One\r\ntwo."\r\n;\r\n2;Three, four.\r\n'),
    ],
)
def test_calibration_files_in_each_form(name, text):
    Path(name).write_bytes(text.encode())
    assert calibration.read_texts(Path(name)) == ("One\ntwo.", "Three, four.")


def test_an_empty_or_huge_calibration_file_is_refused():
    with Path("a.txt").open("w") as file:
        with pytest.raises(InputError, match="holds no text"):
            calibration.read_texts(Path("a.txt"))
        file.truncate(calibration.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 32 MiB"):
        calibration.read_texts(Path("a.txt"))


def test_the_bundled_texts_share_nothing_with_the_real_questions(shared):
    files = (shared / "benchmarks/shopping_mmlu/data").rglob("*.*")
    questions = " ".join(path.read_text(errors="replace") for path in files)
    assert len(questions) > 50_000
    texts = calibration.read_texts(calibration.BUNDLED)
    assert not [text for text in texts if json.dumps(text[:60])[1:-1] in questions]


@given(text=st.text(min_size=1, max_size=300).filter(str.strip), limit=st.integers(8, 100))
def test_rows_keep_every_token_in_few_lengths(text, limit):
    tokens, rows = tokenizer().encode(text), list(calibration.token_rows([text], tokenizer(), limit))
    assert [token for row in rows for token in row][: len(tokens)] == tokens
    assert all(len(row) == limit or (len(row) < limit and len(row) % calibration.ROW_STEP == 0) for row in rows)


def test_every_second_text_is_a_chat_turn():
    rows = [tokenizer().decode(row) for row in calibration.token_rows(["Plain", "Chat"], tokenizer(), 2048)]
    assert rows[0].startswith("Plain") and "<|im_start|>user\nChat<|im_end|>" in rows[1]
