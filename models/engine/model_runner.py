"""Packs a step's chunks into one batch, and runs the model's forward pass on it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine.prompt import PromptImage
from lm_eval_ext.models.engine.sequence import Chunk

ForwardOverrides = dict[torch.nn.Module, Callable[[Tensor], Tensor]]


@dataclass(frozen=True)
class PackedBatch:
    """A step's chunks laid end to end, with one row for each token.

    A padding row is token 0 at position 0, and writes to slot 0.
    """

    tokens: np.ndarray
    positions: np.ndarray
    slot_mapping: np.ndarray  # The KV cache slot that each row fills.
    logit_rows: np.ndarray  # The rows that need logits.
    offsets: list[int]  # The first row of each chunk.


def pack(chunks: list[Chunk], padded_length: Callable[[int], int]) -> PackedBatch:
    lengths, starts, num_logits = np.array([(len(it.tokens), it.start, it.num_logits) for it in chunks]).T
    offsets, rows = lengths.cumsum() - lengths, np.arange(lengths.sum())

    def padded(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.zeros(padded_length(len(values)) - len(values), np.int64)])

    return PackedBatch(
        tokens=padded(np.concatenate([chunk.tokens for chunk in chunks])),
        positions=padded(rows + (starts - offsets).repeat(lengths)),
        slot_mapping=padded(np.concatenate([chunk.seq.slots[chunk.start : chunk.end] for chunk in chunks])),
        logit_rows=padded(rows[rows >= (offsets + lengths - num_logits).repeat(lengths)]),
        offsets=offsets.tolist(),
    )


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Sends an array to the device. On CUDA it does not wait for the step that is running there."""
    tensor = torch.as_tensor(values).contiguous()
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class ModelRunner:
    """Calls the model's own forward pass with images embedded, and computes only the logits that are needed."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        self.parameters = inspect.signature(base.forward).parameters
        self._has_logits_to_keep = "logits_to_keep" in self.parameters
        self.attention: Callable[..., Tensor] | None = None
        self._embedded: dict[bytes, Tensor] = {}

    def images(self, chunks: list[Chunk], batch: PackedBatch, device: torch.device) -> tuple[Tensor, Tensor] | None:
        """Returns a step's image embeddings, with one row for each of its rows, and which of the rows they fill.

        They are laid out on the host, so that the device sees only the step's own shape.
        """
        parts: list[tuple[PromptImage, np.ndarray, np.ndarray]] = []
        for chunk, offset in zip(chunks, batch.offsets, strict=True):
            for image in chunk.seq.images:
                at = np.asarray(image.positions)
                if len(inside := np.flatnonzero((at >= chunk.start) & (at < chunk.end))):
                    parts.append((image, inside, at[inside] - chunk.start + offset))
        if not parts:
            return None
        # An image may span several steps, so one step's image embeddings are kept for the next.
        before, self._embedded = self._embedded, {}
        for name, image in {image.image_hash: image for image, _, _ in parts}.items():
            self._embedded[name] = before[name] if name in before else image.embed().cpu()
        first = next(iter(self._embedded.values()))
        embeddings, is_image = first.new_zeros(len(batch.tokens), first.shape[1]), np.zeros(len(batch.tokens), bool)
        for image, inside, rows in parts:
            embeddings[rows], is_image[rows] = self._embedded[image.image_hash][inside], True
        return to_device(embeddings, device), to_device(is_image[:, None], device)

    def inputs(self, tokens: Tensor, images: tuple[Tensor, Tensor] | None) -> Tensor:
        """Returns `tokens`, or their embeddings if some of them are placeholders for an image."""
        if images is None:
            return tokens
        text = self.model.get_input_embeddings()(tokens)
        return images[0].to(text.dtype).where(images[1], text)

    def __call__(
        self, inputs: Tensor, positions: Tensor, logit_rows: Tensor, attend: Callable[..., Tensor], **arguments: Any
    ) -> Tensor:
        """Returns the logits at `logit_rows`. During the pass, every layer calls `attend` in place of its attention."""
        arguments["inputs_embeds" if inputs.is_floating_point() else "input_ids"] = inputs[None]
        if self._has_logits_to_keep:
            arguments["logits_to_keep"] = logit_rows
        self.attention = attend
        logits = self.model(position_ids=positions[None], use_cache=False, **arguments).logits[0]
        self.attention = None
        return logits if self._has_logits_to_keep else logits[logit_rows]


@contextmanager
def override_forwards(forwards: ForwardOverrides) -> Iterator[None]:
    """Replaces the `forward` method of each given module for the block."""
    before = {module: vars(module).get("forward") for module in forwards}
    try:
        for module, forward in forwards.items():
            vars(module)["forward"] = forward
        yield
    finally:
        for module, own in before.items():
            vars(module).pop("forward") if own is None else vars(module).update(forward=own)
