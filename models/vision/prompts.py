"""Turns text and images into a vision-language model's inputs, and avoids processing pixels where it can."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from PIL import Image

# lm-eval's tasks mark an image's place in a prompt with this text.
PLACEHOLDER = "<image>"
# These processor settings keep an image's tiling, and so its tokens, but skip nearly all work on its pixels.
_SIZES_ONLY = {"do_rescale": False, "do_normalize": False, "resample": Image.Resampling.NEAREST}


def image_hash(image: Image.Image) -> bytes:
    """Returns a hash that is equal only for images that a processor cannot tell apart."""
    pixels = image.tobytes()
    return hashlib.sha256(repr((image.mode, image.size, image.getpalette(), image.info)).encode() + pixels).digest()


class PromptEncoder:
    """Encodes prompts with the checkpoint's processor."""

    def __init__(self, processor: Any, max_side: int | None) -> None:
        self.processor, self.tokenizer, self.max_side = processor, processor.tokenizer, max_side
        # BLIP's processors insert their own image tokens.
        self.token = "" if hasattr(processor, "num_query_tokens") else str(getattr(processor, "image_token", ""))
        self.expansion = lru_cache(2**12)(self._expansion)

    def inputs(self, text: str, images: Sequence[Image.Image], **settings: Any) -> Any:
        """Returns the processor's full output, pixels included."""
        from lm_eval.models.utils import resize_image

        text = self._with_image_tokens(text, len(images))
        if self.max_side:
            images = [resize_image(image, max_dimension=self.max_side) for image in images]
        settings.setdefault("add_special_tokens", self._needs_bos(text))
        return self.processor(text=[text], images=list(images), return_tensors="pt", **settings)

    def token_ids(self, text: str, images: Sequence[Image.Image]) -> list[int]:
        """Returns the token ids without processing pixels, assuming that an image's size decides its tokens."""
        text = self._with_image_tokens(text, len(images))
        first, *rest = text.split(self.token)
        if len(rest) != len(images):
            raise ValueError(f"A prompt has {len(rest)} of '{self.token}' for {len(images)} images.")
        expanded = "".join(self.expansion(image.size) + after for image, after in zip(images, rest, strict=True))
        return self.tokenizer.encode(first + expanded, add_special_tokens=self._needs_bos(text))

    def token_ids_are_exact(self, text: str, images: Sequence[Image.Image]) -> bool:
        """Returns whether `token_ids` agrees with the processor on this prompt."""
        expected = self.inputs(text, images)["input_ids"][0].tolist()
        try:
            return self.token_ids(text, images) == expected
        # The processor needs real pixels, or marks images in another way.
        except (TypeError, ValueError, RuntimeError):
            return False

    def _expansion(self, size: tuple[int, int]) -> str:
        """Returns the text that the processor puts in place of one image of this size."""
        ids = self.inputs(self.token, [Image.new("RGB", size)], add_special_tokens=False, **_SIZES_ONLY)["input_ids"]
        return self.tokenizer.decode(ids[0], skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def _with_image_tokens(self, text: str, images: int) -> str:
        text = text.replace(PLACEHOLDER, self.token)
        return text if self.token in text or self.processor.chat_template else self.token * images + text

    def _needs_bos(self, text: str) -> bool:
        """Returns whether the text lacks the beginning-of-sequence token, which a chat template has often written."""
        return not text.startswith(self.tokenizer.bos_token or "\0")
