"""The page itself. Jinja escapes its tables; items travel as JSON, which the script shows only as text."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2

from lm_eval_ext import __version__
from lm_eval_ext.analysis.formats import figure, metric_label
from lm_eval_ext.analysis.gate import some
from lm_eval_ext.analysis.report.failures import break_down
from lm_eval_ext.analysis.report.items import Attempt, Item, collect_items
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.analysis.report.scores import Scores
from lm_eval_ext.analysis.report.thumbnails import Place, make_thumbnails, place_of

# Chromium loads many short elements much faster than one long one.
PIECE = 100_000
MAX_TEXT = 8000
MAX_ALL_TEXT = 50_000_000


def render(entrants: Sequence[LabelledRun], images: int, rescore: bool = False) -> tuple[str, list[str]]:
    """The HTML, and the notes that it shows."""
    scores, items = Scores(entrants), collect_items(entrants, rescore)
    thumbnails, image_notes = make_thumbnails(entrants, items, images)
    notes = [*scores.caveats(), *_unlogged(entrants, rescore), *image_notes]
    data = _item_data(items, thumbnails) | {
        "runs": [entrant.letter for entrant in entrants],
        "below": [[name, scores.below(name)] for name in scores.keys],
    }
    # Nothing but `<` can end a script element or open a comment in it.
    packed = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    script, style, template = (_asset(f"page.{kind}") for kind in ("js", "css", "html"))
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = lambda value, sign="": figure(value, sign, digits=3)
    html = environment.from_string(template).render(
        version=__version__,
        entrants=entrants,
        scores=scores,
        breakdowns=break_down(scores),
        notes=notes,
        item_count=len(items),
        metric_label=metric_label,
        top_share=lambda tally: max(share for counts in tally.values() for _, share in counts),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        pieces=(packed[start : start + PIECE] for start in range(0, len(packed), PIECE)),
    )
    return html, notes


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _unlogged(entrants: Sequence[LabelledRun], rescore: bool) -> list[str]:
    notes = []
    for entrant in entrants:
        tasks = [task for task in entrant.snapshot.conditions if not entrant.run.samples_file(task)]
        if ours := [task for task in tasks if task in entrant.run.record.tasks and not rescore]:
            notes.append(
                f"{entrant.letter} has no sample log, so no prompts, gold or reasons, for {some(ours)}. "
                "Give lm_eval --log_samples, or the report --rescore."
            )
        if others := [task for task in tasks if task not in entrant.run.record.tasks]:
            notes.append(f"{entrant.letter} has no sample log, so no items, for {some(others)}. Use --log_samples.")
    return notes


def _item_data(items: Mapping[Item, Sequence[Attempt | None]], thumbnails: Mapping[Place, str]) -> dict[str, Any]:
    """Every text is stored once, and named by its place in `texts`."""
    texts: dict[str | None, int] = {None: 0, "": 0}
    dialogues: dict[tuple[str, ...], int] = {(): 0}
    images: dict[str | None, int] = {None: 0}

    def number(text: str | None) -> int:
        return texts.setdefault(text, len(texts) - 1)

    def packed(attempt: Attempt) -> list[Any]:
        return [attempt.score, *map(number, attempt[1:-1]), dialogues.setdefault(attempt.transcript, len(dialogues))]

    rows = [
        [
            *(item.task, item.id, item.part, item.round),
            images.setdefault(thumbnails.get(place_of(item)), len(images)),
            [attempt and packed(attempt) for attempt in attempts],
        ]
        for item, attempts in items.items()
    ]
    transcripts = [list(map(number, dialogue)) for dialogue in dialogues]
    whole = [text for text in texts if text is not None]
    longest = MAX_TEXT
    while longest > 200 and sum(min(len(text), longest) for text in whole) > MAX_ALL_TEXT:
        longest = longest * 3 // 4
    clipped = [text if len(text) <= longest else _clip(text, longest) for text in whole]
    return {"items": rows, "texts": clipped, "dialogues": transcripts, "images": list(images)}


def _clip(text: str, length: int) -> str:
    # The question of a few-shot prompt and the answer of a long reply both stand at the end.
    head, tail = text[: length // 2], text[-(length // 2) :]
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} characters left out …]\n{tail}"
