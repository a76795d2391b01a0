import datetime
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources import spreadsheets
from lm_eval_ext.sources.spreadsheets import read_xlsx_rows


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for cells in (["Spring test"], [], [None, "Question ", "ANSWER"], [None, "a", "b"], [], [None, "c", "d"]):
        book.active.append(cells)
    return book


@pytest.fixture
def read(book, tmp_path):
    def read(sheet=None, replaced=(b"", b"")):
        book.save(tmp_path / "saved.xlsx")
        with zipfile.ZipFile(tmp_path / "saved.xlsx") as saved, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as edited:
            for name in saved.namelist():
                edited.writestr(name, saved.read(name).replace(*replaced))
        rows = read_xlsx_rows(tmp_path / "a.xlsx", ["question", "answer"], sheet)
        return [(row.line, row["question"], row["answer"]) for row in rows]

    return read


def test_titles_blank_rows_other_sheets_and_far_formatting_make_no_difference(book, read):
    book.active["XFD1048576"].font = Font(bold=True)
    book.create_sheet("Notes", 0).append(["Written in spring"])
    assert read() == [(4, "a", "b"), (6, "c", "d")]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        *((5.0, "General", "5"), (0.1 + 0.2, "General", "0.3"), (1e-7, "General", "0.0000001"), (0, "General", "0")),
        *((7, "000", "007"), (10.5, "0.00", "10.50"), (0.125, "0%", "13%"), (-1234.5, "#,##0.00", "-1,234.50")),
        *(
            (5, '"$"#,##0.00_);("$"#,##0.00)', "$5.00"),
            (5, "#,##0.00\\ [$€-407]", "5.00 €"),
            (False, "General", "FALSE"),
        ),
        (datetime.date(2026, 2, 1), "dd/mm/yyyy", "2026-02-01"),
        (datetime.time(9, 30), "h:mm", "09:30"),
    ],
)
def test_a_value_is_read_as_its_cell_shows_it(book, read, value, number_format, shown):
    book.active["C4"], book.active["C4"].number_format = value, number_format
    assert read()[0] == (4, "a", shown)


def test_a_cell_merged_downwards_counts_in_each_row(book, read):
    book.active.merge_cells("B4:B6")
    assert read() == [(4, "a", "b"), (6, "a", "d")]


def test_a_formula_gives_its_saved_result_and_is_refused_without_one(book, read):
    book.active["C4"] = "=2+3"
    assert read(replaced=(b"</f>", b"</f><v>5</v>"))[0] == (4, "a", "5")
    with pytest.raises(InputError, match="line 4: the cell C4 has a formula without a result"):
        read()


@pytest.mark.parametrize(("cell", "text", "message"), [("C6", "#N/A", "error #N/A"), ("D3", "answer", "occurs twice")])
def test_a_faulty_cell_is_refused(book, read, cell, text, message):
    book.active[cell] = text
    with pytest.raises(InputError, match=message):
        read()


def test_of_two_sheets_with_questions_one_must_be_named(book, read):
    book.copy_worksheet(book.active)["B4"] = "z"
    with pytest.raises(InputError, match="sheets Sheet, Sheet Copy"):
        read()
    assert read("Sheet Copy")[0] == (4, "z", "b")


def test_a_workbook_that_unpacks_beyond_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="more than the limit"):
        read()
