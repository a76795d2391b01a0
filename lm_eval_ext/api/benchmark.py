"""The object that a task file names under `benchmark:`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_ext.api.task import BenchmarkTask, TaskSpec
from lm_eval_ext.sources.source import Source, locate


@dataclass(frozen=True)
class NoFields:
    """The `dataset` or `options` of a benchmark that has none."""


@dataclass(frozen=True)
class Benchmark:
    """A family of tasks that share their code, their options and one data folder."""

    # The benchmark's options nest under this name in `--metadata`, and its folder in `LM_EVAL_EXT_DATA` has it too.
    name: str
    # Loads one task. A subclass of `BenchmarkTask` will do.
    load: Callable[[TaskSpec], BenchmarkTask[Any]]
    # Two frozen dataclasses, whose fields are the keys of `dataset_kwargs`. Those of `dataset` say which task it is,
    # and only the file that defines the task sets them. Those of `options` have defaults, and any user may set them.
    dataset: type = NoFields
    options: type = NoFields
    # The data that ships with the benchmark, if it has nothing to download. The user's `data_dir` replaces it.
    data_dir: Path | None = None
    # The small sample that `LM_EVAL_EXT_DATA=sample` selects.
    sample: Path | None = None
    # Stores in a folder all that a run and its scoring need.
    fetch: Callable[[Path], None] | None = None
    # Writes the benchmark's tasks of a `lm_eval_ext.results.record.Run` in upstream's formats, and returns the files.
    export: Callable[[Any, Path], Sequence[Path]] | None = None
    # For a benchmark whose output files hold their own questions and gold answers: loads a task from such a file,
    # which is the source's root. Saved answers are then scored without any data folder.
    load_from_answers: Callable[[TaskSpec], BenchmarkTask[Any]] | None = None

    def locate(self, data_dir: str | Path | None = None) -> Source:
        """Returns the source that `data_dir` selects, or else the one that `LM_EVAL_EXT_DATA` does."""
        if self.data_dir and (not data_dir or (str(data_dir) == "sample" and not self.sample)):
            return Source(self.name, "official", self.data_dir)
        return locate(self.name, data_dir, self.sample)
