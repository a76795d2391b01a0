"""The runs of a step as one unpadded row, and the call that takes such a row through the model."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine.job import Run
from lm_eval_ext.models.engine.prompt import Insert

Forwards = dict[torch.nn.Module, Callable[[Tensor], Tensor]]


@dataclass(frozen=True)
class Row:
    tokens: np.ndarray
    positions: np.ndarray
    writes: np.ndarray  # The slot that each token fills.
    reads: np.ndarray  # The tokens whose logits are wanted.
    offsets: list[int]  # Where each run begins.


def pack(runs: list[Run]) -> Row:
    edges = np.cumsum([0] + [len(run.tokens) for run in runs]).tolist()
    return Row(
        tokens=np.concatenate([run.tokens for run in runs], dtype=np.int64),
        positions=np.concatenate([np.arange(run.start, run.end) for run in runs]),
        writes=np.concatenate([run.slots[run.start :] for run in runs]),
        reads=np.concatenate([np.arange(end - run.reads, end) for run, end in zip(runs, edges[1:], strict=True)]),
        offsets=edges[:-1],
    )


def padded(values: np.ndarray, length: int, device: torch.device) -> Tensor:
    """Padding is token 0 at position 0, and writes to slot 0."""
    result = np.zeros(length, np.int64)
    result[: len(values)] = values
    return torch.from_numpy(result).to(device)


class Decoder:
    """The model's own forward pass, with pictures embedded and logits only where they are read."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.model = model
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._selects = "logits_to_keep" in inspect.signature(base.forward).parameters
        self.step: Callable[..., Tensor] | None = None
        self._embedded: dict[bytes, Tensor] = {}

    def inputs(self, runs: list[Run], row: Row, tokens: Tensor) -> Tensor:
        """`tokens`, or their embeddings where some stand for a picture."""
        parts: list[tuple[Insert, np.ndarray, np.ndarray]] = []
        for run, offset in zip(runs, row.offsets, strict=True):
            for insert in run.job.inserts:
                at = np.asarray(insert.positions)
                if len(inside := np.flatnonzero((at >= run.start) & (at < run.end))):
                    parts.append((insert, inside, at[inside] - run.start + offset))
        if not parts:
            return tokens
        # A picture may span steps, so those of one step are kept for the next.
        before, self._embedded = self._embedded, {}
        embeddings = self.model.get_input_embeddings()(tokens)
        for insert, inside, places in parts:
            if insert.identity not in self._embedded:
                known = before.get(insert.identity)
                self._embedded[insert.identity] = insert.embed() if known is None else known
            embeddings[places] = self._embedded[insert.identity][inside].to(embeddings)
        return embeddings

    def __call__(self, inputs: Tensor, positions: Tensor, reads: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        arguments: dict[str, Any] = {"inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs[None]}
        if self._selects:
            arguments["logits_to_keep"] = reads
        self.step = attend
        logits = self.model(position_ids=positions[None], use_cache=False, **arguments).logits[0]
        self.step = None
        return logits if self._selects else logits[reads]


@contextmanager
def forwarding(forwards: Forwards) -> Iterator[None]:
    before = {module: vars(module).get("forward") for module in forwards}
    try:
        for module, forward in forwards.items():
            vars(module)["forward"] = forward
        yield
    finally:
        for module, own in before.items():
            vars(module).pop("forward") if own is None else vars(module).update(forward=own)
