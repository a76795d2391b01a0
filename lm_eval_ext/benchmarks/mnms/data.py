"""Reads requests and their gold plans, from a split in the Hub's layout or from the user's own file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_ext.benchmarks.mnms import official
from lm_eval_ext.benchmarks.mnms.plans import Node
from lm_eval_ext.benchmarks.mnms.tools import TOOLS
from lm_eval_ext.errors import InputError
from lm_eval_ext.metrics.plans.limits import MALFORMED, check_size
from lm_eval_ext.metrics.plans.parsing import literal
from lm_eval_ext.sources.ids import by_id
from lm_eval_ext.sources.records import Row, read_json_rows
from lm_eval_ext.sources.skipping import Skips
from lm_eval_ext.sources.source import Source


@dataclass(frozen=True)
class PlanningRequest:
    id: str
    text: str
    # The gold plan. It is empty if the user's file has none.
    plan: Sequence[Node] = ()
    alternatives: Sequence[Sequence[Node]] = ()


@dataclass(frozen=True)
class Split:
    """The requests of one file."""

    requests: list[PlanningRequest]
    # The row of each request, by id.
    rows: dict[str, Row]
    # In an official file: why each unusable row or alternative plan was left out, and the ids that those rows have.
    skipped: list[str]
    skipped_alternatives: list[str]
    skipped_ids: set[str]


def split_file(source: Source, split: str) -> Path:
    if source.kind == "official":
        official.download_splits(source.root)
    path = source.root if source.root.is_file() else source.root / f"{split}.json"
    if path.is_file():
        return path
    found = sorted(path.stem for path in source.root.glob("*.json") if path.name != official.RECEIPT)
    remedy = (
        f"Set the option `split` to one of: {', '.join(found)}."
        if found
        else "Name your own file in data_dir, or run: lm-eval-ext fetch mnms --to DIR"
    )
    raise InputError(f"{source.root} has no {path.name}. {remedy}")


def read_split(path: Path) -> Split:
    is_official = official.is_official(path)
    skips, alternative_skips = Skips(is_official), Skips(is_official)
    requests = []
    with skips.task():
        rows = _official_rows(path, skips) if is_official else rows_by_id(path)
        for key, row in rows.items():
            with skips.record():
                requests.append(_request(key, row, alternative_skips))
        if not requests:
            raise InputError(f"{path} has no rows that can be used.")
    if any(request.plan for request in requests):
        for request in (request for request in requests if not request.plan):
            with skips.record():
                raise rows[request.id].error("'plan_str' is missing or empty. Give a gold plan in all rows or in none.")
        requests = [request for request in requests if request.plan]
    kept = {request.id: rows[request.id] for request in requests}
    return Split(requests, kept, skips.reasons, alternative_skips.reasons, rows.keys() - kept.keys())


def _official_rows(path: Path, skips: Skips) -> dict[str, Row]:
    """Returns the rows by id. Of two with the same id the later counts, as it does upstream."""
    rows: dict[str, Row] = {}
    for row in read_json_rows(path, strict=False):
        with skips.record():
            (key,) = by_id([row])
            earlier, rows[key] = rows.get(key), row
            if earlier:
                raise earlier.error(f"the id '{key}' occurs again on line {row.line}.")
    return rows


def rows_by_id(path: Path) -> dict[str, Row]:
    if not (rows := by_id(read_json_rows(path))):
        raise InputError(f"{path} has no rows. Write one JSON object on each line.")
    return rows


def written_id(key: str) -> int | str:
    """Returns an id as upstream's files hold it, which is as a number where possible."""
    return int(key) if key.isascii() and key.isdigit() and len(key) < 19 and str(int(key)) == key else key


def id_order(key: str) -> tuple[int, str]:
    """Returns a sort key that orders numeric ids by their value."""
    return len(key), key


def _request(key: str, row: Row, alternative_skips: Skips) -> PlanningRequest:
    is_official = alternative_skips.official
    # A user's row may lack its request, since saved plans can be scored against gold plans alone.
    if not row.text("user_request").strip() and (is_official or not row.get("plan_str")):
        raise row.error("'user_request' is empty.")
    # Upstream scores a gold step with an unknown tool like any other, except in tool-F1.
    plan = _plan(row, "plan_str", _list(row, "plan_str")) if is_official else gold_plan(row)
    alternatives = []
    with alternative_skips.record():
        for alternative in _list(row, "alt_plans_str"):
            with alternative_skips.record():
                alternatives.append(_plan(row, "alt_plans_str", alternative))
    return PlanningRequest(key, row.text("user_request"), plan, alternatives)


def gold_plan(row: Row) -> Sequence[Node]:
    """Returns the gold plan in a row of a user's file."""
    plan = _plan(row, "plan_str", _list(row, "plan_str"))
    for node in plan:
        if node["name"] not in TOOLS:
            raise row.error(f"'plan_str' uses {node['name']!r}, which is none of the {len(TOOLS)} tools.")
    return plan


def _list(row: Row, field: str) -> list[Any]:
    """Reads a field that holds a list, or the text of one in JSON or, as on the Hub, in Python."""
    value = row.get(field)
    try:
        check_size(value)
        if isinstance(value, str):
            value = literal(value.strip() or "None")
            check_size(value)
    except MALFORMED as error:
        raise row.error(f"'{field}' is not a list written in Python or JSON ({error}).") from error
    if not isinstance(value, list | None):
        raise row.error(f"'{field}' must be a list, not {str(value)[:40]}.")
    return value or []


def _plan(row: Row, field: str, plan: Any) -> Sequence[Node]:
    def is_node(node: Any) -> bool:
        shape = {"id": int | str, "name": str, "args": dict}
        return isinstance(node, dict) and all(isinstance(node.get(key), kind) for key, kind in shape.items())

    if not isinstance(plan, list) or not all(map(is_node, plan)):
        raise row.error(f"a plan in '{field}' must be a list of nodes, each with 'id', 'name' and 'args'.")
    return plan
