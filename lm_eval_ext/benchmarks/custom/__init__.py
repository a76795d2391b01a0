"""The user's own test set, of instructions or of questions on images. Answers are compared with references."""

from pathlib import Path

from lm_eval_ext.api import Benchmark
from lm_eval_ext.benchmarks.custom.image_task import ImageTask
from lm_eval_ext.benchmarks.custom.instruction_task import InstructionTask
from lm_eval_ext.benchmarks.custom.options import ImageOptions, InstructionOptions
from lm_eval_ext.benchmarks.custom.similarity import store_embedders

BENCHMARK = Benchmark(
    "custom",
    InstructionTask,
    options=InstructionOptions,
    sample=Path(__file__).with_name("sample"),
    fetch=store_embedders,
    # A file of saved answers is a test set with one more field, so it loads in the same way.
    load_from_answers=InstructionTask,
)
IMAGE_BENCHMARK = Benchmark(
    "custom_images",
    ImageTask,
    options=ImageOptions,
    sample=Path(__file__).with_name("image_sample"),
    load_from_answers=ImageTask,
)
