"""Renders the report's HTML.

Jinja escapes the tables. The items are embedded as JSON, which the page's script shows only as text.
"""

import base64
import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2

from lm_eval_ext import __version__
from lm_eval_ext.analysis.display import format_number
from lm_eval_ext.analysis.report import caveats, notes
from lm_eval_ext.analysis.report.comparisons import Change, setting_differences
from lm_eval_ext.analysis.report.failures import failure_breakdowns
from lm_eval_ext.analysis.report.items import collect_items, compact_json, count_items, encoded_entries
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.analysis.report.leaderboard import leaderboard
from lm_eval_ext.analysis.report.score_tree import ScoreTree
from lm_eval_ext.analysis.report.scores import ScoreRow, other_metrics, score_rows
from lm_eval_ext.analysis.report.text_table import MAX_TEXT, TextTable
from lm_eval_ext.analysis.report.thumbnails import make_thumbnails
from lm_eval_ext.sources.files import replacing

# The JSON is split over many script elements, because Chromium loads those much faster than one long element.
DATA_CHUNK_CHARACTERS = 100_000
# The page's one script is these files, in this order.
SCRIPTS = ("data.js", "item_view.js", "search.js", "score_table.js", "item_list.js", "address.js")


def write_report(runs: Sequence[LabelledRun], output: Path, images: int, rescore: bool = False) -> list[str]:
    """Writes the page atomically, and returns the notes that it shows. `images` is the most thumbnails to include."""
    tree = ScoreTree(runs)
    rows = score_rows(tree)
    # The spool lies beside the output, because the system's temporary folder is often in memory.
    with replacing(output) as partial, tempfile.TemporaryFile(dir=partial.parent) as spool:
        texts = TextTable(spool)
        items = collect_items(runs, texts, rescore)
        thumbnails, image_notes = make_thumbnails(runs, items, images)
        shown_notes = [*setting_differences(runs), *notes.missing_logs(runs, rescore), *image_notes]
        if (longest := texts.longest_kept()) < MAX_TEXT:
            shown_notes.append(f"Texts are cut beyond {longest:,} characters. A report on fewer items keeps more.")
        data = {
            "runs": (compact_json([run.letter, run.name, run.colour]) for run in runs),
            "subtrees": (compact_json([name, tree.subtree(name)]) for name in tree.measures),
            "changes": (compact_json(_change_labels(row)) for row in rows),
            "images": map(compact_json, [None, *thumbnails.values()]),
            "items": encoded_entries(items, {key: number for number, key in enumerate(thumbnails, 1)}),
            "texts": map(compact_json, texts),
        }
        script = "\n".join(['"use strict";', *map(_asset, SCRIPTS)])
        pieces = _template().generate(
            runs=runs,
            roots=tree.roots,
            rows=rows,
            ranking=leaderboard(tree),
            other_metrics=other_metrics(tree),
            breakdowns=failure_breakdowns(tree),
            item_counts=_row_counts(tree, count_items(items)),
            diagnoses=list(notes.diagnoses(runs)),
            notes=shown_notes,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data_chunks=_chunks(_json_pieces(data)),
        )
        # A reply can hold half a surrogate pair. It is written as a backslash escape, which JSON reads back unchanged.
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(pieces)
    return shown_notes


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _template() -> jinja2.Template:
    loader = jinja2.FunctionLoader(_asset)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"number": _number, "thousands": "{:,}".format, "seconds": caveats.describe_seconds}
    environment.globals |= {"version": __version__, "mark_meanings": caveats.MARK_MEANINGS, "address": _address}
    return environment.get_template("page.html")


def _number(value: float | None, sign: str = "") -> str:
    return format_number(value, sign, digits=3)


def _address(**filters: Any) -> str:
    """Returns the address at which the page lists the items that pass the given filters."""
    return "#" + urlencode(filters, errors="replace")


def _row_counts(tree: ScoreTree, counts: Counter[str]) -> dict[str, int]:
    """Returns how many items the list opens for each row of the scores, given the counts of tasks and parts."""
    return {
        name: sum(counts[below] for below in tree.subtree(name) if below == name or tree.headline(below).part is None)
        for name in tree.measures
    }


def _change_labels(row: ScoreRow) -> list[list[list[str] | None]]:
    """Returns, for each run and each reference, the change's text, its interval's text and its CSS class."""

    def labels(change: Change) -> list[str]:
        interval = " to ".join(_number(end, "+") for end in change.interval or ())
        direction = row.measure.higher_is_better
        if not change.is_clear or direction is None:
            return [_number(change.value, "+"), interval, "quiet"]
        return [_number(change.value, "+"), interval, "better" if (change.value > 0) == direction else "worse"]

    return [[labels(change) if change else None for change in cell.changes] if cell else [] for cell in row.cells]


def _json_pieces(arrays: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """Yields, piece by piece, the JSON of an object of arrays, given the JSON of each array's elements."""
    for position, (name, elements) in enumerate(arrays.items()):
        yield f'{"," if position else "{"}"{name}":['
        yield from (f",{element}" if index else element for index, element in enumerate(elements))
        yield "]"
    yield "}"


def _chunks(pieces: Iterable[str]) -> Iterator[str]:
    """Joins pieces of JSON into chunks that are safe inside a script element."""
    batch, size = [], 0
    for piece in pieces:
        # Nothing but `<` can end a script element or open a comment in it.
        batch.append(piece.replace("<", "\\u003c"))
        size += len(piece)
        if size >= DATA_CHUNK_CHARACTERS:
            yield "".join(batch)
            batch, size = [], 0
    yield "".join(batch)
