"""The user's own tools: each assistant turn of their chat logs is asked again, and its calls are compared."""

from pathlib import Path

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.custom_tools.options import ToolsDataset, ToolsOptions
from lm_eval_ext.benchmarks.custom_tools.task import ToolsTask

BENCHMARK = Benchmark("custom_tools", ToolsTask, ToolsDataset, ToolsOptions, sample=Path(__file__).with_name("sample"))
