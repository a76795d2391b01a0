"""Tools that refuse the arguments which the real ones refuse, and give a fixed value of each output's type."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult
from lm_eval_ext.benchmarks.mnms.execution.media import IMAGE_SUFFIXES
from lm_eval_ext.benchmarks.mnms.execution.operations import OPERATIONS, checked_box, checked_tags, foreground
from lm_eval_ext.benchmarks.mnms.execution.queries import QUERIES
from lm_eval_ext.benchmarks.mnms.tools import TOOLS

SIZE = (128, 128)
LABEL = "simulated object"
# These tools have fixed outputs, because the next tool may read their text as numbers.
FIXED: dict[str, ToolResult] = {
    "get location": {"lon": "12.5", "lat": "41.9"},
    "love calculator": {"number": "64", "message": "simulated verdict"},
    "get weather": {"objects": [{"timepoint": hours, "weather": "clearday", "temp2m": 18} for hours in (3, 6)]},
}


class SimulatedTools:
    def image(self, name: str, path: Path | None) -> Image.Image:
        if not name.lower().endswith(IMAGE_SUFFIXES):
            raise ValueError(f"{name} is not an image")
        return Image.new("RGB", SIZE)

    def document(self, name: str, path: Path | None) -> str:
        return "simulated document"

    def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        if TOOLS[tool].kind == "operation":
            return _operate(tool, arguments)
        if tool in QUERIES:
            QUERIES[tool](**arguments)
        if tool in FIXED:
            return FIXED[tool]
        image = arguments.get("image") or Image.new("RGB", SIZE)
        objects: list[dict[str, Any]] = [
            {"label": LABEL, "bbox": [edge, edge, edge + 64, edge + 64]} for edge in (8, 48)
        ]
        if tool == "image segmentation":
            objects = [found | {"mask": Image.new("L", image.size)} for found in objects]
        values = {"text": f"simulated output of {tool}", "image": image, "objects": objects}
        return {key: values[kind] for key, kind in TOOLS[tool].outputs.items()}


def _check_mask(image: Image.Image, object: Any) -> None:
    if "mask" in object:
        foreground(image, object["mask"])


_PAINTING: dict[str, Callable[..., Any]] = {
    "background blur": _check_mask,
    "color pop": _check_mask,
    "tag": checked_tags,
    "emoji": lambda image, object, emoji: "bbox" in object and checked_box(object["bbox"], image),
}


def _operate(tool: str, arguments: dict[str, Any]) -> ToolResult:
    """Runs the real operation on a blank image. Operations that paint are slow, so only their arguments are checked."""
    if tool in _PAINTING:
        _PAINTING[tool](**arguments)
        return {"image": arguments["image"]}
    result = OPERATIONS[tool](**arguments)
    if tool == "select object" and not result["object"]:
        # Whatever the plan looks for is taken to be in the image.
        simulated = (found for found in arguments["objects"] if found["label"] == LABEL)
        return {"object": next((found | {"label": arguments["object_name"]} for found in simulated), {})}
    return result
