"""Downloads upstream's wheel with pip, so that mirrors work. The wheel is read as an archive and never installed."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from lm_eval_ext.sources.download import Pin, downloading, retried
from lm_eval_ext.sources.files import replacing
from lm_eval_ext.sources.source import official_folder

WHEEL = Pin(
    "bfcl-eval==2026.3.23",
    "bfcl_eval-2026.3.23-py3-none-any.whl",
    "sha256:3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a",
)


def obtain_wheel(folder: Path) -> Path:
    """Returns the pinned wheel in `folder`. If it is not there yet, it is copied from the cache or downloaded."""
    target, cached = folder / WHEEL.path, official_folder("bfcl") / WHEEL.path
    if not WHEEL.is_at(target):
        with downloading("bfcl", WHEEL.url):
            data = cached.read_bytes() if WHEEL.is_at(cached) else _download()
            if isinstance(data, str):
                raise OSError(data)
        with replacing(target) as partial:
            partial.write_bytes(data)
    return target


@cache
def _download() -> bytes | str:
    """Returns the wheel's bytes or an error message. Both are cached, so that a group waits for the network once."""
    try:
        return retried(_pip_download)
    except OSError as error:
        return str(error)


def _pip_download() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "pip", "download", WHEEL.url, "--dest", scratch, "--no-deps", "--no-input"]
        command += ["--only-binary", ":all:", "--retries", "0", "--disable-pip-version-check", "--quiet"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=scratch)
        if done.returncode:
            raise OSError(done.stderr.strip().rpartition("\n")[2])
        if not WHEEL.is_at(arrived := Path(scratch, WHEEL.path)):
            raise OSError(f"what arrived lacks the pinned hash {WHEEL.hash}")
        return arrived.read_bytes()
