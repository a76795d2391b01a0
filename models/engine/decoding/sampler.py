"""Chooses a token for each row of a step's logits, on the device and for all rows at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
import xxhash
from torch import Tensor

from lm_eval_ext.models.engine.model_runner import to_device

# If no row's top-k is larger than this, finding so many of the best tokens replaces sorting the vocabulary.
FEW_TOKENS = 64
# Rows are taken in batches of at most this size, which bounds the memory of their float32 copies.
CPU_BATCH, CARD_BATCH = 8, 256


@dataclass(frozen=True)
class SamplingParams:
    """The settings that are applied to a batch of rows. Each default turns its setting off."""

    repetition_penalty: float = 1.0
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


@dataclass(frozen=True)
class TokenChoice:
    """How the token at one row of the logits is chosen, if not simply as the likeliest.

    `allowed` and `seen` have a bit for each token: those that a grammar allows, and those that the penalty applies to.
    `draw` is a random number between 0 and 1, or None for a greedy choice. `process` applies rarer settings to the row.
    """

    row: int
    params: SamplingParams
    draw: float | None = None
    allowed: np.ndarray | None = None
    seen: np.ndarray | None = None
    process: Callable[[Tensor], Tensor] | None = None


def random_draw(seed: int, index: int) -> float:
    """Returns the random number for a reply's token at `index`. It lies strictly between 0 and 1 in float32."""
    return ((xxhash.xxh3_64_intdigest(f"{seed} {index}".encode()) >> 41) + 0.5) / 2**23


class SeededLogitsProcessor:
    """Samples each row of a batch in transformers' `generate` from its own seed, by leaving it only the drawn token."""

    def __init__(self, params: SamplingParams, seeds: list[int]) -> None:
        # `generate` applies the penalty before this processor, and the other settings after it, to no effect.
        self._params, self._seeds, self._index = replace(params, repetition_penalty=1.0), seeds, 0

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        choices = [
            TokenChoice(row, self._params, random_draw(seed, self._index)) for row, seed in enumerate(self._seeds)
        ]
        self._index += 1
        return torch.full_like(scores, -torch.inf).scatter_(1, choose(scores, choices)[:, None], 0.0)


def choose(logits: Tensor, choices: list[TokenChoice]) -> Tensor:
    """Returns a token for each row of `logits`. A row's token does not depend on any other row."""
    tokens, size = logits.max(-1).indices, CPU_BATCH if logits.is_cpu else CARD_BATCH
    for start in range(0, len(choices), size):
        batch = choices[start : start + size]
        if not logits.is_cpu:  # A card compiles each shape, so the last choice is repeated up to a power of two.
            batch += batch[-1:] * ((1 << (len(batch) - 1).bit_length()) - len(batch))
        rows = to_device(np.array([choice.row for choice in batch]), logits.device)
        tokens.index_copy_(0, rows, _choose_batch(logits.index_select(0, rows).float(), batch))
    return tokens


def _choose_batch(scores: Tensor, batch: list[TokenChoice]) -> Tensor:
    params = [choice.params for choice in batch]
    values = [(it.repetition_penalty, it.temperature, it.top_k, it.top_p, it.min_p) for it in params]
    table = [(*row, -1 if choice.draw is None else choice.draw) for row, choice in zip(values, batch, strict=True)]
    penalty, temperature, top_k, top_p, min_p, draw = to_device(np.array(table, np.float32).T[..., None], scores.device)

    if any(choice.allowed is not None for choice in batch):
        scores = scores.where(_unpack([choice.allowed for choice in batch], 0xFF, scores), -torch.inf)
    if any(choice.seen is not None for choice in batch):
        penalized = torch.where(scores < 0, scores * penalty, scores / penalty)
        scores = penalized.where(_unpack([choice.seen for choice in batch], 0, scores), scores)
    if any(choice.process for choice in batch):
        scores = torch.cat([_processed(row, choice) for row, choice in zip(scores.split(1), batch, strict=True)])
    greedy = scores.max(-1).indices
    if all(choice.draw is None for choice in batch):
        return greedy

    probs = (scores / temperature).softmax(-1)
    if truncated := [it for it in params if it.top_k or it.top_p < 1 or it.min_p]:
        needs_all = any(it.top_k > FEW_TOKENS or (it.top_p < 1 and not it.top_k) for it in truncated)
        best = probs.topk(probs.shape[1] if needs_all else min(FEW_TOKENS, probs.shape[1])).values
        probs = _truncated(probs, best, top_k, top_p, min_p)
    # The draw picks a point of the cumulative distribution. A token without probability is never the first to reach it.
    cumulative = probs.cumsum(-1) * (probs > 0)
    sampled = (cumulative >= draw * cumulative.amax(-1, keepdim=True)).float().max(-1).indices
    return sampled.where(draw[:, 0] >= 0, greedy)


def _truncated(probs: Tensor, best: Tensor, top_k: Tensor, top_p: Tensor, min_p: Tensor) -> Tensor:
    """Applies top-k, top-p and min-p in transformers' order. `best` holds each row's largest probabilities, sorted."""
    kth = best.gather(1, (top_k.long() - 1).clamp(0, best.shape[1] - 1))
    probs = probs * (probs >= kth * (top_k > 0))
    is_beyond = best.cumsum(-1) - best >= top_p * probs.sum(-1, keepdim=True)
    smallest = best.where(~is_beyond, best[:, :1]).amin(-1, keepdim=True) * (top_p < 1)
    return probs * (probs >= smallest.maximum(min_p * best[:, :1]))


def _processed(scores: Tensor, choice: TokenChoice) -> Tensor:
    if choice.process is None:
        return scores
    processed = choice.process(scores.clone())
    if choice.allowed is None:
        return processed
    # If the processors ban every token that the grammar allows, the grammar wins.
    processed = processed.masked_fill(scores.isneginf(), -torch.inf)
    return processed.where(processed.isfinite().any(), scores)


def _unpack(bitmasks: list[np.ndarray | None], default: int, scores: Tensor) -> Tensor:
    """Sends the rows' bitmasks to the device, and returns them there as booleans in the shape of `scores`."""
    packed = np.full((len(scores), -(-scores.shape[1] // 8)), default, np.uint8)
    for row, bitmask in zip(packed, bitmasks, strict=True):
        if bitmask is not None:
            row[:] = bitmask[: len(row)]
    bits = to_device(1 << np.arange(8, dtype=np.uint8), scores.device)
    return (to_device(packed, scores.device)[..., None] & bits).flatten(1)[:, : scores.shape[1]].bool()
