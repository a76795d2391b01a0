"""Checks that lm-eval's tracker has really written a run's files. It only logs a warning when it cannot."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.source import rescue_path

# File systems allow 255 bytes in a name.
MAX_FOLDER_NAME_BYTES = 200
_TRACKER_LOGGER = "lm_eval.loggers.evaluation_tracker"


class CheckedTracker:
    """Takes over one tracker's two methods for saving. A failure raises `InputError`, and success calls `on_saved`."""

    def __init__(self, tracker: Any, on_saved: Callable[[], None]) -> None:
        self._tracker, self._on_saved = tracker, on_saved
        self._results: dict[str, Any] = {}
        self._unsaved: set[str] = set()
        tracker.save_results_aggregated, tracker.save_results_samples = self.save_results, self.save_samples

    def save_results(self, results: dict[str, Any], samples: dict[str, Any] | None = None) -> None:
        self._results, self._unsaved = {**results, "samples": samples or {}}, set(samples or ())
        names = self._tracker.general_config_tracker
        if len(encoded := str(names.model_name_sanitized).encode()) > MAX_FOLDER_NAME_BYTES:
            names.model_name_sanitized = f"{encoded[-MAX_FOLDER_NAME_BYTES:].decode(errors='ignore')}_{digest(encoded)}"
        cause = self._call("save_results_aggregated", results=results, samples=samples)
        output = Path(self._tracker.output_path)
        path = self._path(f"{output.stem if output.suffix == '.json' else 'results'}_{{}}.json")
        # lm-eval indents its JSON, so only the end of a whole file has a brace at the start of a line.
        self._require(path, lambda data: data.endswith(b"\n}"), cause)

    def save_samples(self, task_name: str, samples: list[Any]) -> None:
        cause = self._call("save_results_samples", task_name=task_name, samples=samples)
        self._unsaved.discard(task_name)
        self._require(
            self._path(f"samples_{task_name}_{{}}.jsonl"), lambda data: data.count(b"\n") >= len(samples), cause
        )

    def _call(self, method: str, **arguments: Any) -> BaseException | None:
        """Calls the tracker's own method, and returns the error that it swallowed, if any."""
        swallowed = []

        def note(record: logging.LogRecord) -> bool:
            swallowed.append(sys.exc_info()[1])
            return True

        logging.getLogger(_TRACKER_LOGGER).addFilter(note)
        try:
            getattr(type(self._tracker), method)(self._tracker, **arguments)
        finally:
            logging.getLogger(_TRACKER_LOGGER).removeFilter(note)
        return next(filter(None, swallowed), None)

    def _path(self, name: str) -> Path:
        """Returns where the tracker puts a file. It fills the braces at the end of `name` with the run's date."""
        output, date = Path(self._tracker.output_path), getattr(self._tracker, "date_id", "")
        folder = (
            output.parent
            if output.suffix == ".json"
            else output / self._tracker.general_config_tracker.model_name_sanitized
        )
        return folder / date.join(name.rsplit("{}", 1))

    def _require(self, path: Path, is_whole: Callable[[bytes], bool], cause: BaseException | None) -> None:
        try:
            with path.open("rb") as file:
                whole = is_whole(file.read())
                os.fsync(file.fileno())
        except OSError as error:
            whole, cause = False, cause or error
        if not whole:
            with suppress(OSError):
                path.unlink()
            raise InputError(f"{path} could not be written: {cause}. {self._rescue()}")
        if not self._unsaved:
            self._on_saved()

    def _rescue(self) -> str:
        """Shows the scores and keeps the results elsewhere. Returns the sentence that says where."""
        from lm_eval.utils import make_table

        print(make_table(self._results))
        try:
            write_results(self._results, path := rescue_path("results", ".json"))
        except OSError:
            return "Free some space or choose another --output_path, and run the command again."
        return f"The results are saved in {path} instead."
