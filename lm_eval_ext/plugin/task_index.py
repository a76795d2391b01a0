"""Adds the pack's task files to lm-eval's index, and caches that index until any of its files changes."""

import contextlib
import marshal
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import lm_eval.tasks
from lm_eval.tasks._index import Entry, Kind

from lm_eval_ext.catalog import TASKS, extension_folders
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest, sha256
from lm_eval_ext.sources.files import replacing
from lm_eval_ext.sources.source import cache_folder

BUILT_IN = Path(lm_eval.tasks.__file__).parent
Build = Callable[..., dict[str, Entry]]


def build(original: Build, paths: Iterable[Path], **options: Any) -> dict[str, Entry]:
    roots = list(paths)
    if BUILT_IN in roots:
        roots = [root for root in roots if root.resolve() != TASKS]
        after_built_in = roots.index(BUILT_IN) + 1
        roots[after_built_in:after_built_in] = [TASKS, *extension_folders()]
    index: dict[str, Entry] = {}
    for root in roots:
        # A user's files can include others from anywhere, so their folders are always read afresh.
        entries = cached(original, root) if root in (BUILT_IN, TASKS) and not options else original([root], **options)
        for name in entries.keys() & index.keys():
            log.warning("Task '%s' from %s overrides that from %s", name, root, index[name].yaml_path)
        index |= entries
    return index


def cached(original: Build, root: Path) -> dict[str, Entry]:
    store = cache_folder() / "task-index-1" / digest([str(root), sys.version, lm_eval.__version__])
    state = _state(root)
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        stored_state, rows = marshal.loads(store.read_bytes())
        if stored_state == state:
            return {name: Entry(name, Kind[kind], path and Path(path), *rest) for name, kind, path, *rest in rows}
    index = original([root])
    rows = [(e.name, e.kind.name, e.yaml_path and str(e.yaml_path), e.cfg, e.tags) for e in index.values()]
    # A cache that cannot be written only costs time.
    with contextlib.suppress(OSError, ValueError), replacing(store) as partial:
        partial.write_bytes(marshal.dumps((state, rows)))
    return index


def _state(root: Path) -> str:
    """Returns a hash of every file's name, size and times."""
    files, folders = [], [str(root)]
    while folders:
        for entry in os.scandir(folders.pop()):
            if not entry.is_dir(follow_symlinks=False):
                status = entry.stat(follow_symlinks=entry.is_file())
                files.append(f"{entry.path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
            elif entry.name != "__pycache__":
                folders.append(entry.path)
    return sha256(os.fsencode("\n".join(sorted(files))))
