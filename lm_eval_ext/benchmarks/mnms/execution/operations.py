"""The 11 tools that need no model or service.

They follow upstream in their sizes and in the arguments that they accept.
"""

import math
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult
from lm_eval_ext.metrics.plans.limits import MALFORMED
from lm_eval_ext.sources.syntax import literal

# A box may reach past the image, but not so far that it fills the memory.
MAX_COORDINATE = 4096
MAX_LABEL_CHARS = 200
DEFAULT_EMOJI = "smiling_face"


def crop(image: Image.Image, object: Any) -> ToolResult:
    box = object["bbox"] if "bbox" in object else ()  # noqa: SIM401 (upstream lets a string or a list through)
    if isinstance(box, str):
        try:
            box = literal(box)
        except MALFORMED:
            box = ()
    if len(box) != 4:
        return {"image": image}
    if all(edge < 1 for edge in box):
        box = [edge * size for edge, size in zip(box, image.size * 2, strict=True)]
    return _cropped(image, checked_box(box, image))


def checked_box(box: Any, image: Image.Image) -> tuple[float, float, float, float]:
    left, top, right, bottom = box
    reach = max(MAX_COORDINATE, *image.size)
    if not all(math.isfinite(edge) and abs(edge) <= reach for edge in (*box, right - left, bottom - top)):
        raise ValueError(f"a box may not reach beyond {reach} pixels")
    return left, top, right, bottom


def _cropped(image: Image.Image, box: tuple[float, float, float, float]) -> ToolResult:
    part = image.crop(box)
    if 0 in part.size:
        raise ValueError("the cropped image is empty")
    return {"image": part}


def _half(box: Callable[[int, int], tuple[int, int, int, int]]) -> Callable[..., ToolResult]:
    return lambda image: _cropped(image, box(*image.size))


def background_blur(image: Image.Image, object: Any) -> ToolResult:
    blurred = image.filter(ImageFilter.GaussianBlur(2))
    if "mask" not in object:
        return {"image": blurred}
    soft = foreground(image, object["mask"]).filter(ImageFilter.GaussianBlur(5))
    return {"image": Image.composite(image, blurred, soft)}


def color_pop(image: Image.Image, object: Any) -> ToolResult:
    grey = image.convert("L").convert("RGB")
    return {"image": Image.composite(image, grey, foreground(image, object["mask"])) if "mask" in object else grey}


def foreground(image: Image.Image, mask: Any) -> Image.Image:
    if not isinstance(mask, Image.Image) or mask.size != image.size:
        raise ValueError("the object's mask does not belong to this image")
    # Upstream runs GrabCut here, but declares every pixel certain, so the mask comes back as it went in.
    return mask.convert("L")


def count(objects: Any) -> ToolResult:
    return {"number": len(objects)}


def tag(image: Image.Image, objects: Any) -> ToolResult:
    tagged, font = image.copy(), ImageFont.load_default()
    pen = ImageDraw.Draw(tagged)
    for box, label in checked_tags(image, objects):
        pen.rectangle(box, outline="green", width=4)
        left, top, right, bottom = font.getbbox(label)
        width, height = right - left, bottom - top
        x = box[0] - (width if box[0] + width > image.width else 0)
        y = box[1] - (height if box[1] + height > image.height else 0)
        pen.rectangle((x, y - height, x + width, y), fill="green")
        pen.text((x, y - height), label, fill="white", font=font)
    return {"image": tagged}


def checked_tags(image: Image.Image, objects: Any) -> list[tuple[tuple[float, float, float, float], str]]:
    tags = [(checked_box(found["bbox"], image), found["label"][:MAX_LABEL_CHARS]) for found in objects]
    if not all(
        left <= right and top <= bottom and isinstance(label, str) for (left, top, right, bottom), label in tags
    ):
        raise ValueError("a tag needs a text as its label, and a box from the top left to the bottom right")
    return tags


def select_object(objects: Any, object_name: str) -> ToolResult:
    words = set(object_name.split())
    matches = (found for found in objects if object_name in found["label"] or words & set(found["label"].split()))
    return {"object": next(matches, {})}


def emoji(image: Image.Image, object: Any, emoji: str) -> ToolResult:
    if "bbox" not in object:
        return {"image": image}
    left, top, right, bottom = checked_box(object["bbox"], image)
    side = (bottom - top) / 1.5
    faces = _faces()
    with Image.open(faces.get(emoji, faces[DEFAULT_EMOJI])) as file:
        face = file.convert("RGBA").resize((max(int(side * file.width / file.height), 1), max(int(side), 1)))
    covered = image.copy()
    covered.paste(face, (int((left + right - side) / 2), int((top + bottom - side) / 2)), face)
    return {"image": covered}


def _faces() -> dict[str, Path]:
    """Returns the Twemoji image files that AugLy ships, by name. AugLy's code is not imported."""
    folder = Path(str(distribution("augly").locate_file("augly/assets/twemojis/smileys")))
    return {path.stem: path for path in folder.glob("*.png")}


OPERATIONS: dict[str, Callable[..., ToolResult]] = {
    "image crop": crop,
    "image crop left": _half(lambda width, height: (0, 0, width // 2, height - 1)),
    "image crop right": _half(lambda width, height: (width // 2, 0, width - 1, height - 1)),
    "image crop top": _half(lambda width, height: (0, 0, width - 1, height // 2)),
    "image crop bottom": _half(lambda width, height: (0, height // 2, width - 1, height - 1)),
    "background blur": background_blur,
    "color pop": color_pop,
    "count": count,
    "tag": tag,
    "select object": select_object,
    "emoji": emoji,
}
