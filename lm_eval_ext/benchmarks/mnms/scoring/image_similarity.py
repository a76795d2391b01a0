"""How alike two images are: the cosine of their embeddings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PIL.Image import Image

from lm_eval_ext.errors import InputError

# Upstream's `ViT-H-14-378-quickgelu` with `dfn5b` weights, under its name on the Hub.
IMAGE_MODEL = "apple/DFN5B-CLIP-ViT-H-14-378"


@dataclass
class ImageSimilarity:
    """Compares two images by their embeddings. The model is loaded only when two images first differ."""

    model: str = IMAGE_MODEL
    device: str | None = None

    def __call__(self, one: Image, other: Image) -> float:
        if one.size == other.size and one.tobytes() == other.tobytes():
            return 1.0
        import torch

        processor, model = self._loaded
        pixels = processor(images=[one, other], return_tensors="pt").pixel_values.to(model.device)
        with torch.inference_mode():
            output = getattr(model, "get_image_features", model)(pixel_values=pixels)
        first, second = getattr(output, "pooler_output", output).flatten(1)
        return float(torch.cosine_similarity(first, second, dim=0).clamp(0, 1))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from lm_eval_ext.benchmarks.mnms.execution.runners import ToolWeights

        try:
            return ToolWeights(self.model, self.device).pair("AutoImageProcessor", "AutoModel")
        except (OSError, ValueError) as error:
            raise InputError(
                f"Comparing images needs {self.model}, which could not be loaded: {error}\n"
                "Name a folder that holds it, or another image model, with --image-model."
            ) from error
