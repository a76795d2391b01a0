"""Replies written down as they arrive, so that work which is interrupted goes on where it stopped."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from lm_eval_ext.logs import log
from lm_eval_ext.sources.source import cache_folder


class Journal(dict[str, Any]):
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        file.seek(0)
        for line in file:
            with suppress(ValueError):  # A kill can leave half a line.
                self.update(json.loads(line))

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self._file.write("\n" + json.dumps({key: value}))
        self._file.flush()


@contextmanager
def journal(name: str) -> Iterator[Journal]:
    """What an earlier block of this name stored before it failed. A block that ends well leaves nothing."""
    path = cache_folder() / "journals-1" / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+", encoding="utf-8") as file:
        known = Journal(file)
        if known:
            log.info("Going on from %d replies of an interrupted run, in %s.", len(known), path)
        yield known
    path.unlink(missing_ok=True)
