"""Keeps each distinct text of a page once, on disk, so that memory does not grow with the length of the texts."""

from array import array
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import xxhash

MAX_TEXT = 8000
MIN_TEXT = 200
MAX_ALL_TEXT = 50_000_000


class TextTable:
    """Numbers texts in order of first appearance. Number 0 is the empty text."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._numbers: dict[int, int] = {}
        self._byte_counts, self._lengths = array("q"), array("q")
        self.add("")

    def add(self, text: str) -> int:
        encoded = text.encode(errors="surrogatepass")
        number = self._numbers.setdefault(xxhash.xxh3_128_intdigest(encoded), len(self._lengths))
        if number == len(self._lengths):
            self._spool.write(encoded)
            self._byte_counts.append(len(encoded))
            self._lengths.append(len(text))
        return number

    def add_all(self, value: Any) -> Any:
        """Returns a text, or nested lists and dicts of texts, with each text replaced by its number."""
        if isinstance(value, str):
            return self.add(value)
        if isinstance(value, dict):
            return {key: self.add_all(inner) for key, inner in value.items()}
        return [self.add_all(inner) for inner in value]

    def longest_kept(self) -> int:
        """Returns the length beyond which texts are cut, so that all of them fit the page's budget."""
        lengths, longest = np.array(self._lengths), MAX_TEXT
        while longest > MIN_TEXT and np.minimum(lengths, longest).sum() > MAX_ALL_TEXT:
            longest = max(longest * 3 // 4, MIN_TEXT)
        return longest

    def __iter__(self) -> Iterator[str]:
        """Yields the texts in order, cut to the page's budget. No text may be added afterwards."""
        longest = self.longest_kept()
        self._spool.seek(0)
        for byte_count in self._byte_counts:
            text = self._spool.read(byte_count).decode(errors="surrogatepass")
            yield text if len(text) <= longest else _truncate_middle(text, longest)


def _truncate_middle(text: str, length: int) -> str:
    # The end is kept, because it holds the question of a few-shot prompt and the answer of a long reply.
    head, tail = text[: length // 2], text[-(length // 2) :]
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} characters left out …]\n{tail}"
