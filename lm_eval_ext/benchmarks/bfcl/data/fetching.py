"""Stores the wheel, the embedder and v1's files in a folder, for `lm-eval-ext fetch bfcl`."""

from pathlib import Path

from lm_eval_ext.benchmarks.bfcl.data.corpus import V1_PINS
from lm_eval_ext.benchmarks.bfcl.data.wheel import obtain_wheel
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.embedding import ENGLISH
from lm_eval_ext.sources.download import download
from lm_eval_ext.sources.hub import store_model


def fetch(folder: Path) -> None:
    obtain_wheel(folder)
    store_model(ENGLISH, folder)
    try:
        for pin in V1_PINS:
            download(pin, folder, "bfcl")
    except InputError as error:
        # Sites with a package mirror often have no access to GitHub, and only one retired task needs it.
        log.warning("All of BFCL v4 is stored, but not bfcl_v1_simple. %s", str(error).partition("\n")[0])
