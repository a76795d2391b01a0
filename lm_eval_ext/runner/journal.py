"""Writes down each reply, rating and web search as it ends, so that a run that is killed can go on where it stopped.

One piece of work, such as a task on a model, has one folder in the cache. Each process that works on it appends to a
file of its own there, with one JSON object `{key: value}` on each line.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest, sha256
from lm_eval_ext.sources.source import cache_folder

FOLDER = "journals-2"
RESUME_VARIABLE = "LM_EVAL_EXT_RESUME"
# A line survives a killed process at once, and a lost machine after at most this long.
SYNC_SECONDS = 5


class Journal:
    """The finished parts of one piece of work."""

    def __init__(self, name: str, on_failure: Callable[[OSError], None] = lambda error: None) -> None:
        self.name = name
        self.folder = cache_folder() / FOLDER / name
        # The entries of earlier runs. New entries go only to the file, so that memory does not grow with them.
        self.resumed: dict[str, Any] = {}
        self.written = 0
        self._path = self.folder / f"{time.time_ns()}-{os.getpid()}.jsonl"
        self._used_paths = [self._path]
        self._file: IO[str] | None = None
        self._synced_at = time.monotonic()
        self._on_failure = on_failure
        self._lock = threading.Lock()

    def earlier_files(self) -> list[Path]:
        """Returns the files that other runs left, oldest first."""
        return sorted(path for path in self.folder.glob("*.jsonl") if path != self._path)

    def resume(self) -> None:
        """Reads the entries of earlier runs. Where two runs have the same key, the later one counts."""
        for path in self.earlier_files():
            self._used_paths.append(path)
            with suppress(OSError), path.open("rb") as file:
                for line in file:
                    with suppress(ValueError, TypeError):  # A kill can leave half a line.
                        self.resumed.update(json.loads(line))

    def write(self, key: str, value: Any) -> None:
        try:
            with self._lock:
                if self._file is None:
                    self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                    self._file = self._path.open("a", encoding="utf-8")
                self._file.write(json.dumps({key: value}) + "\n")
                self._file.flush()
                self.written += 1
                if time.monotonic() - self._synced_at > SYNC_SECONDS:
                    os.fsync(self._file.fileno())
                    self._synced_at = time.monotonic()
        except OSError as error:
            self._on_failure(error)

    def remember(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Returns the value that an earlier run wrote under `key`, or else computes it and writes it."""
        name = sha256(["tool", key])
        if name in self.resumed:
            return self.resumed[name]
        self.write(name, value := compute())
        return value

    def close(self) -> None:
        with self._lock, suppress(OSError):
            file, self._file = self._file, None
            if file:
                file.close()

    def remove(self) -> None:
        """Deletes this run's file and those that it resumed from. Files that it did not use stay."""
        self.close()
        with suppress(OSError):
            for path in self._used_paths:
                path.unlink(missing_ok=True)
            self.folder.rmdir()


class RunJournal:
    """The journals of all the work of one run. Whoever has stored the run's results calls `remove`."""

    def __init__(self) -> None:
        self._journals: list[Journal] = []
        self._all_verified = True
        self._failed = False

    def open(self, label: str, work: Any, verified: bool) -> Journal:
        """Returns the journal of the work that the JSON value `work` describes, with what earlier runs finished.

        `verified` says that `work` holds a hash of the model's weights. Without one, the model behind a name may have
        changed, and so earlier entries are used only on request.
        """
        journal = Journal(digest(work), self._warn_once)
        self._journals.append(journal)
        self._all_verified &= verified
        if not journal.earlier_files():
            return journal
        if verified or os.environ.get(RESUME_VARIABLE) == "1":
            journal.resume()
            log.info("%s goes on from the %d replies of an unfinished run.", label, len(journal.resumed))
        else:
            log.warning(
                "%s has unfinished work from an earlier run, which is kept in %s but not used, as the model behind "
                "the name may have changed. To go on from it, stop now and run again with %s=1.",
                *(label, journal.folder, RESUME_VARIABLE),
            )
        return journal

    @contextmanager
    def advising_on_failure(self) -> Iterator[None]:
        """If the block fails, logs how to go on from what was finished."""
        try:
            yield
        except BaseException:
            if count := sum(journal.written + len(journal.resumed) for journal in self._journals):
                setting = "" if self._all_verified else f" with {RESUME_VARIABLE}=1"
                log.warning("%d replies are kept. To go on from them, run the same command again%s.", count, setting)
            raise
        finally:
            for journal in self._journals:
                journal.close()

    def remove(self) -> None:
        for journal in self._journals:
            journal.remove()

    def _warn_once(self, error: OSError) -> None:
        if not self._failed:
            self._failed = True
            log.warning("Replies cannot be kept for resuming (%s). Set LM_EVAL_EXT_CACHE to a folder with room.", error)
