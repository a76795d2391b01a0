"""Reads the records of a data file or an output file, and checks the type of each field that is used."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lm_eval_ext.benchmarks.reform.file_index import FileIndex, read_file_index
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.records import Row, check_row_count, json_rows

T = TypeVar("T")

LFS_POINTER = "version https://git-lfs"


@dataclass(frozen=True)
class DataRecord(Row):
    # The record's position for error messages, such as `record 3, round 2`. Most files are a single line.
    where: str = ""
    # The record is upstream's, whose loaders print any value as text.
    official: bool = False

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.where or f'line {self.line}'}: {problem}")

    def expect(self, names: Iterable[str]) -> None:
        expected = list(dict.fromkeys(names))
        if missing := [name for name in expected if name not in self]:
            raise self.error(
                f"the field '{missing[0]}' is missing. Expected: {', '.join(expected)}. Found: {self.field_names}."
            )

    def typed(self, name: str, kind: Any, described: str) -> Any:
        """Returns the field as the type `kind`. A number may be written as text."""
        try:
            return msgspec.convert(self[name], kind, strict=False)
        except (msgspec.ValidationError, UnicodeError):
            raise self.error(f"'{name}' must be {described}, not {json.dumps(self[name])[:60]}.") from None

    def string(self, name: str) -> str:
        """Returns a field that holds text or a number, as text."""
        return self._as_text(name, self[name])

    def strings(self, name: str) -> tuple[str, ...]:
        """Returns a field that holds a list of texts or numbers, or a single one, as a tuple of texts."""
        values = self[name]
        if values == []:
            raise self.error(f"'{name}' is an empty list.")
        if not isinstance(values, list):
            return (self._as_text(name, values),)
        # A data frame reads the option "None" as a missing value, which upstream prints as "None" again.
        return tuple(["None" if value is None and self.official else self._as_text(name, value) for value in values])

    def _as_text(self, name: str, value: Any) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, bool) and self.official:
            return str(value)
        if type(value) is int or (type(value) is float and math.isfinite(value)):
            # Data frames write whole numbers with a point.
            return str(value).removesuffix(".0")
        raise self.error(f"'{name}' must be text, not {json.dumps(value)[:60]}.")

    def pick(self, name: str, table: Sequence[T]) -> T:
        """Returns the entry of `table` whose index the field holds."""
        return self.entry(name, self.typed(name, int, "an index"), table)

    def entry(self, name: str, index: int, table: Sequence[T]) -> T:
        if not 0 <= index < len(table):
            raise self.error(f"'{name}' holds {index}, but an index must be from 0 to {len(table) - 1}.")
        return table[index]

    def child(self, name: str) -> "DataRecord":
        return DataRecord(self.path, self.line, self.typed(name, dict, "an object"), self.where, self.official)

    def children(self, name: str, noun: str) -> list["DataRecord"]:
        within = f"{self.where}, " if self.where else ""
        objects = self.typed(name, list[dict], "a list of objects")
        check_row_count(len(objects), self.path)
        return [
            DataRecord(self.path, self.line, fields, f"{within}{noun} {number}", self.official)
            for number, fields in enumerate(objects, 1)
        ]


@dataclass(frozen=True)
class DataFile:
    path: Path
    file_index: FileIndex
    # The objects of an array or of JSON Lines, or the one object that the file is.
    rows: list[DataRecord]

    @classmethod
    def parse(cls, path: Path, file_index: FileIndex, official: bool = False) -> "DataFile":
        if file_index.text.startswith(LFS_POINTER):
            raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in that folder.")
        rows = json_rows(file_index.text, path, strict=not official)
        if not rows:
            raise InputError(f"{path} holds no records.")
        several = len(rows) > 1
        records = [
            DataRecord(path, row.line, row.fields, f"line {row.line}, record {number}" if several else "", official)
            for number, row in enumerate(rows, 1)
        ]
        return cls(path, file_index, records)

    def wrapper(self, key: str) -> DataRecord | None:
        """Returns the file's one object if that holds the records under `key`, and otherwise None."""
        return self.rows[0] if len(self.rows) == 1 and isinstance(self.rows[0].get(key), list | dict) else None

    def records(self, key: str) -> list[DataRecord]:
        wrapper = self.wrapper(key)
        return wrapper.children(key, "record") if wrapper else self.rows


def read_data_file(path: Path) -> DataFile:
    return DataFile.parse(path, read_file_index(path))
