"""The Berkeley Function Calling Leaderboard, v4, and the `simple` category of v1."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_ext.api import Benchmark, BenchmarkTask
from lm_eval_ext.benchmarks.bfcl.categories import Kind, split_task
from lm_eval_ext.benchmarks.bfcl.options import Options
from lm_eval_ext.sources.source import Source

if TYPE_CHECKING:
    from lm_eval_ext.results.record import Run

# Module and class, below `exams`. Only the one in use is imported.
_EXAMS: dict[Kind, tuple[str, str]] = {
    "simple": ("single_turn", "CallExam"),
    "multiple": ("single_turn", "CallExam"),
    "parallel": ("single_turn", "CallExam"),
    "irrelevance": ("single_turn", "RelevanceExam"),
    "relevance": ("single_turn", "RelevanceExam"),
    "v1": ("single_turn", "V1Exam"),
    "formats": ("format_sensitivity", "FormatExam"),
    "multi_turn": ("dialogue", "MultiTurnExam"),
    "memory": ("memory", "MemoryExam"),
    "web_search": ("web_search", "WebSearchExam"),
}


def _open(task: str, source: Source, options: Options) -> BenchmarkTask[Any]:
    category, mode = split_task(task)
    module, name = _EXAMS[category.kind]
    return getattr(import_module(f"{__name__}.exams.{module}"), name)(category, mode, source, options)


def _fetch(folder: Path) -> None:
    from lm_eval_ext.benchmarks.bfcl.data.fetching import fetch

    fetch(folder)


def _export(run: "Run", folder: Path) -> Sequence[Path]:
    from lm_eval_ext.benchmarks.bfcl.export import export

    return export(run, folder)


BENCHMARK = Benchmark(Options, _open, _fetch, _export)
