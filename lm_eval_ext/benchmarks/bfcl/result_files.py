"""Finds and reads upstream's result files, and detects the dialect in which their model writes calls."""

import datetime
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, get_args

import msgspec

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.bfcl.data.validation import field
from lm_eval_ext.benchmarks.bfcl.dataset import V1_FILE, BfclDataset, prompt_mode_tasks
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import PROMPT_DECODERS, Dialect, best_native_format, count_decodable
from lm_eval_ext.benchmarks.bfcl.editions import edition_of, is_older_id
from lm_eval_ext.benchmarks.bfcl.explanation import clipped
from lm_eval_ext.benchmarks.bfcl.options import ReplyFormat
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.ids import by_id
from lm_eval_ext.sources.records import Row, read_json_rows
from lm_eval_ext.tool_calls.calls import DecodeError, too_deep
from lm_eval_ext.tool_calls.decoding import CallDecoder

# To detect a format, at most this many replies are decoded in each.
REPLIES_TO_TRY = 200
# Nearly every reply in these tasks is a call, so they show a model's format best.
_CALLING_TASKS = (
    "bfcl_simple_python",
    "bfcl_multiple",
    "bfcl_live_simple",
    "bfcl_parallel",
    "bfcl_parallel_multiple",
    "bfcl_live_multiple",
)
# `export` adds these parts of an answer to upstream's fields, so that its files score as the run did.
_EXPORTED_FIELDS: dict[str, Any] = {
    "missing": str,
    "malformed": list[int],
    "parsed": Any,
    "date": datetime.date,
    "tool_results": list[list[list[str]]],
}


def find_result_file(path: Path, dataset: BfclDataset) -> Path:
    """Returns the category's result file, which is `path` or lies below it. Raises `Unavailable` if there is none."""
    if path.is_dir():
        files = _result_files(path)
        found = files.get(dataset.result_file.casefold(), [])
        if len(found) > 1:
            raise InputError(f"{path} holds several models' results ({found[0]}, {found[1]}). Name one model's folder.")
        if not found:
            others = [paths[0] for name, paths in files.items() if edition_of(name) not in (None, dataset.edition)]
            absent = f"{path} holds no {dataset.result_file}."
            raise Unavailable(f"{absent} {_other_edition(others[0], dataset)}" if others else absent)
        return found[0]
    if edition_of(path.name) not in (None, dataset.edition):
        raise Unavailable(_other_edition(path, dataset))
    if dataset.kind == "v1" and edition_of(path.name) and not path.name.startswith(dataset.result_file[:-5]):
        raise Unavailable(f"{path} holds another of v1's categories than `simple`, which is the only one here.")
    if path.name != dataset.result_file and path.name.endswith("_result.json"):
        for other in prompt_mode_tasks().values():
            if other.dataset.result_file == path.name:
                raise Unavailable(f"{path} holds the results of {other.name}, not of bfcl_{dataset.category}.")
    return path


def _other_edition(path: Path, dataset: BfclDataset, edition: str | None = None) -> str:
    edition = edition or edition_of(path.name)
    if edition == "v4":
        return f"{path} answers BFCL v4, and bfcl_v1_simple asks v1's questions. Score it as bfcl_simple_python."
    remedy = (
        "Score it as bfcl_v1_simple."
        if path.name == V1_FILE.replace(".json", "_result.json")
        else ("Generate the replies again, or score these with the release of `bfcl evaluate` that made them.")
    )
    return (
        f"{path} answers BFCL {edition}, whose questions and answers differ from those of {dataset.edition}. {remedy}"
    )


def read_results(path: Path, dataset: BfclDataset, item_ids: Collection[str] = ()) -> dict[str, Row]:
    """Returns the category's rows of a result file, by item id. `item_ids` are the ids that the task's data has."""
    rows = read_json_rows(path)
    if not rows:
        raise InputError(f"{path} is empty. It needs one line for each item, with 'id' and 'result'.")
    if dataset.kind == "v1":
        if "id" in rows[0] and not re.fullmatch(r"(simple_)?\d+", str(rows[0]["id"])):
            raise Unavailable(f"{path} answers '{rows[0]['id']}', which is no question of v1's `simple`.")
        # Without `idx`, upstream goes by the order of the lines.
        numbered = by_id(rows, "idx") if "idx" in rows[0] else {str(place): row for place, row in enumerate(rows)}
        return {f"simple_{number}": row for number, row in numbered.items()}
    if "id" not in rows[0] and "idx" in rows[0]:
        raise Unavailable(_other_edition(path, dataset, "v1"))
    found = by_id(rows)
    if any(key not in item_ids and is_older_id(key) for key in found):
        raise Unavailable(_other_edition(path, dataset, "v3 or an earlier edition"))
    if path.name != dataset.result_file:  # A file of any name may hold several categories.
        found = {key: row for key, row in found.items() if key.partition(":")[0].rpartition("_")[0] == dataset.category}
        if not found:
            raise Unavailable(f"{path} has no id of {dataset.category}. Its first is '{rows[0]['id']}'.")
    return found


