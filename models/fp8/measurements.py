"""Stores FP8 measurements. Neural Compressor would accept those of any model, so a manifest says whose they are."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import replacing, write_text
from lm_eval_ext.sources.records import read_json_rows

FORMAT = 1


class Unusable(InputError):
    """Measurements are missing, or were taken of something else."""


@dataclass(frozen=True)
class Measurements:
    # The contents of Intel Neural Compressor's .npz file.
    data: bytes
    manifest: Mapping[str, Any]


def file_path(prefix: Path, shard: int, shards: int) -> Path:
    """Returns the path at which Intel Neural Compressor keeps the measurements for this `dump_stats_path`."""
    return prefix.with_name(f"{prefix.name}_hooks_maxabs{f'_{shard}_{shards}' if shards > 1 else ''}.npz")


def load(path: Path, expected: Mapping[str, Any], selection: Mapping[str, Any] | None) -> Measurements:
    """Returns the measurements at `path`, or raises `Unusable` unless their manifest has every entry of `expected`."""
    if not path.is_file():
        raise Unusable(f"There are no FP8 measurements at {path}.")
    try:
        (row,) = read_json_rows(_manifest(path))
    except ValueError:
        raise Unusable(f"{path} has no readable manifest, so it could be any model's.") from None
    data = path.read_bytes()
    if row.get("format") != FORMAT:
        raise Unusable(f"{path} is in format {row.get('format')}, and this version reads format {FORMAT}.")
    if row.get("checksum") != digest(data):
        raise Unusable(f"{path} has changed since it was measured.")
    for key, value in expected.items():
        if row.get(key) != value:
            raise Unusable(f"{path} was measured with {key} {row.get(key)}, but this run has {value}.")
    # Layers without measurements would be left unquantized, in silence.
    if row.fields.get("selection") not in (None, selection):
        raise Unusable(f"{path} was measured with another allowlist or blocklist, so it may lack layers.")
    return Measurements(data, row.fields)


def check_writable(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _lock(path).touch()
    except OSError as error:
        raise InputError(f"Cannot store FP8 measurements in {path.parent}: {error.strerror}.") from error


def store(path: Path, data: bytes, manifest: Mapping[str, Any]) -> Measurements:
    whole = {"format": FORMAT, **manifest, "checksum": digest(data)}
    with FileLock(_lock(path)):
        with replacing(path) as partial:
            partial.write_bytes(data)
        write_text(_manifest(path), json.dumps(whole, indent=2) + "\n")
    return Measurements(data, whole)


def _manifest(path: Path) -> Path:
    return path.with_name(f"{path.stem}_manifest.json")


def _lock(path: Path) -> Path:
    return path.with_name(f".{path.stem}.lock")
