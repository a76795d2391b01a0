"""Finds a test set's file, and reads its rows under the field names that the task uses."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval_ext.api import TaskSpec
from lm_eval_ext.benchmarks.custom.options import CustomOptions
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.own_file import find_own_file
from lm_eval_ext.sources.records import Row, read_csv_rows, read_json_rows
from lm_eval_ext.sources.spreadsheets import read_xlsx_rows
from lm_eval_ext.sources.syntax import literal

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv")
SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES)
MAX_FIELD_CHARACTERS = 1_000_000


def find_test_set(spec: TaskSpec) -> Path:
    try:
        return find_own_file(spec.name, spec.source, SUFFIXES)
    except InputError:
        if not spec.options.of_saved_run:
            raise
        # The folder may hold the run's table beside the workbook that it was saved from.
        return find_own_file(spec.name, spec.source, TEXT_SUFFIXES)


def read_rows(path: Path, required: Sequence[str], fields: Collection[str], options: CustomOptions) -> list[Row]:
    """Returns the file's rows, with the columns that the option `columns` names under their names in `fields`."""
    for name, column in options.columns.items():
        if name not in fields or (not column and name in required):
            raise InputError(
                f"The option 'columns' takes the name of your column for any of: {', '.join(fields)}. "
                f"It cannot take {json.dumps({name: column}, ensure_ascii=False)}."
            )
    # A run that had system prompts signs their column. For any other run, such a column was never read.
    if options.of_saved_run:
        options = replace(options, columns={"system": None, **options.columns})
    wanted = [options.columns.get(name) or name for name in required]
    try:
        rows = _read(path, wanted, options)
        for row in rows[:1]:
            for column in wanted:
                row[column]
    except InputError as error:
        if not re.search("expected a header|' is missing", str(error)):
            raise
        example = json.dumps({required[0]: "YOUR COLUMN"})
        raise InputError(f"{error} If the columns have other names, give the option 'columns': {example}") from None
    if not rows:
        raise InputError(f"{path} has no rows. Each needs {' and '.join(map(repr, wanted))}.")
    for name, column in options.columns.items():
        # Saved answers need no reference, and a test set has no response.
        optional = name not in ("output", "answer", "response")
        if column and optional and not any(column in row for row in rows):
            raise InputError(f"{path} has no column '{column}'. Found: {', '.join(rows[0].fields)}.")
    return [_renamed(row, options.columns) for row in rows] if options.columns else rows


def _read(path: Path, columns: Sequence[str], options: CustomOptions) -> list[Row]:
    suffix = path.suffix.lower()
    if suffix in JSON_SUFFIXES:
        return read_json_rows(path)
    if suffix in WORKBOOK_SUFFIXES:
        return read_xlsx_rows(path, columns, None if options.sheet is None else str(options.sheet))
    if suffix in (*SUFFIXES, ".txt"):  # Excel's "Unicode Text" is a table with tabs.
        return read_csv_rows(path, columns)
    raise InputError(f"{path} must be a .json, .jsonl, .csv, .tsv or .xlsx file. Save a spreadsheet as .xlsx.")


def _renamed(row: Row, columns: Mapping[str, str | None]) -> Row:
    """A column that is named in `columns` holds only that field, also if it has the name of another."""
    taken = Row(row.path, row.line, dict.fromkeys([*columns, *filter(None, columns.values())]))
    kept = {name: value for name, value in row.fields.items() if name not in taken}
    named = {name: row[column] if column else "" for name, column in columns.items() if not column or column in row}
    return Row(row.path, row.line, kept | named)


def required_text(row: Row, name: str) -> str:
    if text := as_text(row, name, row[name]):
        return text
    raise row.error(f"'{name}' is empty. Fill it in, or remove the row.")


def optional_text(row: Row, name: str) -> str:
    return as_text(row, name, row.get(name))


def as_text(row: Row, name: str, value: Any) -> str:
    """Returns a value of the field `name` as text, without the space around it."""
    # pandas writes an empty cell as null or NaN.
    if value is None or value != value:
        return ""
    if isinstance(value, list):
        raise row.error(f"'{name}' is a list, which could mean alternatives or one text. Write it as one text.")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_FIELD_CHARACTERS:
        raise row.error(f"'{name}' is longer than the limit of {MAX_FIELD_CHARACTERS:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", text):
        raise row.error(f"'{name}' holds half of a character (a lone surrogate). Remove it.")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def as_list(row: Row, name: str) -> list[Any]:
    """Returns a field that may hold several values. In a table's cell, they stand as a list of JSON or Python."""
    value = row[name]
    if isinstance(value, list):
        return value
    text = as_text(row, name, value)
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            # NumPy prints a list without commas, and Python would join its texts into one.
            if isinstance(listed := literal(text), list) and not re.search(r"['\"]\s+['\"]", text):
                return listed
    return [text] if text else []
