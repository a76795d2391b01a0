"""Shopping MMLU: four skills and 57 tasks of online shopping."""

from pathlib import Path

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.shopping_mmlu.options import ShoppingDataset, ShoppingOptions
from lm_eval_ext.benchmarks.shopping_mmlu.outputs import export
from lm_eval_ext.benchmarks.shopping_mmlu.task import ShoppingTask
from lm_eval_ext.benchmarks.shopping_mmlu.upstream import NAME, fetch

BENCHMARK = Benchmark(
    NAME,
    ShoppingTask,
    ShoppingDataset,
    ShoppingOptions,
    sample=Path(__file__).with_name("sample"),
    fetch=fetch,
    export=export,
)
