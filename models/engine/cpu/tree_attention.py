"""The attention kernel for numba. It follows a step's prefix tree, and reads the KV cache in place.

A thread's task is one tile of rows and one key head. Each query has a SIMD lane, so all the queries that share a prefix
read its keys together. Softmax is accumulated a block of keys at a time, as in FlashAttention, in float32 and in powers
of two.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray

from lm_eval_ext.models.engine.attention.prefix_tree import EDGE
from lm_eval_ext.models.engine.cpu.simd import (
    LANES,
    add_product,
    array_at,
    exp2,
    fetch_and_increment,
    if_less,
    inline,
    load,
    prefetch,
    splat,
    store,
    store_two,
)

_INTEGERS = (
    "query keys values output next_task positions first_visible sinks edges slots rows edge_count heads group tile"
)
ARGUMENTS = np.dtype(
    [*((name, np.int64) for name in _INTEGERS.split()), ("scale", np.float64), ("softcap", np.float64)]
)
BLOCK = 32
LOG2_E = 1.4426950408889634


def build(stored: Any, paired: bool, key_width: int, value_width: int) -> Callable[[Any], None]:
    """Returns the kernel for one layer shape. It multiplies 32-bit words: a float32 or, if `paired`, two bfloat16."""
    word, stored_key, pack = (np.uint32, np.uint32, 2) if paired else (np.float32, stored, 1)
    key_words, value_words = key_width // pack, value_width // pack

    def kernel(address: Any) -> None:
        call = carray(address, 1, ARGUMENTS)[0]
        query, output = array_at(call.query, word), array_at(call.output, word)
        cache_keys, cache_values = array_at(call.keys, stored_key), array_at(call.values, stored)
        positions, slots = array_at(call.positions, np.int64), array_at(call.slots, np.int64)
        first_visible, sinks = array_at(call.first_visible, np.int64), array_at(call.sinks, np.float32)
        heads, group, tiles = call.heads, call.group, -(-call.rows // call.tile)
        # The lines of a tile's buffers are `pitch` apart. An odd number of vectors spreads them over the CPU's cache.
        pitch = (call.tile * group // LANES + 2 | 1) * LANES
        queries, sums = _aligned(max(key_words, value_words) * pitch, word), _aligned(value_width * pitch, np.float32)
        lane_positions, maxima, totals = (
            _aligned(pitch, np.float32),
            _aligned(pitch, np.float32),
            _aligned(pitch, np.float32),
        )
        keys, values = _aligned(BLOCK * key_words, word), _aligned(BLOCK * value_words, word)
        scores, weights = _aligned((BLOCK + 1) * LANES, np.float32), _aligned(BLOCK * LANES, word)
        lane_ids, windows = _aligned(pitch, np.float32), _aligned(pitch, np.float32)
        for lane in range(pitch):
            lane_ids[lane] = lane
        while True:
            task = fetch_and_increment(array_at(call.next_task, np.int64))
            if task >= tiles * heads:
                return
            head, low = task % heads, task // heads * call.tile
            high = min(low + call.tile, call.rows)
            for lane in range((high - low) * group):
                line = ((low + lane // group) * heads + head) * group + lane % group
                _copy(query, line * key_words, 1, queries, lane, pitch, key_words)
                row = low + lane // group
                lane_positions[lane], windows[lane] = positions[row], positions[row] + 1 - first_visible[row]
                maxima[lane], totals[lane] = sinks[head * group + lane % group] * LOG2_E, 1
            sums[:] = 0
            for edge in array_at(call.edges, EDGE)[: call.edge_count]:
                first, last = max(edge.low, low), min(edge.high, high)
                start, end = edge.end, 0
                for row in range(first, last):
                    start, end = min(start, first_visible[row]), max(end, positions[row] + 1)
                start, end, limit = max(start, edge.start), min(end, edge.end), splat((last - low) * group)
                for block in range(start, end, BLOCK):
                    ahead, count = slots[edge.base + block : edge.base + end], min(BLOCK, end - block)
                    _fetch_keys(cache_keys[head * key_words :], heads, key_words, ahead, keys)
                    _fetch_values(cache_values[head * value_width :], heads, value_width, ahead, values)
                    for lane in range((first - low) * group, (last - low) * group, LANES):
                        for key in range(0, count, 8):
                            found = _product(keys[key * key_words :], key_words, 1, queries[lane:], pitch, key_words)
                            for at in range(8):
                                store(scores, (key + at) * LANES, found[at])
                        # The last vector may include the lanes of rows that do not attend to this edge.
                        lane_id = load(lane_ids, lane)
                        distance = if_less(lane_id, limit, load(lane_positions, lane) - splat(block), splat(-1))
                        window = load(windows, lane)
                        rescale = _softmax(scores, count, distance, window, call, maxima[lane:], totals[lane:], weights)
                        for column in range(0, value_width, 8):
                            found = _product(values[column:], 1, value_width, weights, LANES, (count - 1) // pack + 1)
                            for at in range(8):
                                line = (column + at) * pitch + lane
                                old = load(sums, line)
                                store(sums, line, if_less(lane_id, limit, old * rescale + found[at], old))
            # The queries are no longer needed, so their buffer takes the results.
            for lane in range(0, (high - low) * group, LANES):
                factor = splat(1) / load(totals, lane)
                for column in range(0, value_width, 2):
                    even, odd = load(sums, column * pitch + lane), load(sums, (column + 1) * pitch + lane)
                    store_two(queries, column, pitch, lane, even * factor, odd * factor)
            for lane in range((high - low) * group):
                line = ((low + lane // group) * heads + head) * group + lane % group
                _copy(queries, lane, pitch, output, line * value_words, 1, value_words)

    return kernel


@inline
def _softmax(
    scores: Any, count: int, distance: Any, window: Any, call: Any, maxima: Any, totals: Any, weights: Any
) -> Any:
    """Adds a block's scores to the running maxima and totals, and returns the factor that rescales earlier sums."""
    before = top = load(maxima, 0)
    scale, hidden = splat(call.scale * LOG2_E), splat(-np.inf)
    if call.softcap:
        scale, steep = splat(call.softcap * LOG2_E), splat(2 * LOG2_E * call.scale / call.softcap)
        for at in range(0, count * LANES, LANES):
            power = load(scores, at) * steep
            exponential = exp2(if_less(splat(64), power, splat(64), power))
            store(scores, at, (exponential - splat(1)) / (exponential + splat(1)))  # tanh
    for at in range(0, count * LANES, LANES):
        score = if_less(distance, splat(0), hidden, if_less(distance, window, load(scores, at) * scale, hidden))
        store(scores, at, score)
        top, distance = if_less(top, score, score, top), distance - splat(1)
    store(scores, count * LANES, hidden)
    rescale = exp2(before - top)
    total = load(totals, 0) * rescale
    for key in range(0, count, 2):
        even, odd = exp2(load(scores, key * LANES) - top), exp2(load(scores, (key + 1) * LANES) - top)
        store_two(weights, key, LANES, 0, even, odd)
        total = total + (even + odd)
    store(maxima, 0, top)
    store(totals, 0, total)
    return rescale


