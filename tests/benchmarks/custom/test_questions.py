import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.custom.options import CustomOptions
from lm_eval_ext.benchmarks.custom.questions import INSTRUCTIONS
from lm_eval_ext.benchmarks.custom.tables import MAX_FIELD_CHARACTERS
from lm_eval_ext.errors import InputError

ROWS = [
    {"instruction": "Name a colour.", "input": "", "output": "Grün"},
    {"instruction": 'Copy the "code"; nothing else.', "input": "Hello,\nit is 007", "output": "007"},
    {"instruction": "Add up.", "input": "2, 3", "output": "5"},
]


def table(rows, separator=",", header=("instruction", "input", "output")):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def items(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return INSTRUCTIONS.read_items(folder / name, CustomOptions(**options))


def test_fields_are_read_as_written(tmp_path):
    item = items(tmp_path, "a.json", json.dumps(ROWS))[1]
    assert (item.question.instruction, item.question.input, item.reference) == tuple(ROWS[1].values())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("a.json", json.dumps([{"instruction": "Name a colour.", "output": "Grün", "id": 1}, *ROWS[1:]])),
        ("a.json", json.dumps([{**ROWS[0], "input": None}, ROWS[1], {**ROWS[2], "output": 5}])),
        ("a.json", json.dumps([{**ROWS[0], "input": float("nan")}, *ROWS[1:]])),
        ("a.csv", table(ROWS)),
        ("A.CSV", ("My set;;\r\n;;\r\n" + table(ROWS, ";") + ";;\r\n").encode("utf-8-sig")),
        ("a.csv", table(ROWS, header=("Instruction ", "INPUT", "Output")).replace(",\n", ",\r\n")),
        ("a.txt", table(ROWS, "\t").encode("utf-16")),
    ],
)
def test_a_file_as_people_save_it_reads_as_clean_json(tmp_path, name, content):
    assert items(tmp_path, name, content) == items(tmp_path, "clean.json", json.dumps(ROWS))


TEXT = st.text(st.sampled_from("ab ,;\t|\"'\r\né漢="), max_size=12)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXT.filter(str.strip), TEXT, TEXT.filter(str.strip)), min_size=1), st.sampled_from(",;\t"))
def test_any_rows_read_alike_from_csv_and_json(tmp_path_factory, cells, separator):
    folder, rows = tmp_path_factory.getbasetemp(), [dict(zip(ROWS[0], row, strict=True)) for row in cells]
    assert items(folder, "any.csv", table(rows, separator)) == items(folder, "any.json", json.dumps(rows))


def test_ids_survive_sorting_and_tell_repeated_questions_apart(tmp_path):
    first = items(tmp_path, "a.json", json.dumps(ROWS))
    assert items(tmp_path, "b.json", json.dumps(ROWS[::-1])) == first[::-1]
    assert len({item.id for item in items(tmp_path, "c.json", json.dumps(ROWS * 2))}) == 6


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "[]", "has no rows"),
        ("a.csv", "instruction,output\n", "has no rows"),
        (
            "a.jsonl",
            '{"instruction": "a", "output": "b"}\n{"instruction": "a"}',
            "line 2: the field 'output' is missing",
        ),
        ("a.csv", "instruction,output\na,b\nc, \n", "line 3: 'output' is empty"),
        ("a.csv", "instruction,output\n,b\n", "line 2: 'instruction' is empty"),
        ("a.csv", "instruction,Context,output\na,b,c\n", "'context' but no 'input'"),
        ("a.jsonl", '{"instruction": "a", "imput": "b", "output": "c"}', "'imput' but no 'input'"),
        ("a.jsonl", '{"instruction": "a", "output": ["b", "c"]}', "'output' is a list"),
        ("a.jsonl", '{"instruction": "\\ud800", "output": "c"}', "half of a character"),
        ("a.csv", "instruction,System Prompt,output\na,b,c\n", "but no 'system'"),
        ("a.csv", "question,answer\na,b\n", "give the option 'columns'"),
        ("a.jsonl", '{"question": "a", "answer": "b"}', "give the option 'columns'"),
        ("a.xlsx", "PK", "no readable workbook"),
        ("a.ods", "PK", "Save a spreadsheet as .xlsx"),
        pytest.param(
            "a.csv", f"instruction,output\n{'a' * (MAX_FIELD_CHARACTERS + 1)},b", "longer than the limit", id="long"
        ),
    ],
)
def test_bad_input_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        items(tmp_path, name, content)


def test_columns_are_taken_under_the_names_that_the_user_gives(tmp_path):
    clean = items(tmp_path, "clean.json", json.dumps(ROWS))
    # Here the column called `input` holds the instruction.
    columns = {"instruction": "Input", "input": "Context", "output": "Ideal answer"}
    assert items(tmp_path, "a.csv", table(ROWS, header=list(columns.values())), columns=columns) == clean
    with_notes = json.dumps([{**row, "system": "billing"} for row in ROWS])
    assert (
        items(tmp_path, "a.json", with_notes, columns={"system": None})
        == clean
        != items(tmp_path, "a.json", with_notes)
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"input": "passage"}, "no column 'passage'"), ({"prompt": "instruction"}, "for any of: instruction, output")],
)
def test_a_slip_in_the_option_columns_is_refused(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        items(tmp_path, "a.csv", table(ROWS), columns=columns)


def test_a_folder_gives_its_one_file_or_the_one_named_test(tmp_path):
    def size():
        return len(catalog.load_task("custom_judge", {"data_dir": str(tmp_path)}).items)

    for name in ("val.json", "._val.json", "README.txt"):
        (tmp_path / name).write_text(json.dumps(ROWS))
    assert size() == 3
    (tmp_path / "train.json").write_text(json.dumps(ROWS[:2]))
    with pytest.raises(InputError, match=r"holds train\.json, val\.json"):
        size()
    (tmp_path / "test.csv").write_text(table(ROWS[:1]), encoding="utf-8")
    assert size() == 1


def test_without_a_test_set_the_message_says_how_to_name_one():
    with pytest.raises(InputError, match="data_dir"):
        catalog.load_task("custom_judge")
