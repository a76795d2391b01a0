"""Small copies of the items' images, for those items that a reader is most likely to open."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lm_eval_ext.analysis.report.items import Attempt, Item
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.api import Image
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.results.record import TaskRecord

SIDE = 256
# A task, its data and one of its items. An item's copies and rounds share an image.
Place = tuple[str, str, str]


def place_of(item: Item) -> Place:
    return item.task, item.data, item.unit


def make_thumbnails(
    entrants: Sequence[LabelledRun], items: Mapping[Item, Sequence[Attempt | None]], most: int
) -> tuple[dict[Place, str], list[str]]:
    """Images as data URLs, and notes on those left out."""
    records = {
        (name, record.signature.data): record
        for entrant in reversed(entrants)
        for name, record in entrant.run.record.tasks.items()
        if record.pictures
    }
    places = _by_interest({item: found for item, found in items.items() if (item.task, item.data) in records})
    wanted = defaultdict(set)
    for task, data, unit in places[:most]:
        wanted[task, data].add(unit)
    thumbnails, notes = {}, []
    if len(wanted) > 3:
        log.info("Reading images from %d data sets. --images 0 skips this.", len(wanted))
    for (task, data), units in wanted.items():
        try:
            pictures = _pictures(records[task, data], units)
            if not pictures:
                raise InputError("they are not in its data folder.")
            with ThreadPoolExecutor(4) as pool:
                found = zip(pictures, pool.map(_thumbnail, pictures.values()), strict=True)
                thumbnails.update({(task, data, unit): url for unit, url in found})
        except (InputError, OSError) as error:
            notes.append(f"No images for {task}: {str(error).splitlines()[0]}")
    if len(places) > most > 0:
        notes.append(f"{most:,} of {len(places):,} images are included, first those on which the runs differ or fail.")
    return thumbnails, notes


def _by_interest(items: Mapping[Item, Sequence[Attempt | None]]) -> list[Place]:
    """Disagreements, then failures, then the rest. Within each, the tasks take turns."""
    interest: dict[Place, int] = {}
    for item, attempts in items.items():
        scores = {attempt.score or 0.0 for attempt in attempts if attempt}
        level = 0 if len(scores) > 1 else 1 if min(scores) < 1 else 2
        interest[place_of(item)] = min(level, interest.get(place_of(item), level))
    seen: Counter[tuple[str, int]] = Counter()
    order = {}
    for place, level in interest.items():
        seen[place[0], level] += 1
        order[place] = level, seen[place[0], level]
    return sorted(order, key=order.__getitem__)


def _pictures(record: TaskRecord, units: set[str]) -> dict[str, Image]:
    from lm_eval_ext.runner.saved import reopen
    from lm_eval_ext.sources.source import locate

    at_hand = record.data_dir == "sample" or (record.data_dir and Path(record.data_dir).exists())
    if not at_hand and not locate(record.benchmark).root.is_dir():
        raise InputError("its data is not on this machine.")
    exam = reopen(record)
    return {item.id: picture for item in exam.items if item.id in units and (picture := exam.picture(item))}


def _thumbnail(picture: Image) -> str:
    image = picture.load().convert("RGB")
    image.thumbnail((SIDE, SIDE))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
