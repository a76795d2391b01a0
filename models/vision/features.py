"""Computes and caches image features: the embeddings that a vision-language model passes to its text decoder."""

import copy
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any

import torch

from lm_eval_ext.models.engine.model_runner import override_forwards
from lm_eval_ext.models.text_decoder import text_decoder

MAX_CACHE_BYTES = 128 * 2**20
# These vision towers take a batch of image tiles, and treat each tile by itself.
TILED_TOWERS = ("Idefics2VisionTransformer", "Idefics3VisionTransformer", "SmolVLMVisionTransformer")


class _DecoderReached(Exception):
    """Ends a forward pass just before the text decoder runs."""


def image_token_id(config: Any) -> int | None:
    return next((v for name in ("image_token_id", "image_token_index") if (v := getattr(config, name, None))), None)


def image_features(model: Any, inputs: Mapping[str, Any]) -> torch.Tensor | None:
    """Returns the input embeddings at the image's tokens.

    It returns None if the image also reaches the decoder in another way: through positions in several dimensions, a
    mask that is not causal, cross-attention, or deeper layers. The engine cannot run such a model.
    """
    decoder, token = text_decoder(model), image_token_id(model.config)
    if decoder is model or token is None or not _runs_on_embeddings(model):
        return None
    passed: dict[str, Any] = {}

    # A CPU gains nothing from a batch of tiles, whose activations take more memory than a small model.
    tiled = (it for it in model.modules() if type(it).__name__ in TILED_TOWERS and model.device.type == "cpu")
    towers: dict[torch.nn.Module, Any] = {tower: partial(_tile_by_tile, tower.forward) for tower in tiled}

    def intercept(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        passed.update(kwargs, positional=args)
        raise _DecoderReached

    with (
        decoder.register_forward_pre_hook(intercept, with_kwargs=True),
        suppress(_DecoderReached),
        override_forwards(towers),
    ):
        model(**inputs, use_cache=False)
    embeddings, ids = passed.pop("inputs_embeds", None), inputs["input_ids"]
    if embeddings is None or embeddings.shape[:2] != ids.shape or not _has_only_text_arguments(passed, ids.shape[1]):
        return None
    # The rows are picked on the host, because a card would compile each number of them.
    text_embeddings, embeddings = (
        model.get_input_embeddings()(ids * (ids != token)).to(embeddings).cpu(),
        embeddings.cpu(),
    )
    at_image = ids.cpu() == token
    is_plain = at_image.any() and torch.equal(embeddings[~at_image], text_embeddings[~at_image])
    return embeddings[at_image] if is_plain else None


def _tile_by_tile(forward: Callable[..., Any], pixel_values: torch.Tensor, **options: Any) -> Any:
    tiles = zip(pixel_values.split(1), options.pop("patch_attention_mask").split(1), strict=True)
    outputs = [forward(pixel_values=pixels, patch_attention_mask=mask, **options) for pixels, mask in tiles]
    return type(outputs[0])(last_hidden_state=torch.cat([output.last_hidden_state for output in outputs]))


def _runs_on_embeddings(model: Any) -> bool:
    unwrapped = model.get_base_model() if hasattr(model, "peft_config") and hasattr(model, "get_base_model") else model
    parameters = inspect.signature(unwrapped.forward).parameters
    return "inputs_embeds" in parameters and all(p.default is None for n, p in parameters.items() if "pixel" in n)


def _has_only_text_arguments(passed: dict[str, Any], length: int) -> bool:
    """Returns whether the decoder's other arguments are those that text alone would give it."""
    plain = {"attention_mask": [1] * length, "position_ids": list(range(length)), "cache_position": list(range(length))}
    return all(
        value.flatten().tolist() == plain.get(name)
        if isinstance(value, torch.Tensor)
        else value in (None, ()) or isinstance(value, int)
        for name, value in passed.items()
    )


class FeatureCache:
    """Keeps the features of the most recently used images in host memory."""

    def __init__(self) -> None:
        self._features: OrderedDict[bytes, torch.Tensor] = OrderedDict()
        self._bytes = 0

    def get(self, image_hash: bytes, encode: Callable[[], torch.Tensor]) -> torch.Tensor:
        if image_hash not in self._features:
            features = encode().cpu()
            self._bytes += features.nbytes
            while self._features and self._bytes > MAX_CACHE_BYTES:
                self._bytes -= self._features.popitem(last=False)[1].nbytes
            self._features[image_hash] = features
        self._features.move_to_end(image_hash)
        return self._features[image_hash]


@contextmanager
def reuse_image_features(model: Any) -> Iterator[None]:
    """Runs the vision tower only in the block's first forward pass. All its passes must have the same images."""
    # Of the modules that have this method, a forward pass calls the innermost.
    owner = next((m for m in reversed(list(model.modules())) if hasattr(type(m), "get_image_features")), None)
    if owner is None:
        yield
        return
    encode, results = owner.get_image_features, {}

    @wraps(encode)  # `generate` reads the signature.
    def cached(*args: Any, **kwargs: Any) -> Any:
        # Beam search may pass the images once for each beam.
        shapes = tuple(value.shape for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor))
        if shapes not in results:
            results[shapes] = encode(*args, **kwargs)
        return copy.deepcopy(results[shapes])

    # InstructBLIP's features depend on the text.
    if "qformer_input_ids" not in inspect.signature(encode).parameters:
        owner.get_image_features = cached
    try:
        yield
    finally:
        vars(owner).pop("get_image_features", None)
