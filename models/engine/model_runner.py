"""Packs a step's chunks into one unpadded batch, and runs the model's forward pass on it."""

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
    """A step's chunks laid end to end, with one row for each token."""

    tokens: np.ndarray
    positions: np.ndarray
    slot_mapping: np.ndarray  # The KV cache slot that each row fills.
    logit_rows: np.ndarray  # The rows that need logits.
    offsets: list[int]  # The first row of each chunk.


def pack(chunks: list[Chunk]) -> PackedBatch:
    bounds = np.cumsum([0] + [len(chunk.tokens) for chunk in chunks]).tolist()
    return PackedBatch(
        tokens=np.concatenate([chunk.tokens for chunk in chunks], dtype=np.int64),
        positions=np.concatenate([np.arange(chunk.start, chunk.end) for chunk in chunks]),
        slot_mapping=np.concatenate([chunk.slots[chunk.start :] for chunk in chunks]),
        logit_rows=np.concatenate(
            [np.arange(end - chunk.num_logits, end) for chunk, end in zip(chunks, bounds[1:], strict=True)]
        ),
        offsets=bounds[:-1],
    )


def padded(values: np.ndarray, length: int, device: torch.device) -> Tensor:
    """Pads `values` with zeros, so that a padding row is token 0 at position 0 and writes to slot 0."""
    result = np.zeros(length, np.int64)
    result[: len(values)] = values
    return torch.from_numpy(result).to(device)


class ModelRunner:
    """Calls the model's own forward pass with images embedded, and computes only the logits that are needed."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._has_logits_to_keep = "logits_to_keep" in inspect.signature(base.forward).parameters
        self.attention: Callable[..., Tensor] | None = None
        self._embedded: dict[bytes, Tensor] = {}

    def inputs(self, chunks: list[Chunk], batch: PackedBatch, tokens: Tensor) -> Tensor:
        """Returns `tokens`, or their embeddings if some of them are placeholders for an image."""
        parts: list[tuple[PromptImage, np.ndarray, np.ndarray]] = []
        for chunk, offset in zip(chunks, batch.offsets, strict=True):
            for image in chunk.seq.images:
                at = np.asarray(image.positions)
                if len(inside := np.flatnonzero((at >= chunk.start) & (at < chunk.end))):
                    parts.append((image, inside, at[inside] - chunk.start + offset))
        if not parts:
            return tokens
        # An image may span several steps, so one step's image embeddings are kept for the next.
        before, self._embedded = self._embedded, {}
        embeddings = self.model.get_input_embeddings()(tokens)
        for image, inside, rows in parts:
            if image.image_hash not in self._embedded:
                known = before.get(image.image_hash)
                self._embedded[image.image_hash] = image.embed() if known is None else known
            embeddings[rows] = self._embedded[image.image_hash][inside].to(embeddings)
        return embeddings

    def __call__(self, inputs: Tensor, positions: Tensor, logit_rows: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """Returns the logits at `logit_rows`. During the pass, every layer calls `attend` in place of its attention."""
        arguments: dict[str, Any] = {"inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs[None]}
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
