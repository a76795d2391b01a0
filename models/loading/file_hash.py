"""Hashes of weight files. They are kept in the cache folder, so that gigabytes are read only once."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import read_text, write_text
from lm_eval_ext.sources.source import cache_folder

# Stored FP8 measurements are named by the first, and stored LitGPT conversions by the second.
ALGORITHMS: dict[str, Callable[[], Any]] = {"xxh3_128": xxhash.xxh3_128, "sha256": hashlib.sha256}


def file_stamp(path: Path) -> list[int]:
    """Returns values that change whenever the file is written or replaced."""
    # `cp -p` and rsync keep the size and the modification time, but no program can keep the change time.
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def file_hash(path: Path, algorithm: str = "xxh3_128") -> str:
    """Returns the hash of a file's contents. The file is read again only after it has been touched."""
    memo = cache_folder() / "hashes-1" / digest([str(path.resolve()), *file_stamp(path), algorithm])
    if memo.is_file():
        return read_text(memo)
    checksum = ALGORITHMS[algorithm]()
    with path.open("rb") as file:
        while block := file.read(2**22):
            checksum.update(block)
    with suppress(OSError):  # A read-only cache only costs time.
        write_text(memo, checksum.hexdigest())
    return checksum.hexdigest()
