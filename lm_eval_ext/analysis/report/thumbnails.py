"""Makes thumbnails of the images of those items that a reader is most likely to open."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lm_eval_ext.analysis.report.item_result import UnitKey
from lm_eval_ext.analysis.report.items import Items
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.api import Image
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.results.record import TaskRecord

MAX_SIDE_PIXELS = 256


def make_thumbnails(runs: Sequence[LabelledRun], items: Items, limit: int) -> tuple[dict[UnitKey, str], list[str]]:
    """Returns at most `limit` thumbnails as data URLs, and notes on the images that were left out."""
    records = {
        (name, record.signature.data): record
        for run in reversed(runs)
        for name, record in run.tasks.items()
        if record.pictures
    }
    keys = _by_priority({item: results for item, results in items.items() if (item.task, item.data) in records})
    wanted = defaultdict(set)
    for task, data, unit in keys[:limit]:
        wanted[task, data].add(unit)
    thumbnails, notes = {}, []
    if len(wanted) > 3:
        log.info("Reading images from %d data sets. --images 0 skips this.", len(wanted))
    for (task, data), units in wanted.items():
        try:
            images = _load_images(records[task, data], units)
            if not images:
                raise InputError("they are not in its data folder.")
            with ThreadPoolExecutor(4) as executor:
                urls = zip(images, executor.map(_thumbnail, images.values()), strict=True)
                thumbnails.update({(task, data, unit): url for unit, url in urls})
        except (InputError, OSError) as error:
            notes.append(f"No images for {task}: {str(error).splitlines()[0]}")
    if len(keys) > limit > 0:
        notes.append(f"{limit:,} of {len(keys):,} images are included, first those on which the runs differ or fail.")
    return thumbnails, notes


def _by_priority(items: Items) -> list[UnitKey]:
    """Returns the images of items on which the runs differ, then those of failed items, then the rest.

    Within each of the three, the tasks take turns.
    """
    priorities: dict[UnitKey, int] = {}
    for item, results in items.items():
        scores = {result.score or 0.0 for result in results if result}
        priority = 0 if len(scores) > 1 else 1 if min(scores) < 1 else 2
        priorities[item.unit_key] = min(priority, priorities.get(item.unit_key, priority))
    seen: Counter[tuple[str, int]] = Counter()
    order = {}
    for key, priority in priorities.items():
        seen[key[0], priority] += 1
        order[key] = priority, seen[key[0], priority]
    return sorted(order, key=order.__getitem__)


def _load_images(record: TaskRecord, units: set[str]) -> dict[str, Image]:
    """Returns the images of the given items, from the task's data on this machine."""
    from lm_eval_ext import catalog
    from lm_eval_ext.results.reload import reload_task

    is_local = record.data_dir == "sample" or (record.data_dir and Path(record.data_dir).exists())
    if not is_local and not catalog.definition(record.signature.task).benchmark.locate().root.is_dir():
        raise InputError("its data is not on this machine.")
    benchmark_task = reload_task(record)
    return {
        item.id: image for item in benchmark_task.items if item.id in units and (image := benchmark_task.image(item))
    }


def _thumbnail(image: Image) -> str:
    thumbnail = image.load().convert("RGB")
    thumbnail.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    file = io.BytesIO()
    thumbnail.save(file, "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
