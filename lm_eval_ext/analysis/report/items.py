"""Collects the report's list of items from all runs, in the compact form that the page's script reads."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from lm_eval_ext.analysis.report.item_result import ItemKey, ItemResult, UnitKey
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.analysis.report.other_items import other_items
from lm_eval_ext.analysis.report.pack_items import pack_items
from lm_eval_ext.analysis.report.text_table import TextTable

# Nearly every result has these texts, so they are stored by position and without their names.
USUAL_TEXTS = ("error", "question", "reply", "gold", "reason")

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class PackedResult(NamedTuple):
    score: float | None
    # This is the JSON of an `ItemResult`, in which each text is its number in the `TextTable`.
    encoded: str


# This holds each entry's result in every run, with None for a run that lacks the item.
Items = dict[ItemKey, list[PackedResult | None]]


def collect_items(runs: Sequence[LabelledRun], texts: TextTable, rescore: bool) -> Items:
    """Returns the entries of all runs, and adds their texts to `texts`."""
    items: Items = {}
    for index, run in enumerate(runs):
        for item, result in _entries(run, rescore):
            numbers = texts.add_all(msgspec.to_builtins(result.texts))
            usual = [numbers.pop(name, None) for name in USUAL_TEXTS]
            encoded = compact_json([result.score, *usual, numbers, result.failed_turn, result.remark])
            items.setdefault(item, [None] * len(runs))[index] = PackedResult(result.score, encoded)
    return items


def _entries(run: LabelledRun, rescore: bool) -> Iterator[tuple[ItemKey, ItemResult]]:
    for task in run.snapshot.conditions:
        saved = run.logged.get(task)
        if task in run.tasks:
            yield from pack_items(task, run.tasks[task], saved.samples_file(task) if saved else None, rescore)
        elif saved:
            yield from other_items(saved, task, run.measures.get(task, []))


def count_items(items: Items) -> Counter[str]:
    """Returns how many items the list holds of each task and of each part. An item's variants count once."""
    counts = Counter(task for task, _, _ in {item.unit_key for item in items})
    in_parts = {(item.task, item.part or "", item.data, item.unit) for item in items}
    return counts + Counter(f"{task}::{part}" for task, part, _, _ in in_parts)


def encoded_entries(items: Items, images: Mapping[UnitKey, int]) -> Iterator[str]:
    """Yields each entry as JSON. `images` gives the number of each item's thumbnail."""
    units: dict[UnitKey, int] = {}
    for item, results in items.items():
        unit = item.unit_key
        head = [item.task, item.id, item.part, item.round, units.setdefault(unit, len(units)), images.get(unit, 0)]
        yield f"[{compact_json(head)},[{','.join(result.encoded if result else 'null' for result in results)}]]"
