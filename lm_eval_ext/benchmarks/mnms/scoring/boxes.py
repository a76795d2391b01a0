"""Average precision of boxes at an overlap of 0.5, by COCO's rules for one image."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, TypeAlias

import msgspec

# A box is its left, top, width and height, truncated to whole pixels as in upstream.
Box: TypeAlias = tuple[int, int, int, int]

MIN_OVERLAP = 0.5
MAX_DETECTIONS = 100
RECALLS = [step * 0.01 for step in range(101)]


class Detection(msgspec.Struct):
    label: str
    bbox: tuple[float, float, float, float]
    score: float = 1.0


def average_precision(gold: Any, predicted: Any) -> float:
    """Returns the mean average precision over the gold's labels. Objects that lack a label or a box are ignored."""
    wanted, given = _boxes(gold), _boxes(predicted)
    return fmean([_of_label(boxes, given.get(label, [])) for label, boxes in wanted.items()] or [0])


def _boxes(objects: Any) -> dict[str, list[Box]]:
    """Returns the boxes by label, in order of falling confidence."""
    readable = []
    for entry in objects if isinstance(objects, list) else [objects]:
        try:
            found = msgspec.convert(entry, Detection)
            left, top, right, bottom = found.bbox
            readable.append((found, (int(left), int(top), int(right - left), int(bottom - top))))
        except (ValueError, OverflowError, msgspec.ValidationError):
            continue
    boxes: dict[str, list[Box]] = {}
    for found, box in sorted(readable, key=lambda pair: -pair[0].score):
        boxes.setdefault(found.label, []).append(box)
    return boxes


def _of_label(gold: Sequence[Box], predicted: Sequence[Box]) -> float:
    unmatched = list(reversed(gold))  # Of equal overlaps, COCO takes the last.
    curve = []
    for rank, box in enumerate(predicted[:MAX_DETECTIONS], 1):
        best = max(unmatched, key=lambda other: _overlap(box, other), default=None)
        if best and _overlap(box, best) >= MIN_OVERLAP:
            unmatched.remove(best)
            hits = len(gold) - len(unmatched)
            curve.append((hits / len(gold), hits / rank))
    return fmean(max((precision for recall, precision in curve if recall >= level), default=0) for level in RECALLS)


def _overlap(one: Box, other: Box) -> float:
    width, height = (
        max(min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]) - max(one[axis], other[axis]), 0)
        for axis in (0, 1)
    )
    return width * height / (one[2] * one[3] + other[2] * other[3] - width * height or 1)
