"""Downloads pinned files once. A file appears under its name only when it is complete and has the right hash."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import replacing
from lm_eval_ext.sources.source import cache_folder

T = TypeVar("T")

CONNECT_SECONDS = 5
READ_SECONDS = 60
ATTEMPTS = 4
# The wait before the second attempt. Each later wait is twice as long.
RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Pin:
    """A file to download, with the hash that it must have."""

    url: str
    # This is where the file is stored, relative to the benchmark's folder.
    path: str
    # The hash is `sha256:HEX`, or `git-blob:HEX` with the blob id that `git ls-tree` prints.
    hash: str

    def matches(self, data: bytes) -> bool:
        kind, _, expected = self.hash.partition(":")
        if kind == "git-blob":
            return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest() == expected
        return hashlib.sha256(data).hexdigest() == expected

    def is_at(self, path: Path) -> bool:
        """Returns whether `path` is a file with the pinned hash."""
        return path.is_file() and self.matches(path.read_bytes())


def github(repository: str, commit: str, path: str, blob: str) -> Pin:
    """Returns the pin of a file in a GitHub repository, given its commit and its git blob id."""
    return Pin(f"https://raw.githubusercontent.com/{repository}/{commit}/{path}", path, f"git-blob:{blob}")


def download(pin: Pin, folder: Path, benchmark: str) -> Path:
    """Returns the path of the pinned file in `folder`, after downloading it if it is missing or has another hash."""
    target = folder / pin.path
    if pin.is_at(target):
        return target
    import pooch

    def transfer() -> None:
        with replacing(target) as partial:
            pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, READ_SECONDS))(pin.url, str(partial), None)
            if not pin.is_at(partial):
                raise OSError(f"what arrived does not have the pinned hash {pin.hash}")

    with downloading(benchmark, pin.url), one_at_a_time(target):
        if not pin.is_at(target):
            retried(transfer)
    return target


def retried(transfer: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Calls `transfer` with the arguments, and again after any failure that may pass."""
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=RETRY_SECONDS),
        before_sleep=lambda state: log.info("A download failed, and is tried again."),
        reraise=True,
    )(transfer, *arguments, **options)


def _may_pass(error: BaseException) -> bool:
    if status := _http_status(error):
        return status in (408, 429) or status >= 500
    # The Hub's client raises `FileNotFoundError` in offline mode, and when its own attempts to connect are spent.
    return isinstance(error, Exception) and not isinstance(error, FileNotFoundError | PermissionError)


def _http_status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def one_at_a_time(target: Path) -> AbstractContextManager[Any]:
    """Returns a file lock for `target`, so that one of several ranks downloads it while the others wait."""
    from filelock import FileLock

    return FileLock(cache_folder() / "locks" / digest(str(target.resolve())))


@contextmanager
def downloading(benchmark: str, what: str) -> Iterator[None]:
    """Turns an error in the block into an `InputError` that says how to run without a network.

    If the server lacks just this file, the error is `Unavailable`, so that a group goes on with its other tasks.
    """
    try:
        yield
    except Exception as error:  # A dropped Hub transfer raises httpx's or Xet's errors, which are no `OSError`.
        raise (Unavailable if _http_status(error) == 404 else InputError)(
            f"Could not download {what}: {error}\n"
            "To use a local folder, fill it on a connected machine and point to it here:\n"
            f"    lm-eval-ext fetch {benchmark} --to DIR\n"
            "    export LM_EVAL_EXT_DATA=DIR\n"
            "To try the small bundled sample:\n"
            "    export LM_EVAL_EXT_DATA=sample"
        ) from error
