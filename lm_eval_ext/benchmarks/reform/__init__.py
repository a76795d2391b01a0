"""ReForm-Eval: 61 vision-language datasets, recast as choices, short texts, captions and dialogues."""

from pathlib import Path

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.example import ReformExample, examples
from lm_eval_ext.benchmarks.reform.exporting import export
from lm_eval_ext.benchmarks.reform.folder import fetch
from lm_eval_ext.benchmarks.reform.options import ReformOptions
from lm_eval_ext.benchmarks.reform.task import LiveTask, RecordedTask

__all__ = ["BENCHMARK", "ReformExample", "examples"]

BENCHMARK = Benchmark(
    "reform",
    LiveTask,
    Dataset,
    ReformOptions,
    sample=Path(__file__).with_name("sample"),
    fetch=fetch,
    export=export,
    load_from_answers=RecordedTask,
)
