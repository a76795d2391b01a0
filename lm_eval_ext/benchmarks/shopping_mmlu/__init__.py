"""Shopping MMLU: four skills and 57 tasks of online shopping."""

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.shopping_mmlu.exam import Options, ShoppingExam
from lm_eval_ext.benchmarks.shopping_mmlu.outputs import export
from lm_eval_ext.benchmarks.shopping_mmlu.upstream import fetch

BENCHMARK = Benchmark(Options, ShoppingExam, fetch, export, discovers_tasks=True)
