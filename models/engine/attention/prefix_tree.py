"""The prefix tree of one step, which says which rows attend to which slots. It holds no tensors."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lm_eval_ext.models.engine.prefix_cache import common_prefix_length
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
    shared_lengths: list[int]  # The number of slots that each chunk shares with the next.


def build(chunks: list[Chunk], positions: np.ndarray, length: int) -> PrefixTree:
    """Builds the tree of chunks in depth-first order. Further rows, up to `length`, are padding on slot 0."""
    shared_lengths = [
        *(common_prefix_length(left.slots.tobytes(), right.slots.tobytes()) for left, right in pairwise(chunks)),
        0,
    ]
    edges, row, base = [], 0, 0
    forks = [(0, 0)]  # Each fork above the current chunk has the length of its prefix and the first row that shares it.
    for chunk, shared_length in zip(chunks, shared_lengths, strict=True):
        if chunk.end > forks[-1][0]:
            forks.append((chunk.end, row))
        row += len(chunk.tokens)
        while forks[-1][0] > shared_length:
            end, low = forks.pop()
            if forks[-1][0] < shared_length:
                forks.append((shared_length, low))
            edges.append((low, row, forks[-1][0], end, base))
        base += chunk.end
    edges.append((row, length, 0, 1, base))
    slots = np.concatenate([*(chunk.slots for chunk in chunks), [0]])
    return PrefixTree(np.pad(positions, (0, length - row)), np.array(edges, EDGE), slots, shared_lengths)


def visible_spans(tree: PrefixTree, cuts: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each tile and edge, the first position that the tile attends to there, and the number of positions.

    A tile is the rows between two neighbouring `cuts`.
    """
    edges, lows, highs = tree.edges, cuts[:-1], cuts[1:]
    starts = np.maximum(edges["start"], np.minimum.reduceat(tree.positions, lows)[:, None] + 1 - window)
    ends = np.minimum(edges["end"], np.maximum.reduceat(tree.positions, lows)[:, None] + 1)
    meet = np.maximum(edges["low"], lows[:, None]) < np.minimum(edges["high"], highs[:, None])
    return starts, (ends - starts).clip(0) * meet


def key_table(tree: PrefixTree, starts: np.ndarray, counts: np.ndarray, length: int) -> np.ndarray:
    """Lists the keys of `visible_spans` one by one, as `[4, tiles, length]`.

    The four entries are a key's slot, its position, and its edge's `low` and `high`. Padding is all 0.
    """
    at = counts.nonzero()
    sizes = counts[at]
    positions = np.arange(sizes.sum()) + (starts[at] - sizes.cumsum() + sizes).repeat(sizes)
    low, high, base = (tree.edges[name][at[1]].repeat(sizes) for name in ("low", "high", "base"))
    result = np.zeros((4, len(counts), length), np.int64)
    result[:, np.arange(length) < counts.sum(1, keepdims=True)] = tree.slots[base + positions], positions, low, high
    return result
