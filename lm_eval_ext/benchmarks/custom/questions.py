"""Reads a test set, and any answers that were saved in its rows."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.records import Row, read_csv_rows, read_json_rows
from lm_eval_ext.sources.source import Source

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
MAX_FIELD_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class CustomQuestion:
    """The part of a row that the tested model is shown."""

    instruction: str
    input: str

    def __str__(self) -> str:
        return f"{self.instruction}\n\n{self.input}" if self.input else self.instruction


@dataclass(frozen=True)
class CustomItem:
    """One question with its reference answer."""

    id: str
    question: CustomQuestion
    reference: str


def find_test_set(source: Source) -> Path:
    """Returns the source's file, or the one test set in its folder."""
    if source.kind == "official":
        raise InputError(
            'custom_judge runs on your own test set. Name its file: --metadata \'{"data_dir": "test.csv"}\', or '
            "--data-dir with `lm-eval-ext score`. To try the bundled sample: export LM_EVAL_EXT_DATA=sample"
        )
    if not source.root.is_dir():
        return source.root
    files = [
        path
        for path in sorted(source.root.iterdir())
        # Office suites and macOS leave lock and resource files beside the real one.
        if path.suffix.lower() in JSON_SUFFIXES + TABLE_SUFFIXES and not path.name.startswith((".", "~$"))
    ]
    chosen = [path for path in files if path.stem.lower() == "test"] or files
    if len(chosen) != 1:
        found = ", ".join(path.name for path in chosen) or "no JSON, JSON Lines or CSV file"
        raise InputError(f"{source.root} must hold one test set, but holds {found}. Name the file in data_dir.")
    return chosen[0]


def read_items(path: Path) -> list[CustomItem]:
    rows = _rows(path, "output")
    return [CustomItem(name, question, _required(row, "output")) for name, question, row in _questions(rows)]


def read_responses(path: Path) -> dict[str, str]:
    """Returns the answers by item id, from rows that hold `instruction`, `input` and `response`."""
    return {name: _text(row, "response") for name, _, row in _questions(_rows(path, "response"))}


def _rows(path: Path, column: str) -> list[Row]:
    suffix = path.suffix.lower()
    if suffix not in (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".txt"):  # Excel's "Unicode Text" is a table with tabs.
        raise InputError(f"{path} must be a .json, .jsonl, .csv or .tsv file. Save a spreadsheet as CSV UTF-8.")
    rows = read_json_rows(path) if suffix in JSON_SUFFIXES else read_csv_rows(path, ["instruction", column])
    if not rows:
        raise InputError(f"{path} has no rows. Each needs 'instruction' and '{column}', and may have 'input'.")
    return rows


def _questions(rows: Sequence[Row]) -> Iterator[tuple[str, CustomQuestion, Row]]:
    """Yields each row with its id and question.

    An id is a digest of the question, so sorting or extending a file never pairs an answer with another question.
    """
    copies: Counter[str] = Counter()
    for row in {tuple(row.fields): row for row in reversed(rows)}.values():
        _refuse_misnamed_input(row)
    for row in rows:
        question = CustomQuestion(_required(row, "instruction"), _text(row, "input") if "input" in row else "")
        name = digest([question.instruction, question.input])
        copies[name] += 1
        yield name if copies[name] == 1 else f"{name}-{copies[name]}", question, row


def _refuse_misnamed_input(row: Row) -> None:
    """Refuses a field that looks like a misnamed `input`, which would otherwise be left out of every prompt."""
    if "input" in row:
        return
    for name in row.fields:
        plain = name.strip().lower()
        if plain.startswith(("input", "context")) or get_close_matches(plain, ["input"], cutoff=0.8):
            raise row.error(f"there is '{name}' but no 'input'. Rename it to 'input', or add an empty 'input'.")


def _required(row: Row, name: str) -> str:
    if text := _text(row, name):
        return text
    raise row.error(f"'{name}' is empty. Fill it in, or remove the row.")


def _text(row: Row, name: str) -> str:
    value = row[name]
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
