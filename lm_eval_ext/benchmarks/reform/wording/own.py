"""The pack's own wording, for sources without upstream's files."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.wording.dataset_wording import DatasetWording


@cache
def _sentences() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))


def own_wording(dataset: Dataset) -> DatasetWording:
    sentences = _sentences()
    instructions = sentences["instructions"][dataset.wording]
    if dataset.has_options and dataset.method == "generation":
        instructions = map(" ".join, zip(instructions, sentences["asking_for_a_label"], strict=True))
    return DatasetWording(
        tuple(instructions),
        tuple(sentences["example"]) if dataset.has_options else (),
        sentences["questions"].get(dataset.wording, ""),
    )
