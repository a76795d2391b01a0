import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import replacing
from lm_eval_ext.sources.records import json_rows, read_csv_rows, read_json_rows

ROWS = [{"question": 'two, "quoted"\nlines', "answer": "é"}, {"question": "a;b", "answer": "2"}]


def table(separator=",", header=("question", "answer"), end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows([header, *(row.values() for row in ROWS)])
    return text.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        table().encode("utf-8-sig"),
        table("\t").encode("utf-16"),
        table(";").replace("\n", "\r\n").encode(),
        table(header=(" Question", "ANSWER ")).encode(),
        ("sep=;\nMy test set\n;\n" + table(";") + ";\n\n").encode(),
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    assert [row.fields for row in read_csv_rows(tmp_path / "t.csv", ["question", "answer"])] == ROWS


def test_a_carriage_return_inside_a_cell_is_kept(tmp_path):
    (tmp_path / "t.csv").write_bytes(b'question,answer\n"a\r\nb",c\n')
    assert read_csv_rows(tmp_path / "t.csv", ["question"])[0]["question"] == "a\r\nb"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"question,reply\na,b\n", "line 1: expected a header with the columns question, answer"),
        (b"question,answer\na,b\nc,d,e\n", "line 3: 3 cells under 2 columns"),
        (b'question,answer\na,b\n"c,d\n', "line 3: this is not valid CSV"),
        (b"question,answer,Answer\na,b,c\n", "occurs twice"),
        ("question,answer\ncafé,b\n".encode("cp1252"), "line 2: this is not UTF-8"),
    ],
)
def test_a_bad_table_is_named_with_its_line(tmp_path, data, message):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_csv_rows(tmp_path / "t.csv", ["question", "answer"])


@given(st.lists(st.dictionaries(st.text(), st.text() | st.integers() | st.lists(st.text()))), st.booleans())
def test_json_lines_and_arrays_read_back(rows, ascii_only):
    lines = "\r\n\r\n".join(json.dumps(row, ensure_ascii=ascii_only) for row in rows)
    for text in (lines, json.dumps(rows), json.dumps(rows, indent=2)):
        assert [row.fields for row in json_rows(text, "file")] == rows
    assert [row.line for row in json_rows(lines, "file")] == list(range(1, 2 * len(rows), 2))


@given(st.text('[]{}",:a1 \n\\'))
def test_any_text_is_read_or_refused(text):
    try:
        assert all(isinstance(row.fields, dict) for row in json_rows(text, "file"))
    except InputError as error:
        assert "file, line" in str(error)


@pytest.mark.parametrize("broken", ['{"a": 1', '{"a": "x', "{'a': 1}", "7", '{"a": ' + "[" * 100_000])
def test_a_broken_line_is_named(tmp_path, broken):
    (tmp_path / "t.json").write_text(f'{{"a": 0}}\n{broken}\n{{"a": 2}}\n')
    with pytest.raises(InputError, match=r"t\.json, line 2"):
        read_json_rows(tmp_path / "t.json")


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


READERS = {"csv": lambda path: read_csv_rows(path, ["question", "answer"]), "json": read_json_rows}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("start", [b"", b"question,answer\n"])
def test_a_file_of_nuls_is_refused(tmp_path, reader, start):
    (tmp_path / "t").write_bytes(start + bytes(2**20))
    with pytest.raises(InputError, match="this is a NUL character"):
        READERS[reader](tmp_path / "t")


def test_a_table_may_be_as_wide_as_a_spreadsheet_and_no_wider(tmp_path):
    def read(columns):
        (tmp_path / "t").write_text(",".join([*map(str, range(columns - 2)), "question", "answer\n"]) * 2 + "x\n")
        return READERS["csv"](tmp_path / "t")

    assert [row.fields for row in read(16_384)] == [{"0": "x"}]
    with pytest.raises(InputError, match="more than 16,384 columns"):
        read(60_000)


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        ("csv", "question,answer\na,b\n" + ",\n" * 99),
        ("csv", "\n" * 100 + "question,answer\n"),
        ("json", "{}\n" * 101),
    ],
    ids=["below the header", "above the header", "json"],
)
def test_empty_rows_count_towards_the_limit(tmp_path, monkeypatch, reader, text):
    monkeypatch.setattr("lm_eval_ext.sources.records.MAX_ROWS", 100)
    (tmp_path / "t").write_text(text)
    with pytest.raises(InputError, match="more than 100 rows"):
        READERS[reader](tmp_path / "t")
