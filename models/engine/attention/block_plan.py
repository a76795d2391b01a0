"""Plans block-sparse attention: it covers a step's prefix tree with pairs of a tile of rows and a block of keys.

It holds no tensors. A tile is a run of neighbouring rows, and a block lists keys from anywhere in the KV cache.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lm_eval_ext.models.engine.attention.prefix_tree import PrefixTree


class PairShape(NamedTuple):
    """A pair has a tile of `rows` rows and a block of `keys` keys, each of which at least `min_rows` rows attend to."""

    rows: int
    keys: int
    min_rows: int


class PairBatch(NamedTuple):
    """Pairs of one shape, which one call computes.

    `rows` is `[pairs, rows]`. `keys` is `[4, pairs, keys]`, and gives each key's slot, its position, and the first row
    and the end of the rows that share it.
    """

    rows: np.ndarray
    keys: np.ndarray


# Each shape takes the keys that fill it well, and leaves the rest to the next. So a long prompt and a prefix that many
# requests share go to large tiles, and a decoding request's own keys meet only its own row.
PAIR_SHAPES = (PairShape(128, 256, 96), PairShape(32, 64, 10), PairShape(8, 64, 2), PairShape(1, 64, 1))
# A batch of pairs has at least this many scores, since a smaller one would take as long.
MIN_BATCH_SCORES = 2048


def plan(tree: PrefixTree, first_visible: np.ndarray, max_scores: int) -> list[PairBatch]:
    """Returns batches in which each row meets, exactly once, each key from `first_visible` to its own position."""
    edges = tree.edges[:-1]  # Padding rows attend to nothing.
    spans = np.stack([edges[name] for name in ("low", "high", "start", "end", "base")])
    batches: list[PairBatch] = []
    for shape in PAIR_SHAPES:
        spans = _cut_into_tiles(spans, shape.rows, first_visible, tree.positions)
        taken, spans = _take_blocks(spans, shape)
        if taken.size:
            batches += _batches(taken, tree.slots, shape, max_scores)
    return batches


def batch_sizes(shape: PairShape, max_scores: int) -> list[int]:
    """Returns the numbers of pairs that a batch may have. Fetching a key counts as much as 32 scores."""
    fewest = max(MIN_BATCH_SCORES // (shape.keys * max(shape.rows, 8)), 1)
    most = max(max_scores // (shape.keys * max(shape.rows, 32)), fewest)
    return [1 << power for power in range(fewest.bit_length() - 1, most.bit_length())]


def _cut_into_tiles(spans: np.ndarray, rows: int, first_visible: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Cuts each span of keys at the borders of tiles, and trims each part to the keys that its rows attend to."""
    if not spans.size:
        return spans
    counts = (spans[1] - 1) // rows - spans[0] // rows + 1
    low, high, start, end, base = spans.repeat(counts, 1)
    tiles = low // rows + _ramps(counts)
    low, high = np.maximum(low, tiles * rows), np.minimum(high, (tiles + 1) * rows)
    covered = np.minimum(low[:, None] + np.arange(rows), high[:, None] - 1)
    start, end = np.maximum(start, first_visible[covered].min(1)), np.minimum(end, positions[covered].max(1) + 1)
    order = np.argsort(tiles, kind="stable")
    return np.stack([low, high, start, end, base])[:, order[(start < end)[order]]]


def _take_blocks(spans: np.ndarray, shape: PairShape) -> tuple[np.ndarray, np.ndarray]:
    """Returns the spans that go into pairs of this shape, and those that are left."""
    is_dense = spans[1] - spans[0] >= shape.min_rows
    taken, sparse = spans[:, is_dense], spans[:, ~is_dense]
    if shape.rows <= 32 or not taken.size:
        return taken, sparse
    # A large tile takes only whole blocks, because padding one costs much.
    tiles, lengths = taken[0] // shape.rows, taken[3] - taken[2]
    totals = np.bincount(tiles, lengths).astype(np.int64)
    before = lengths.cumsum() - lengths - (totals.cumsum() - totals)[tiles]
    rest = taken.copy()
    taken[3] = rest[2] = taken[2] + ((totals - totals % shape.keys)[tiles] - before).clip(0, lengths)
    return taken[:, taken[2] < taken[3]], np.concatenate([sparse, rest[:, rest[2] < rest[3]]], 1)


def _batches(spans: np.ndarray, slots: np.ndarray, shape: PairShape, max_scores: int) -> Iterator[PairBatch]:
    """Lays each tile's keys end to end, cuts them into blocks, and deals the pairs out into batches."""
    low, high, start, end, base = spans
    tiles, lengths = low // shape.rows, end - start
    lasts = np.flatnonzero(np.diff(tiles, append=-1))
    totals = np.diff(lengths.cumsum()[lasts], prepend=0)
    blocks = -(-totals // shape.keys)
    sizes = _split(int(blocks.sum()), batch_sizes(shape, max_scores))
    blocks[-1] += sum(sizes) - blocks.sum()
    # Padding repeats a tile's last key, at a position beyond all rows. So it reads nothing that the tile does not read.
    lengths[lasts] += blocks * shape.keys - totals
    offsets = lengths.cumsum() - lengths
    keys = np.stack([base, start - offsets, low, high, end - 1]).astype(np.int32).repeat(lengths, 1)
    keys[1] += np.arange(keys.shape[1], dtype=np.int32)
    keys[0] = slots.take(keys[0] + np.minimum(keys[1], keys[4]))
    keys[1, keys[1] > keys[4]] = np.iinfo(np.int32).max
    rows = tiles[lasts].repeat(blocks)[:, None] * shape.rows + np.arange(shape.rows)
    cuts = np.cumsum(sizes)[:-1]
    return map(PairBatch, np.split(rows, cuts), np.split(keys[:4].reshape(4, -1, shape.keys), cuts, 1))


def _split(pairs: int, allowed: list[int]) -> list[int]:
    """Returns the sizes of a few batches that hold `pairs` pairs, with at most a sixth as many for padding."""
    sizes, slack = [], pairs // 6
    while pairs > 0:
        sizes.append(max((size for size in allowed if size <= pairs + slack), default=allowed[0]))
        pairs -= sizes[-1]
    return sizes


def _ramps(counts: np.ndarray) -> np.ndarray:
    """Returns the numbers from 0 up to each of `counts`, end to end."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
