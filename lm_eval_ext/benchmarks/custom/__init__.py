"""The user's own test set: answers are compared with references, and rated by a judge."""

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.custom.exam import CustomExam
from lm_eval_ext.benchmarks.custom.options import Options
from lm_eval_ext.benchmarks.custom.questions import find_test_set
from lm_eval_ext.benchmarks.custom.similarity import store_embedders

BENCHMARK = Benchmark(
    Options,
    lambda task, source, options: CustomExam(find_test_set(source), options),
    fetch=store_embedders,
    open_answers=lambda task, path, options: CustomExam(path, options),
)
