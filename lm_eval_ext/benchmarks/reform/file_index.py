"""Indexes a data file: the index is the file's JSON with each base64 image replaced by its position in the file.

Images make up nearly all of a file. The index is small and is cached, so the whole file is read only once.
"""

import hashlib
import json
import mmap
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import msgspec

from lm_eval_ext.benchmarks.reform.images import count_pixels, decode_literal
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import read_text, replacing, write_text
from lm_eval_ext.sources.source import cache_folder

# A file's size, modification time and change time. The cached index is valid while they stay the same.
Stamp: TypeAlias = tuple[int, int, int]

CACHE = "reform-index-1"
# With fewer bytes of images than this, a file is read as fast as its cache entry.
CACHED_BYTES = 2**20
MAX_DATA_BYTES = 16 * 2**30
MAX_IMAGE_BYTES = 256 * 2**20
MAX_INDEX_BYTES = 512 * 2**20
STEP_BYTES = 16 * 2**20
# A string that is longer than this cannot be a file name, so it is taken for an image.
MAX_NAME_BYTES = 1024
_IMAGE_KEY = re.compile(rb'"(?:img|image(?:[_ -]id|[_ -]base64)?)"\s*:\s*"', re.IGNORECASE)
# This matches the start of a JPEG, PNG, GIF, WebP, BMP or TIFF file in base64. A dot would show a file name.
_BASE64_IMAGE = re.compile(rb'"(?:\\?/9j\\?/|iVBORw0KGg|R0lGOD|UklGR|Qk.{6}AAA|SUkqA|TU0AK)[^.]*"')


class ImageSpan(msgspec.Struct, frozen=True):
    """The position of a base64 image in its file. It takes the image's place in the index."""

    start: int
    length: int
    digest: str
    # The number of pixels, or the reason why the image cannot be read.
    pixels: int | str


@dataclass(frozen=True)
class FileIndex:
    # The file's text without its images. Line numbers are the same as in the file.
    text: str
    sha256: str
    # The file that the spans refer to, which is the data file or its UTF-8 copy.
    file: str


def read_file_index(path: Path) -> FileIndex:
    try:
        status = path.stat()
        if status.st_size > MAX_DATA_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_DATA_BYTES // 2**30} GiB. Split it.")
        if not status.st_size:
            raise InputError(f"{path} is empty. Fetch it again.")
        stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        entry = cache_folder() / CACHE / f"{digest(str(path.resolve()))}.json"
        if known := _recall(entry, stamp):
            return known
        file_index = _scan(_as_utf8(path, entry.with_suffix(".utf8")), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    if status.st_size - len(file_index.text) >= CACHED_BYTES:
        _remember(entry, stamp, file_index)
    return file_index


def _recall(entry: Path, stamp: Stamp) -> FileIndex | None:
    try:
        saved, file_index = msgspec.json.decode(entry.read_bytes(), type=tuple[Stamp, FileIndex])
    except (OSError, msgspec.DecodeError):
        return None
    return file_index if saved == stamp and Path(file_index.file).is_file() else None


def _remember(entry: Path, stamp: Stamp, file_index: FileIndex) -> None:
    try:
        with replacing(entry) as partial:
            partial.write_bytes(msgspec.json.encode((stamp, file_index)))
    except OSError as error:
        log.warning("%s will be read again next time, as its index could not be saved: %s", file_index.file, error)


def _as_utf8(path: Path, copy: Path) -> Path:
    with path.open("rb") as stream:
        encoding = json.detect_encoding(stream.read(4))
    return path if encoding.startswith("utf-8") else write_text(copy, read_text(path))


def _scan(file: Path, path: Path) -> FileIndex:
    kept = bytearray()
    whole = hashlib.sha256()
    examined: dict[str, int | str] = {}
    copied = released = 0

    def keep(end: int) -> None:
        if len(kept) + end - copied > MAX_INDEX_BYTES:
            raise InputError(f"{path} holds more than {MAX_INDEX_BYTES // 2**20} MiB besides its images. Split it.")
        text = data[copied:end]
        whole.update(text)
        kept.extend(text)

    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        position = 0
        # The search stops where `keep` would refuse the file in any case.
        while (key := _IMAGE_KEY.search(data, position, copied + MAX_INDEX_BYTES)) and (
            end := data.find(b'"', key.end()) + 1
        ):
            start, position = key.end() - 1, end
            if end - start > MAX_IMAGE_BYTES:
                raise InputError(f"{path} holds an image larger than the limit of {MAX_IMAGE_BYTES // 2**20} MiB.")
            literal = data[start:end]
            if b"\n" in literal or (len(literal) <= MAX_NAME_BYTES and not _BASE64_IMAGE.fullmatch(literal)):
                continue
            keep(start)
            whole.update(literal)
            name = digest(literal)
            if name not in examined:
                examined[name] = _count_pixels(literal)
            kept.extend(msgspec.json.encode(ImageSpan(start, end - start, name, examined[name])))
            copied = end
            # Pages that have been read would count as this process's memory until the file is closed.
            if copied - released >= STEP_BYTES + mmap.PAGESIZE and hasattr(data, "madvise"):
                size = (copied - released) // mmap.PAGESIZE * mmap.PAGESIZE
                data.madvise(mmap.MADV_DONTNEED, released, size)
                released += size
        keep(len(data))
    try:
        return FileIndex(kept.decode("utf-8-sig"), whole.hexdigest(), str(file.resolve()))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def _count_pixels(literal: bytes) -> int | str:
    try:
        return count_pixels(decode_literal(literal))
    except ValueError as error:
        return f"it is not base64 ({error})"