def answer_of(row: Row, with_tool_results: bool = False) -> dict[str, Any]:
    """Returns the answer that a row of a result file holds."""
    result = row["result"]
    if any(not isinstance(saved, str | None) and too_deep(saved) for saved in (result, row.fields.get("parsed"))):
        return {"result": "", "missing": "too_deep"}
    answer = {"result": result}
    for name, shape in _EXPORTED_FIELDS.items():
        if row.fields.get(name) is not None:
            answer[name] = msgspec.to_builtins(field(row, name, shape))
    if (
        with_tool_results
        and "tool_results" not in answer
        and (logged := _logged_tool_results(row.fields.get("inference_log")))
    ):
        answer["tool_results"] = logged
    return answer


def _logged_tool_results(inference_log: Any) -> list[list[list[str]]]:
    """Returns what the calls of each step of each turn gave, from upstream's log. No score depends on it."""
    with suppress(TypeError, LookupError, AttributeError):
        turns = (
            [turn[key] for key in turn if key.startswith("step_")] for turn in inference_log if isinstance(turn, dict)
        )
        return [
            [
                [
                    clipped(entry["content"])
                    for entry in step
                    if entry["role"] == "tool" and isinstance(entry["content"], str)
                ]
                for step in steps
            ]
            for steps in turns
        ]
    return []


def recorded_dialect(row: Row) -> Dialect | None:
    """Returns the dialect that `export` wrote into the row, or None for a row from elsewhere."""
    if row.fields.get("reply_format") not in get_args(ReplyFormat):
        return None
    return Dialect(row["reply_format"], row.get("underscore_to_dot") is True)


def detect_format(path: Path, replies: Sequence[Any], prompt_decoder: CallDecoder, passes_tools: bool) -> ReplyFormat:
    """Returns the replies' format. A folder gets one format, since a category without calls cannot show its own."""
    files = _result_files(path) if path.is_dir() else {}
    for name in _CALLING_TASKS if files else ():
        for file in files.get(_result_file_of(name).casefold(), [])[:1]:
            if found := _format_of_file(file, file.stat().st_mtime_ns, passes_tools):
                return found
    return _format_of(replies, prompt_decoder, passes_tools) or "python"


def writes_underscores(replies: Iterable[Any], reply_format: ReplyFormat, names: Collection[str]) -> bool:
    """Returns whether the replies mostly write `a.b` as `a_b`. Only a model with tools is shown such names."""
    votes = {name.replace(".", "_"): 1 for name in names if "." in name}
    votes |= {name: -("." in name) for name in names}
    balance = 0
    for reply in replies if reply_format != "python" else ():
        with suppress(DecodeError):
            balance += sum(votes.get(str(call.name), 0) for call in Dialect(reply_format).decode(reply))
    return balance > 0


@cache
def _result_file_of(task_name: str) -> str:
    return catalog.definition(task_name).dataset.result_file


@lru_cache(maxsize=8)
def _format_of_file(path: Path, modified_ns: int, passes_tools: bool) -> ReplyFormat | None:
    results = [answer_of(row)["result"] for row in read_json_rows(path)]
    return _format_of(results, PROMPT_DECODERS["python"], passes_tools)


def _format_of(replies: Sequence[Any], prompt_decoder: CallDecoder, passes_tools: bool) -> ReplyFormat | None:
    """Returns the format that decodes the replies best, or None if they hold no calls."""
    replies = replies[:: len(replies) // REPLIES_TO_TRY + 1]
    as_prompted = count_decodable(replies, "python", prompt_decoder)
    if 2 * as_prompted > len(replies):
        return "python"
    other, count = best_native_format(replies)
    # A weak model in prompt mode writes some JSON too.
    if count > as_prompted * (1 if passes_tools else 2):
        return other
    if not as_prompted and any(isinstance(reply, list) for reply in replies):
        return "tool_calls"
    return "python" if as_prompted else None


def _result_files(folder: Path) -> Mapping[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*_result.json")):
        found.setdefault(path.name.casefold(), []).append(path)
    return found
