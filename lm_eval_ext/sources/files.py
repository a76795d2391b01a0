"""Reads users' text files, and writes files atomically."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from lm_eval_ext.errors import InputError

if TYPE_CHECKING:
    import zipfile

# A readable file is either on disk or in a zip archive.
Readable: TypeAlias = "Path | zipfile.Path"

MAX_FILE_BYTES = 2**30


def read_text(path: Readable) -> str:
    """Returns the text of a UTF-8, UTF-16 or UTF-32 file, without its byte-order mark."""
    try:
        size = path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size
        if size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB. Split it.")
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{path}, line {line}: this is a NUL character, so the file is damaged or is not text.")
    return text


def mentions(path: Path, word: str) -> bool:
    """Returns whether a file of any kind contains an ASCII word, encoded as UTF-8 or UTF-16."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES)
    return word.encode() in data or word.encode("utf-16-le")[:-1] in data


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which replaces `target` only if the block raises no exception."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.urandom(6).hex()}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> Path:
    """Writes the text atomically as UTF-8, and returns `target`."""
    # A model's reply can hold half a surrogate pair. It is written as a backslash escape, which JSON reads back
    # unchanged.
    with replacing(target) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))
    return target
