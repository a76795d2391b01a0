"""Reads an Excel workbook into rows of text, as its author sees them."""

import datetime
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.records import MAX_TITLE_ROWS, Row

MAX_UNPACKED_BYTES = 2**28
# Excel's formats for a number: any currency sign, thousands, leading zeros, decimals, and a percent or currency sign.
_NUMBER_FORMAT = re.compile(r"([$€£¥]? ?)(#,##)?(0+)(?:\.(0+))?(%| ?[$€£¥])?")


def read_xlsx_rows(path: Path, columns: Sequence[str], sheet_name: str | None = None) -> list[Row]:
    """Returns the rows below the header that names all of `columns`, from the one visible sheet that has it."""
    book = _load(path, formulas=True)
    sheets = [s for s in book.worksheets if (s.title == sheet_name if sheet_name else s.sheet_state == "visible")]
    if not sheets:
        raise InputError(f"{path} has no sheet '{sheet_name}'. Its sheets are: {', '.join(book.sheetnames)}.")
    tables = {sheet.title: _filled_cells(sheet) for sheet in sheets}
    headers = {title: line for title, table in tables.items() if (line := _header_line(path, table, columns))}
    if len(headers) > 1:
        raise InputError(f"{path} has questions on the sheets {', '.join(headers)}. Name one in the option 'sheet'.")
    if not headers:
        first = next((cells for table in tables.values() for cells in table.values()), {})
        found = ", ".join(str(cell.value) for cell in first.values())[:200]
        raise InputError(f"{path}, line 1: expected a header with the columns {', '.join(columns)}. Found: {found!r}.")
    ((title, header_line),) = headers.items()
    table = tables[title]
    if any(cell.data_type == "f" for cells in table.values() for cell in cells.values()):
        results = _load(path, formulas=False)[title]
        for cells in table.values():
            cells |= {column: results[cell.coordinate] for column, cell in cells.items() if cell.data_type == "f"}
    names = {column: _shown(path, cell).strip() for column, cell in table[header_line].items()}
    seen = Row(path, header_line, {})
    for name in names.values():
        if name in seen:
            raise InputError(f"{path}: the column '{name}' occurs twice. Remove or rename one.")
        seen.fields[name] = name
    rows = (
        Row(path, line, {name: _shown(path, cells.get(column)) for column, name in names.items()})
        for line, cells in table.items()
        if line > header_line
    )
    return [row for row in rows if any(map(str.strip, row.fields.values())) and row.fields != seen.fields]


def _load(path: Path, formulas: bool) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_UNPACKED_BYTES:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # openpyxl warns of each feature that it would drop on saving.
                return openpyxl.load_workbook(path, data_only=not formulas, keep_links=False)
    except Exception as error:  # A damaged workbook fails in zipfile, in the XML parser or anywhere in openpyxl.
        raise InputError(f"{path} is no readable workbook ({error}). Save it as .xlsx, without a password.") from error
    raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MiB. Save it as CSV.")


def _filled_cells(sheet: Any) -> dict[int, dict[int, Any]]:
    """Returns the cells that hold something, by line and column. A cell merged downwards counts in each of its rows."""
    table: dict[int, dict[int, Any]] = defaultdict(dict)
    # `iter_rows` would create every empty cell up to the last formatted one, which may be a million rows down.
    for (line, column), cell in sorted(sheet._cells.items()):
        if cell.value is not None and str(cell.value).strip():
            table[line][column] = cell
    for merged in sheet.merged_cells.ranges:
        if cell := table.get(merged.min_row, {}).get(merged.min_col):
            for line in filter(table.__contains__, range(merged.min_row + 1, merged.max_row + 1)):
                table[line][merged.min_col] = cell
    return dict(table)


def _header_line(path: Path, table: dict[int, dict[int, Any]], columns: Sequence[str]) -> int | None:
    for line, cells in islice(table.items(), MAX_TITLE_ROWS):
        names = Row(path, line, {str(cell.value): None for cell in cells.values()})
        if all(column in names for column in columns):
            return line
    return None


def _shown(path: Path, cell: Any) -> str:
    """Returns a cell as text. Dates and times are in ISO form, since their look depends on the reader's country."""
    if cell is None:
        return ""
    value = cell.value
    # Only the result of a formula can be empty here. One that gave an empty text has the type of text.
    if cell.data_type == "e" or (value is None and cell.data_type == "n"):
        problem = f"shows the error {value}. Mend it" if value else "has a formula without a result. Save it in Excel"
        raise InputError(f"{path}, line {cell.row}: the cell {cell.coordinate} {problem}.")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.datetime | datetime.time) and not value.second:
        return str(value).removesuffix(":00")
    # Excel writes a carriage return in this way.
    return "" if value is None else str(value).replace("_x000D_", "\r")


def _number(value: float, number_format: str) -> str:
    # Excel keeps 15 digits, so it shows 0.1 + 0.2 as 0.3.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    plain = re.sub(r'_.|\*.|["\\]|\[\$|(-\w+)?]', "", number_format.partition(";")[0])
    if not (found := _NUMBER_FORMAT.fullmatch(plain)):
        return f"{number:f}"
    before, thousands, zeros, decimals, after = found.groups("")
    step = Decimal(1).scaleb(-len(decimals))
    size = abs(number * (100 if after == "%" else 1)).quantize(step, context=Context(1000, ROUND_HALF_UP))
    whole, point, fraction = format(size, ",f" if thousands else "f").partition(".")
    return f"{'-' * (number < 0)}{before}{whole.zfill(len(zeros))}{point}{fraction}{after}"
