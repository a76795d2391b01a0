"""Renders the report's HTML.

Jinja escapes the tables. The items are embedded as JSON, which the page's script shows only as text.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2

from lm_eval_ext import __version__
from lm_eval_ext.analysis.display import format_number, join_truncated, metric_label
from lm_eval_ext.analysis.report.failures import failure_breakdowns
from lm_eval_ext.analysis.report.items import ItemKey, ItemResult, collect_items
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.analysis.report.scores import ScoreTree
from lm_eval_ext.analysis.report.thumbnails import ImageKey, image_key, make_thumbnails

# The JSON is split over many script elements, because Chromium loads those much faster than one long element.
DATA_CHUNK_CHARACTERS = 100_000
MAX_TEXT = 8000
MAX_ALL_TEXT = 50_000_000


def render(runs: Sequence[LabelledRun], images: int, rescore: bool = False) -> tuple[str, list[str]]:
    """Returns the page's HTML and the notes that it shows. `images` is the most thumbnails to include."""
    scores, items = ScoreTree(runs), collect_items(runs, rescore)
    thumbnails, image_notes = make_thumbnails(runs, items, images)
    notes = [*scores.setting_differences(), *_missing_log_notes(runs, rescore), *image_notes]
    data = _item_data(items, thumbnails) | {
        "runs": [run.letter for run in runs],
        "subtrees": [[name, scores.subtree(name)] for name in scores.measures],
    }
    # Nothing but `<` can end a script element or open a comment in it.
    packed = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    script, style, template = (_asset(f"page.{kind}") for kind in ("js", "css", "html"))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["format_number"] = lambda value, sign="": format_number(value, sign, digits=3)
    html = environment.from_string(template).render(
        version=__version__,
        runs=runs,
        scores=scores,
        breakdowns=failure_breakdowns(scores),
        notes=notes,
        item_count=len(items),
        metric_label=metric_label,
        top_share=lambda counts_by_label: max(share for counts in counts_by_label.values() for _, share in counts),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data_chunks=(
            packed[start : start + DATA_CHUNK_CHARACTERS] for start in range(0, len(packed), DATA_CHUNK_CHARACTERS)
        ),
    )
    return html, notes


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _missing_log_notes(runs: Sequence[LabelledRun], rescore: bool) -> list[str]:
    notes = []
    for run in runs:
        tasks = [task for task in run.snapshot.conditions if not run.saved.samples_file(task)]
        if pack_tasks := [task for task in tasks if task in run.saved.record.tasks and not rescore]:
            notes.append(
                f"{run.letter} has no sample log, so no prompts, gold or reasons, for {join_truncated(pack_tasks)}. "
                "Give lm_eval --log_samples, or the report --rescore."
            )
        if other_tasks := [task for task in tasks if task not in run.saved.record.tasks]:
            notes.append(
                f"{run.letter} has no sample log, so no items, for {join_truncated(other_tasks)}. Use --log_samples."
            )
    return notes


def _item_data(
    items: Mapping[ItemKey, Sequence[ItemResult | None]], thumbnails: Mapping[ImageKey, str]
) -> dict[str, Any]:
    """Returns the items in the form that `page.js` reads.

    Each distinct text, transcript and image is stored once, and items refer to it by its index. Index 0 means that
    there is none.
    """
    texts: dict[str | None, int] = {None: 0, "": 0}
    transcript_indices: dict[tuple[str, ...], int] = {(): 0}
    images: dict[str | None, int] = {None: 0}

    def text_index(text: str | None) -> int:
        return texts.setdefault(text, len(texts) - 1)

    def packed(result: ItemResult) -> list[Any]:
        return [
            result.score,
            *map(text_index, result[1:-1]),
            transcript_indices.setdefault(result.transcript, len(transcript_indices)),
        ]

    rows = [
        [
            *(item.task, item.id, item.part, item.round),
            images.setdefault(thumbnails.get(image_key(item)), len(images)),
            [result and packed(result) for result in results],
        ]
        for item, results in items.items()
    ]
    transcripts = [list(map(text_index, transcript)) for transcript in transcript_indices]
    full_texts = [text for text in texts if text is not None]
    longest = MAX_TEXT
    while longest > 200 and sum(min(len(text), longest) for text in full_texts) > MAX_ALL_TEXT:
        longest = longest * 3 // 4
    truncated = [text if len(text) <= longest else _truncate_middle(text, longest) for text in full_texts]
    return {"items": rows, "texts": truncated, "transcripts": transcripts, "images": list(images)}


def _truncate_middle(text: str, length: int) -> str:
    # The end is kept, because it holds the question of a few-shot prompt and the answer of a long reply.
    head, tail = text[: length // 2], text[-(length // 2) :]
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} characters left out …]\n{tail}"
