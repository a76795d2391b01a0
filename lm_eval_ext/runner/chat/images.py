"""Puts images into a conversation, for a processor's template or for a chat API, and counts their tokens."""

import base64
import io
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from lm_eval_ext.api import Message

# How lm-eval's multimodal models expect an image's place to be written.
PLACEHOLDER = "<image>"
# The number of tokens that images add to a prompt, for each model and each combination of image sizes.
_added_tokens: WeakKeyDictionary[Any, dict[tuple[Any, ...], int]] = WeakKeyDictionary()


def for_template(processor: Any, messages: Sequence[Message], images: int) -> list[Message]:
    if images:
        tokens = {str(getattr(processor, name, None) or PLACEHOLDER) for name in ("image_token", "boi_token")}
        messages = [{**m, "content": _with_image_tokens_broken(m["content"], {PLACEHOLDER, *tokens})} for m in messages]
    if getattr(processor, "chat_template", None):
        return _in_parts(messages, [{"type": "image"}] * images)
    first = _first_user(messages) if images else None
    opening = f"{PLACEHOLDER}\n" * images
    return [{**m, "content": opening + m["content"]} if index == first else m for index, m in enumerate(messages)]


def for_api(messages: Sequence[Message], images: Sequence[Any]) -> list[Message]:
    if not images:
        return list(messages)
    first = _first_user(messages)
    parts = [{"type": "image_url", "image_url": {"url": _data_url(image)}} for image in images]
    # Some servers take a list of parts only from the user.
    return [_in_parts([m], parts)[0] if index == first else m for index, m in enumerate(messages)]


def prompt_length(lm: Any, text: str, images: Sequence[Any]) -> int:
    """Returns the tokens of a prompt with its images. The processor runs only once for each size of image."""
    added, sizes = _added_tokens.setdefault(lm, {}), tuple(image.size for image in images)
    words = len(lm.tok_encode(text))
    if sizes not in added:
        added[sizes] = _exact_length(lm, text, images) - words
    return words + added[sizes]


def _exact_length(lm: Any, text: str, images: Sequence[Any]) -> int:
    if hasattr(lm, "prompt_length"):
        return lm.prompt_length(text, images)
    from lm_eval.models.utils import resize_image

    resized = [resize_image(image, lm.image_width, lm.image_height, lm.image_max_side) for image in images]
    return lm.tok_batch_multimodal_encode([text], [resized])["input_ids"].shape[1]


def _with_image_tokens_broken(text: str, tokens: set[str]) -> str:
    """A question or an earlier reply that spells an image token must not count as an image."""
    for token in tokens:
        text = text.replace(token, f"{token[0]} {token[1:]}")
    return text


def _first_user(messages: Sequence[Message]) -> int | None:
    return next((index for index, message in enumerate(messages) if message["role"] == "user"), None)


def _in_parts(messages: Sequence[Message], images: Sequence[dict[str, Any]]) -> list[Message]:
    first = _first_user(messages)
    return [
        {**m, "content": [*(images if index == first else ()), {"type": "text", "text": m.get("content") or ""}]}
        for index, m in enumerate(messages)
    ]


def _data_url(image: Any) -> str:
    """Encodes the image as PNG, so that the model sees the very pixels that a local one would."""
    buffer = io.BytesIO()
    image.save(buffer, format="PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
