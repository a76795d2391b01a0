"""Allocates the KV cache's slots, and remembers which prefixes they hold. It holds no tensors."""

from bisect import bisect_left
from collections import OrderedDict

import numpy as np

from lm_eval_ext.models.engine.prompt import KEY_BYTES_PER_TOKEN

NO_SLOTS = np.empty(0, np.int64)


def common_prefix_length(left: bytes, right: bytes) -> int:
    """Returns the number of leading tokens that two sequence keys have in common."""
    count = min(len(left), len(right)) // KEY_BYTES_PER_TOKEN
    differ = np.frombuffer(left, np.int64, count) != np.frombuffer(right, np.int64, count)
    first = int(differ.argmax()) if count else 0
    return first if count and differ[first] else count


class PrefixCache:
    """Counts the references to each slot, from running sequences and from cached prefixes.

    A slot that only cached prefixes refer to is evicted when it is needed. Sorted keys take the place of a prefix tree,
    since the longest match of a key is with one of its two neighbours. Slot 0 is never allocated, so that padding can
    point at it.
    """

    def __init__(self, size: int) -> None:
        self._running_refs = np.zeros(1, np.int32)
        self._cached_refs = np.zeros(1, np.int32)
        self._free: list[int] = []
        self._sorted_keys: list[bytes] = []
        self._slots_by_key: OrderedDict[bytes, np.ndarray] = OrderedDict()
        self.num_available = 0  # The number of slots that no running sequence uses.
        self.grow(size)

    @property
    def size(self) -> int:
        return len(self._running_refs)

    def grow(self, size: int) -> None:
        added = size - self.size
        self._free[:0] = range(size - 1, self.size - 1, -1)
        self._running_refs = np.pad(self._running_refs, (0, added))
        self._cached_refs = np.pad(self._cached_refs, (0, added))
        self.num_available += added

    def match(self, key: bytes) -> np.ndarray:
        """Returns the slots of the longest cached prefix of `key`."""
        at = bisect_left(self._sorted_keys, key)
        neighbours = self._sorted_keys[max(at - 1, 0) : at + 1]
        length, nearest = max(((common_prefix_length(key, other), other) for other in neighbours), default=(0, b""))
        return self._slots_by_key[nearest][:length] if length else NO_SLOTS

    def count_idle(self, slots: np.ndarray) -> int:
        """Returns how many of `slots` no running sequence uses."""
        return int(np.count_nonzero(self._running_refs[slots] == 0))

    def allocate(self, shared: np.ndarray, num_new: int, margin: int = 0) -> np.ndarray | None:
        """Returns `shared` followed by `num_new` new slots, or None if fewer than `margin` would be left."""
        cost = self.count_idle(shared) + num_new
        if cost + margin > self.num_available:
            return None
        self.num_available -= cost
        self._running_refs[shared] += 1
        while len(self._free) < num_new:
            self._evict(next(iter(self._slots_by_key)))
        taken = np.array([self._free.pop() for _ in range(num_new)], np.int64)
        self._running_refs[taken] = 1
        return np.concatenate([shared, taken])

    def release(self, slots: np.ndarray) -> None:
        """Drops a running sequence's references to its slots."""
        self._running_refs[slots] -= 1
        self.num_available += self.count_idle(slots)
        self._free_unused(slots)

    def insert(self, key: bytes, slots: np.ndarray) -> None:
        """Caches a prefix, with one slot for each token of `key`. The oldest prefixes are evicted first."""
        self._cached_refs[slots] += 1
        for other in self._sorted_keys[max((at := bisect_left(self._sorted_keys, key)) - 1, 0) : at + 1]:
            if key.startswith(other):
                self._evict(other)
        self._sorted_keys.insert(bisect_left(self._sorted_keys, key), key)
        self._slots_by_key[key] = slots.copy()

    def _evict(self, key: bytes) -> None:
        del self._sorted_keys[bisect_left(self._sorted_keys, key)]
        slots = self._slots_by_key.pop(key)
        self._cached_refs[slots] -= 1
        self._free_unused(slots)

    def _free_unused(self, slots: np.ndarray) -> None:
        unused = slots[(self._running_refs[slots] == 0) & (self._cached_refs[slots] == 0)]
        self._free.extend(unused[::-1].tolist())