@inline
def _product(left: Any, line: int, step: int, right: Any, pitch: int, depth: int) -> Any:
    """Multiplies eight lines of `left` by one vector's width of `right`. Eight sums keep a core's multipliers busy."""
    a = b = c = d = e = f = g = h = splat(0)
    for index in range(depth):
        at, column = index * step, load(right, index * pitch)
        a, b = add_product(a, left, at, column), add_product(b, left, at + line, column)
        c, d = add_product(c, left, at + 2 * line, column), add_product(d, left, at + 3 * line, column)
        e, f = add_product(e, left, at + 4 * line, column), add_product(f, left, at + 5 * line, column)
        g, h = add_product(g, left, at + 6 * line, column), add_product(h, left, at + 7 * line, column)
    return a, b, c, d, e, f, g, h


@inline
def _fetch_keys(kv_cache: Any, heads: int, width: int, slots: Any, keys: Any) -> None:
    """Copies the keys of the first block of `slots`, and prefetches those of the next."""
    for key in range(min(BLOCK, len(slots))):
        line, later = slots[key] * heads * width, slots[min(key + BLOCK, len(slots) - 1)] * heads * width
        for column in range(0, width, LANES):
            prefetch(kv_cache, later + column)
            store(keys, key * width + column, load(kv_cache, line + column))


@inline
def _fetch_values(kv_cache: Any, heads: int, width: int, slots: Any, values: Any) -> None:
    last = len(slots) - 1
    for key in range(0, min(BLOCK, len(slots)), 2):
        even, odd = slots[key] * heads * width, slots[min(key + 1, last)] * heads * width
        for column in range(0, width, LANES):
            prefetch(kv_cache, slots[min(key + BLOCK, last)] * heads * width + column)
            prefetch(kv_cache, slots[min(key + BLOCK + 1, last)] * heads * width + column)
            store_two(values, key, width, column, load(kv_cache, even + column), load(kv_cache, odd + column))


@inline
def _copy(source: Any, start: int, step: int, target: Any, place: int, stride: int, count: int) -> None:
    for index in range(count):
        target[np.uint64(place + index * stride)] = source[np.uint64(start + index * step)]


@inline
def _aligned(count: int, dtype: Any) -> Any:
    """Returns an array of zeros that begins on a cache line."""
    words = np.zeros(count + 16, dtype)
    return words[-np.int64(words.ctypes.data) // 4 % 16 :]
