"""Finds the one file that a task on the user's own data reads."""

from collections.abc import Collection
from pathlib import Path

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.source import Source


def find_own_file(task: str, source: Source, suffixes: Collection[str]) -> Path:
    """Returns the source's file, or else the one file in its folder that has such a suffix or is named `test`."""
    if source.kind == "official":
        raise InputError(
            f"""{task} runs on your own test set. Name its file: --metadata '{{"data_dir": "test.jsonl"}}', or """
            "--data-dir with `lm-eval-ext score`. To try the bundled sample: export LM_EVAL_EXT_DATA=sample"
        )
    if not source.root.is_dir():
        return source.root
    files = [
        path
        for path in sorted(source.root.iterdir())
        # Office suites and macOS leave lock and resource files beside the real one.
        if path.suffix.lower() in suffixes and not path.name.startswith((".", "~$"))
    ]
    chosen = [path for path in files if path.stem.lower() == "test"] or files
    if len(chosen) != 1:
        found = ", ".join(path.name for path in chosen) or f"no file that ends in {', '.join(suffixes)}"
        raise InputError(f"{source.root} must hold one test set, but holds {found}. Name the file in data_dir.")
    return chosen[0]
