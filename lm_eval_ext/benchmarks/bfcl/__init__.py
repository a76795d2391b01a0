"""The Berkeley Function Calling Leaderboard, v4, and the `simple` category of v1."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_ext.api import Benchmark, BenchmarkTask, TaskSpec
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset, Kind
from lm_eval_ext.benchmarks.bfcl.options import BfclOptions

if TYPE_CHECKING:
    from lm_eval_ext.results.record import Run

# The module in `tasks` and the class for each kind of task. Only the module in use is imported.
_TASK_CLASSES: dict[Kind, tuple[str, str]] = {
    "simple": ("single_turn", "SingleTurnTask"),
    "multiple": ("single_turn", "SingleTurnTask"),
    "parallel": ("single_turn", "SingleTurnTask"),
    "irrelevance": ("single_turn", "RelevanceTask"),
    "relevance": ("single_turn", "RelevanceTask"),
    "v1": ("single_turn", "V1Task"),
    "format_sensitivity": ("format_sensitivity", "FormatSensitivityTask"),
    "multi_turn": ("dialogue", "MultiTurnTask"),
    "memory": ("memory", "MemoryTask"),
    "web_search": ("web_search", "WebSearchTask"),
}


def _load(spec: TaskSpec) -> BenchmarkTask[Any]:
    module, name = _TASK_CLASSES[spec.dataset.kind]
    return getattr(import_module(f"{__name__}.tasks.{module}"), name)(spec)


def _fetch(folder: Path) -> None:
    from lm_eval_ext.benchmarks.bfcl.data.fetching import fetch

    fetch(folder)


def _export(run: "Run", folder: Path) -> Sequence[Path]:
    from lm_eval_ext.benchmarks.bfcl.export import export

    return export(run, folder)


BENCHMARK = Benchmark(
    "bfcl", _load, BfclDataset, BfclOptions, sample=Path(__file__).parent / "sample", fetch=_fetch, export=_export
)
