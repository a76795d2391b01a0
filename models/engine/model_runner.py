"""The runs of a step as one unpadded row, and the call that takes such a row through the model."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine.prompt import ImageSpan
from lm_eval_ext.models.engine.sequence import Chunk

ForwardOverrides = dict[torch.nn.Module, Callable[[Tensor], Tensor]]


@dataclass(frozen=True)
class PackedBatch:
    tokens: np.ndarray
    positions: np.ndarray
    slot_mapping: np.ndarray  # The slot that each token fills.
    logit_rows: np.ndarray  # The tokens whose logits are wanted.
    offsets: list[int]  # Where each run begins.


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
    """Padding is token 0 at position 0, and writes to slot 0."""
    result = np.zeros(length, np.int64)
    result[: len(values)] = values
    return torch.from_numpy(result).to(device)


class ModelRunner:
    """The model's own forward pass, with pictures embedded and logits only where they are read."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._has_logits_to_keep = "logits_to_keep" in inspect.signature(base.forward).parameters
        self.attention: Callable[..., Tensor] | None = None
        self._embedded: dict[bytes, Tensor] = {}

    def inputs(self, chunks: list[Chunk], batch: PackedBatch, tokens: Tensor) -> Tensor:
        """`tokens`, or their embeddings where some stand for a picture."""
        parts: list[tuple[ImageSpan, np.ndarray, np.ndarray]] = []
        for chunk, offset in zip(chunks, batch.offsets, strict=True):
            for span in chunk.seq.image_spans:
                at = np.asarray(span.positions)
                if len(inside := np.flatnonzero((at >= chunk.start) & (at < chunk.end))):
                    parts.append((span, inside, at[inside] - chunk.start + offset))
        if not parts:
            return tokens
        # A picture may span steps, so those of one step are kept for the next.
        before, self._embedded = self._embedded, {}
        embeddings = self.model.get_input_embeddings()(tokens)
        for span, inside, rows in parts:
            if span.image_hash not in self._embedded:
                known = before.get(span.image_hash)
                self._embedded[span.image_hash] = span.embed() if known is None else known
            embeddings[rows] = self._embedded[span.image_hash][inside].to(embeddings)
        return embeddings

    def __call__(self, inputs: Tensor, positions: Tensor, logit_rows: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        arguments: dict[str, Any] = {"inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs[None]}
        if self._has_logits_to_keep:
            arguments["logits_to_keep"] = logit_rows
        self.attention = attend
        logits = self.model(position_ids=positions[None], use_cache=False, **arguments).logits[0]
        self.attention = None
        return logits if self._has_logits_to_keep else logits[logit_rows]


@contextmanager
def override_forwards(forwards: ForwardOverrides) -> Iterator[None]:
    before = {module: vars(module).get("forward") for module in forwards}
    try:
        for module, forward in forwards.items():
            vars(module)["forward"] = forward
        yield
    finally:
        for module, own in before.items():
            vars(module).pop("forward") if own is None else vars(module).update(forward=own)
