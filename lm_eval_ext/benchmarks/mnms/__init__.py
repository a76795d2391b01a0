"""m&ms: planning with 33 tools for multi-step, multi-modal requests (Ma et al., 2024)."""

from pathlib import Path

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.mnms.official import fetch
from lm_eval_ext.benchmarks.mnms.options import MnmsDataset, MnmsOptions
from lm_eval_ext.benchmarks.mnms.predictions import export
from lm_eval_ext.benchmarks.mnms.task import PlanningTask

BENCHMARK = Benchmark(
    "mnms",
    PlanningTask,
    MnmsDataset,
    MnmsOptions,
    sample=Path(__file__).with_name("sample"),
    fetch=fetch,
    export=export,
)
