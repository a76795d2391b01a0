"""The prefix tree of one step, which says which rows attend to which slots. It holds no tensors."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lm_eval_ext.models.engine.sequence import Chunk

# An edge is a stretch of tokens that the rows from `low` to `high` share. It covers the positions from `start` to
# `end`, which are stored at `slots[base + position]`. Each row attends to those up to its own position.
EDGE = np.dtype([(name, np.int64) for name in ("low", "high", "start", "end", "base")])


def sort_depth_first(chunks: list[Chunk]) -> list[Chunk]:
    """Returns the chunks in an order in which those that share any prefix are neighbours."""
    return sorted(chunks, key=lambda chunk: chunk.slots.tobytes())


@dataclass(frozen=True)
class PrefixTree:
    positions: np.ndarray  # The position of each row in its sequence.
    edges: np.ndarray
    slots: np.ndarray


def build(chunks: list[Chunk], positions: np.ndarray) -> PrefixTree:
    """Builds the tree of chunks in depth-first order. The last edge holds the padding rows, on slot 0."""
    shared_lengths = [*(_shared_length(left.slots, right.slots) for left, right in pairwise(chunks)), 0]
    edges, slots, row, stored = [], [], 0, 0
    forks = [(0, 0)]  # Each fork above the current chunk has the length of its prefix and the first row that shares it.
    for chunk, shared_length in zip(chunks, shared_lengths, strict=True):
        if chunk.end > forks[-1][0]:
            forks.append((chunk.end, row))
        row += len(chunk.tokens)
        while forks[-1][0] > shared_length:
            end, low = forks.pop()
            if forks[-1][0] < shared_length:
                forks.append((shared_length, low))
            start = forks[-1][0]
            edges.append((low, row, start, end, stored - start))
            slots.append(chunk.seq.slots[start:end])
            stored += end - start
    edges.append((row, len(positions), 0, 1, stored))
    return PrefixTree(positions, np.array(edges, EDGE), np.concatenate([*slots, [0]]))


def _shared_length(left: np.ndarray, right: np.ndarray) -> int:
    count = min(len(left), len(right))
    first = int((left[:count] != right[:count]).argmax())
    return count if left[first] == right[first] else first
