"""Reads JSON, JSON Lines and CSV files into rows that carry their line number for error messages."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import MAX_FILE_BYTES, Readable, read_text

SEPARATORS = ",;\t|"
# Titles and notes may stand above a table's header, up to this many rows.
MAX_TITLE_ROWS = 20
# A spreadsheet's largest sheet fits these limits. A table's blank rows count.
MAX_ROWS = 2_000_000
MAX_COLUMNS = 16_384
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Row:
    """One record of a file. Field names match in any letter case, and with spaces, hyphens or underscores."""

    path: Readable
    line: int
    fields: dict[str, Any]

    def error(self, problem: str) -> InputError:
        """Returns an `InputError` that names this row's file and line, for the caller to raise."""
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def __getitem__(self, name: str) -> Any:
        """Returns a required field, and raises `InputError` if the row lacks it."""
        if name in self.fields:
            return self.fields[name]
        for key, value in self.fields.items():
            if _normalised_name(key) == _normalised_name(name):
                return value
        raise self.error(f"the field '{name}' is missing. Found: {self.field_names}.")

    @property
    def field_names(self) -> str:
        """The names of the row's fields, as an error message lists them."""
        return ", ".join(self.fields)[:500] or "none"

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __contains__(self, name: str) -> bool:
        return name in self.fields or _normalised_name(name) in map(_normalised_name, self.fields)

    def text(self, name: str) -> str:
        """Returns a required field that must be a string."""
        value = self[name]
        if not isinstance(value, str):
            raise self.error(f"'{name}' must be text, not {json.dumps(value)[:40]}.")
        return value


@lru_cache(MAX_COLUMNS)
def _normalised_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def check_row_count(count: int, path: Readable) -> None:
    """Raises `InputError` if a file has more rows than a reader takes."""
    if count > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Remove any empty ones, or split it.")


def read_json_rows(path: Readable, strict: bool = True) -> list[Row]:
    """Returns a row for each object of a JSON Lines file or of a JSON array. An object may span several lines.

    Without `strict`, a string may hold tabs and other control characters, as pandas allows.
    """
    return json_rows(read_text(path), path, strict)


def json_rows(text: str, path: Readable, strict: bool = True) -> list[Row]:
    """Returns the rows of JSON text that has already been read. `path` names its file in error messages."""
    if "\n" not in text:
        text = text.replace("\r", "\n")
    rows, line, counted = [], 1, 0
    try:
        for start, value in _json_values(text, strict):
            line += text.count("\n", counted, start)
            counted = start
            if not isinstance(value, dict):
                raise InputError(f"{path}, line {line}: expected a JSON object, found {json.dumps(value)[:40]}.")
            rows.append(Row(path, line, value))
            check_row_count(len(rows), path)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}). Mend it.") from error
    return rows


def _json_values(text: str, strict: bool) -> Iterator[tuple[int, Any]]:
    """Yields the offset and the value of each element of a JSON array, or of each value in a sequence of them."""

    def skip(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    decode = json.JSONDecoder(strict=strict).raw_decode
    position = skip(0)
    array = text.startswith("[", position)
    position = skip(position + array)
    while position < len(text) and not (array and text[position] == "]"):
        try:
            value, end = decode(text, position)
        except json.JSONDecodeError as error:
            # The decoder notices a truncated line only on the next one, so the error is moved to the record's start.
            noticed_late = not array and text.startswith("\n{", error.pos - 1)
            raise json.JSONDecodeError(error.msg, text, position if noticed_late else error.pos) from None
        except (RecursionError, ValueError):
            raise json.JSONDecodeError("too deeply nested, or a number too long", text, position) from None
        yield position, value
        position = skip(end)
        position = skip(position + text.startswith(",", position))
    if array and text[position:].strip() != "]":
        raise json.JSONDecodeError("the array must end with the file", text, position)


class _NotCsv(InputError):
    """The text is not valid CSV with this separator, though it may be with another."""


def read_csv_rows(path: Readable, columns: Sequence[str]) -> list[Row]:
    """Returns the rows below the header that names all of `columns`. The separator is detected from that header."""
    text = read_text(path)
    wanted = set(map(_normalised_name, columns))
    for separator in SEPARATORS:
        records = csv_records(path, text, separator)
        try:
            header = next(
                cells
                for _, cells in islice(records, MAX_TITLE_ROWS)
                if wanted <= set(map(_normalised_name, set(cells)))
            )
        except (StopIteration, _NotCsv):
            continue
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Remove those that are not needed.")
        names = [_normalised_name(cell) for cell in header]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"{path}: the column '{repeated[0]}' occurs twice. Remove or rename one.")
        return [_row(path, line, names, cells) for line, cells in records if cells != header]
    found = text.strip().partition("\n")[0].strip()[:200]
    raise InputError(f"{path}, line 1: expected a header with the columns {', '.join(columns)}. Found: {found!r}.")


def csv_records(path: Readable, text: str, separator: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Yields the first line number and the cells of each CSV record that is not blank.

    Without `strict`, text may follow a closing quote, as pandas allows.
    """
    csv.field_size_limit(MAX_FILE_BYTES)
    # A file saved with CRLF line endings has them inside its cells too. In any other file, a carriage return is part of
    # the cell's text.
    newline = None if "\r" in text.partition("\n")[0] else ""
    reader = csv.reader(io.StringIO(text, newline=newline), delimiter=separator, strict=strict)
    line = 1
    try:
        for count, cells in enumerate(reader, 1):
            check_row_count(count, path)
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _NotCsv(f"{path}, line {line}: this is not valid CSV ({error}). Check its quotes.") from error


def _row(path: Readable, line: int, names: Sequence[str], cells: Sequence[str]) -> Row:
    row = Row(path, line, {name: cell for name, cell in zip(names, cells, strict=False) if name})
    if "".join(cells[len(names) :]).strip():
        raise row.error(f"{len(cells)} cells under {len(names)} columns. Quote text that holds the separator.")
    return row
