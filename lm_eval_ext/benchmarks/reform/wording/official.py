"""Reads upstream's wording from the literals of its dataset classes, which `official.yaml` names by digest."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from lm_eval_ext.benchmarks.reform.datasets import Dataset, Method
from lm_eval_ext.benchmarks.reform.wording.dataset_wording import DatasetWording
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.download import Pin, github
from lm_eval_ext.sources.wording import Literals

REPOSITORY = "FudanDISC/ReForm-Eval"
COMMIT = "df1cfa7bf15f89591fc2c0e0f654c84d2cbf44bb"


@cache
def _pointers() -> dict[str, dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))


def pin(wording: str) -> Pin:
    """Returns the upstream file that holds the named wording."""
    return github(REPOSITORY, COMMIT, _pointers()[wording]["file"], _pointers()[wording]["blob"])


def pins() -> list[Pin]:
    return [pin(wording) for wording in _pointers()]


def read_script(path: Path, dataset: Dataset, method: Method, capitalize: bool) -> DatasetWording:
    """Returns the wording of one dataset. For CLEVR it has no instructions, because those are in the data file."""
    pointers = _pointers()[dataset.wording]
    literals = Literals(path)

    def literal(name: str | None, absent: Any) -> Any:
        if name is not None and name not in literals:
            raise InputError(
                f"{path} lacks the wording of {dataset.name} that commit {COMMIT[:7]} has. Restore upstream's file."
            )
        return absent if name is None else literals[name]

    ending = literal(pointers.get(f"{method}_ending"), "")
    example = (capitalize and pointers.get("capitalized_example")) or pointers.get("example")
    return DatasetWording(
        tuple(instruction + ending for instruction in literal(pointers.get(method), [])),
        tuple(turn["value"] for turn in literal(example, [])),
        # MOCHEG's question is the first part of an f-string, so it ends with the label of the first field.
        literal(pointers.get("question", {}).get(method), "").removesuffix(" Claim: "),
    )
