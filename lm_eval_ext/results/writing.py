"""Writes a results file with its sample logs, for results that did not come from the `lm_eval` command."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import write_text


def write_results(results: Mapping[str, Any], path: Path) -> None:
    for task, lines in results.get("samples", {}).items():
        text = "".join(json.dumps(line, ensure_ascii=False, default=str) + "\n" for line in lines)
        write_text(path.with_name(f"samples_{task}_{path.stem}.jsonl"), text)
    without_samples = {key: value for key, value in results.items() if key != "samples"}
    write_text(path, json.dumps(without_samples, ensure_ascii=False, default=str))


def require_writable(folder: Path, what: str) -> None:
    """Before any work is done, raises `InputError` unless files can be written in the folder, which need not exist."""
    try:
        nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"probe")
    except OSError as error:
        raise InputError(f"{what} cannot be written: {error.strerror}.") from error
