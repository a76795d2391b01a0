"""Which data a task reads: the official download, a folder, or the bundled sample."""

import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from lm_eval_ext.errors import InputError


@dataclass(frozen=True)
class Source:
    """Where a task's data lies: in the benchmark's folder in the cache, in the user's folder or file, or in a sample.

    Only an official source may download questions or wording, and only into `root`.
    """

    benchmark: str
    kind: Literal["official", "folder", "sample"]
    root: Path


def cache_folder() -> Path:
    """Returns the folder for downloads and other files that the pack keeps between runs."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("LM_EVAL_EXT_CACHE") or user_cache_path("lm-eval-ext")).expanduser()


def rescue_path(kind: str, suffix: str = "") -> Path:
    """Returns a new file name in the cache, for finished work that the user named no place for."""
    return cache_folder() / "answers" / f"{kind}_{datetime.now():%Y-%m-%dT%H-%M-%S.%f}{suffix}"


def official_folder(benchmark: str) -> Path:
    return cache_folder() / "data-1" / benchmark


def locate(benchmark: str, data_dir: str | Path | None, sample: Path | None) -> Source:
    """Returns the source that `data_dir` names, or else `LM_EVAL_EXT_DATA`. Either may be the word `sample`."""
    setting = os.environ.get("LM_EVAL_EXT_DATA")
    if str(data_dir or setting) == "sample":
        if sample is None:
            raise InputError(f"{benchmark} has no sample. Unset LM_EVAL_EXT_DATA, or name a folder in data_dir.")
        return Source(benchmark, "sample", sample)
    if data_dir:
        root, remedy = Path(data_dir).expanduser(), "Check data_dir."
    elif setting:
        root = Path(setting).expanduser() / benchmark
        remedy = f"LM_EVAL_EXT_DATA names its parent. To fill it, run: lm-eval-ext fetch {benchmark} --to {setting}"
    else:
        return Source(benchmark, "official", official_folder(benchmark))
    if not root.exists():
        raise InputError(f"{root} does not exist. {remedy}")
    return Source(benchmark, "folder", root.resolve())
