"""ReForm-Eval: 61 vision-language datasets, recast as choices, short texts, captions and dialogues."""

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.reform.exam import LiveExam, RecordedExam
from lm_eval_ext.benchmarks.reform.example import Example, examples
from lm_eval_ext.benchmarks.reform.exporting import export
from lm_eval_ext.benchmarks.reform.folder import fetch
from lm_eval_ext.benchmarks.reform.options import Options

__all__ = ["BENCHMARK", "Example", "examples"]

BENCHMARK = Benchmark(Options, LiveExam, fetch, export, open_answers=RecordedExam)
