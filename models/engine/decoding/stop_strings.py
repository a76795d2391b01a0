"""Finds stop strings as `hf` does: in the text of a reply's last few tokens, special tokens included."""

from collections.abc import Sequence
from typing import Any


class StopStrings:
    def __init__(self, tokenizer: Any, strings: list[str]) -> None:
        self.strings = strings
        self._decode = tokenizer.decode
        self._lookbacks = [len(tokenizer.encode(string, add_special_tokens=False)) + 2 for string in strings]
        self._longest = max(self._lookbacks, default=0)

    def reached(self, reply: Sequence[int]) -> bool:
        text = self._decode(reply[-self._longest :]) if self.strings else ""
        return any(
            string in text and string in self._decode(reply[-lookback:])
            for string, lookback in zip(self.strings, self._lookbacks, strict=True)
        )
