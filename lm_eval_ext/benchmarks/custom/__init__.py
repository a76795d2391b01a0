"""The user's own test set: answers are compared with references, and rated by a judge."""

from pathlib import Path

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.custom.options import CustomOptions
from lm_eval_ext.benchmarks.custom.similarity import store_embedders
from lm_eval_ext.benchmarks.custom.task import CustomTask

BENCHMARK = Benchmark(
    "custom",
    CustomTask,
    options=CustomOptions,
    sample=Path(__file__).with_name("sample"),
    fetch=store_embedders,
    # A file of saved answers is a test set with one more field, so it loads in the same way.
    load_from_answers=CustomTask,
)
