"""Indexes the rows of a user's file by their ids."""

import json
from collections.abc import Iterable

from lm_eval_ext.sources.records import Row


def by_id(rows: Iterable[Row], field: str = "id") -> dict[str, Row]:
    """Returns the rows keyed by their id as text. A missing, malformed or repeated id raises `InputError`."""
    found: dict[str, Row] = {}
    for row in rows:
        value = row[field]
        # pandas and spreadsheets may write a whole number as `7.0`.
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        key = str(value).strip()
        if type(value) not in (int, str) or not key:
            raise row.error(f"'{field}' must be a whole number or text, not {json.dumps(value)[:40]}.")
        if key in found:
            raise row.error(f"the id '{key}' is already on line {found[key].line}. Keep one row for each id.")
        found[key] = row
    return found
