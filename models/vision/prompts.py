"""From text and images to a vision-language model's inputs, with no image prepared more often than it must be."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from PIL import Image

# How lm-eval's tasks write an image's place.
PLACEHOLDER = "<image>"
# They leave an image's tiling as it is, and skip nearly all of the work.
_SIZES_ONLY = {"do_rescale": False, "do_normalize": False, "resample": Image.Resampling.NEAREST}


def image_hash(image: Image.Image) -> bytes:
    """Equal only for images that a processor cannot tell apart."""
    pixels = image.tobytes()
    return hashlib.sha256(repr((image.mode, image.size, image.getpalette(), image.info)).encode() + pixels).digest()


class PromptEncoder:
    """The checkpoint's processor."""

    def __init__(self, processor: Any, max_side: int | None) -> None:
        self.processor, self.tokenizer, self.max_side = processor, processor.tokenizer, max_side
        # BLIP's processors put in their own.
        self.token = "" if hasattr(processor, "num_query_tokens") else str(getattr(processor, "image_token", ""))
        self.expansion = lru_cache(2**12)(self._expansion)

    def inputs(self, text: str, images: Sequence[Image.Image], **settings: Any) -> Any:
        """All that the processor gives."""
        from lm_eval.models.utils import resize_image

        text = self._with_image_tokens(text, len(images))
        if self.max_side:
            images = [resize_image(image, max_dimension=self.max_side) for image in images]
        settings.setdefault("add_special_tokens", self._needs_bos(text))
        return self.processor(text=[text], images=list(images), return_tensors="pt", **settings)

    def token_ids(self, text: str, images: Sequence[Image.Image]) -> list[int]:
        """The token ids that `inputs` gives, for a processor that only expands each placeholder by the image's size."""
        text = self._with_image_tokens(text, len(images))
        first, *rest = text.split(self.token)
        if len(rest) != len(images):
            raise ValueError(f"A prompt has {len(rest)} of '{self.token}' for {len(images)} images.")
        expanded = "".join(self.expansion(image.size) + after for image, after in zip(images, rest, strict=True))
        return self.tokenizer.encode(first + expanded, add_special_tokens=self._needs_bos(text))

    def token_ids_are_exact(self, text: str, images: Sequence[Image.Image]) -> bool:
        """Whether this is such a processor."""
        expected = self.inputs(text, images)["input_ids"][0].tolist()
        try:
            return self.token_ids(text, images) == expected
        except (TypeError, ValueError, RuntimeError):  # It needs real pixels, or writes its places otherwise.
            return False

    def _expansion(self, size: tuple[int, int]) -> str:
        ids = self.inputs(self.token, [Image.new("RGB", size)], add_special_tokens=False, **_SIZES_ONLY)["input_ids"]
        return self.tokenizer.decode(ids[0], skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def _with_image_tokens(self, text: str, images: int) -> str:
        text = text.replace(PLACEHOLDER, self.token)
        return text if self.token in text or self.processor.chat_template else self.token * images + text

    def _needs_bos(self, text: str) -> bool:
        """A chat template has often written the opening token already."""
        return not text.startswith(self.tokenizer.bos_token or "\0")
