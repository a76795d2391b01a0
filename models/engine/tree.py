"""The prefix tree of one step: which of its rows see which slots. No tensors here."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lm_eval_ext.models.engine.job import Run
from lm_eval_ext.models.engine.prefixes import common_length

# Rows from `low` to `high` see, as causality allows, positions from `start` to `end`, at `slots[base + position]`.
EDGE = np.dtype([(name, np.int64) for name in ("low", "high", "start", "end", "base")])


def walk(runs: list[Run]) -> list[Run]:
    """The order in which the runs behind any prefix are neighbours."""
    return sorted(runs, key=lambda run: run.slots.tobytes())


@dataclass(frozen=True)
class Tree:
    positions: np.ndarray  # Of each row.
    edges: np.ndarray
    slots: np.ndarray
    links: list[int]  # How many slots each run shares with the next.


def grow(runs: list[Run], positions: np.ndarray, length: int) -> Tree:
    """`runs` are in the order of `walk`. Further rows, up to `length`, are padding, which sees slot 0."""
    links = [*(common_length(left.slots.tobytes(), right.slots.tobytes()) for left, right in pairwise(runs)), 0]
    edges, row, base = [], 0, 0
    forks = [(0, 0)]  # Above the current run: the length of each one's prefix, and the first row behind it.
    for run, link in zip(runs, links, strict=True):
        if run.end > forks[-1][0]:
            forks.append((run.end, row))
        row += len(run.tokens)
        while forks[-1][0] > link:
            end, low = forks.pop()
            if forks[-1][0] < link:
                forks.append((link, low))
            edges.append((low, row, forks[-1][0], end, base))
        base += run.end
    edges.append((row, length, 0, 1, base))
    slots = np.concatenate([*(run.slots for run in runs), [0]])
    return Tree(np.pad(positions, (0, length - row)), np.array(edges, EDGE), slots, links)


def spans(tree: Tree, cuts: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """For the rows between each two `cuts`, and each edge: the first position that they see there, and how many."""
    edges, lows, highs = tree.edges, cuts[:-1], cuts[1:]
    starts = np.maximum(edges["start"], np.minimum.reduceat(tree.positions, lows)[:, None] + 1 - window)
    ends = np.minimum(edges["end"], np.maximum.reduceat(tree.positions, lows)[:, None] + 1)
    meet = np.maximum(edges["low"], lows[:, None]) < np.minimum(edges["high"], highs[:, None])
    return starts, (ends - starts).clip(0) * meet


def table(tree: Tree, starts: np.ndarray, counts: np.ndarray, length: int) -> np.ndarray:
    """Spans spelled out as `[4, tiles, length]`: each key's slot, position, `low` and `high`. Padding is all 0."""
    at = counts.nonzero()
    sizes = counts[at]
    positions = np.arange(sizes.sum()) + (starts[at] - sizes.cumsum() + sizes).repeat(sizes)
    low, high, base = (tree.edges[name][at[1]].repeat(sizes) for name in ("low", "high", "base"))
    result = np.zeros((4, len(counts), length), np.int64)
    result[:, np.arange(length) < counts.sum(1, keepdims=True)] = tree.slots[base + positions], positions, low, high
    return result
