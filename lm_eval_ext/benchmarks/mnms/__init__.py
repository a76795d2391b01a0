"""m&ms: planning with 33 tools for multi-step, multi-modal requests (Ma et al., 2024)."""

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.mnms.exam import PlanningExam
from lm_eval_ext.benchmarks.mnms.official import fetch
from lm_eval_ext.benchmarks.mnms.options import Options
from lm_eval_ext.benchmarks.mnms.predictions import export

BENCHMARK = Benchmark(Options, PlanningExam, fetch=fetch, export=export)
