"""Results on disk, in upstream's layout: `ID/node-N.json`, `ID/node-N.jpg` and `ID/result.json`."""

import io
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from PIL import Image

from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult
from lm_eval_ext.benchmarks.mnms.execution.executor import ExecutionResult
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import MAX_FILE_BYTES, Readable, replacing, write_text
from lm_eval_ext.sources.records import read_json_rows

INDEX, LOG = "result.json", "exec-results.json"
# What may become part of a file's name.
PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


def write_execution(folder: Path, outcome: ExecutionResult) -> None:
    """Only a plan that ran to its end gets the index."""
    plain = all(map(PLAIN_NAME.fullmatch, outcome.outputs))
    index = {}
    for position, (key, result) in enumerate(outcome.outputs.items()):
        node = key if plain else str(position)
        stored = _with_files(result, outcome.images, folder, f"node-{node}")
        index[node] = write_text(folder / f"node-{node}.json", json.dumps(stored, default=str)).name
    if outcome.error is None:
        write_text(folder / INDEX, json.dumps(index, indent=4))


def _with_files(result: ToolResult, images: dict[str, Image.Image], folder: Path, stem: str) -> ToolResult:
    """Upstream pickles a result that holds masks. Here each mask is a PNG file."""

    def saved(name: Any, file: str, kind: str) -> Any:
        if not isinstance(name, str) or name not in images:
            return name
        with replacing(folder / file) as partial:
            images[name].save(partial, kind)
        return file

    def with_mask(found: Any, number: int) -> Any:
        if not isinstance(found, dict) or "mask" not in found:
            return found
        return found | {"mask": saved(found["mask"], f"{stem}-mask-{number}.png", "PNG")}

    stored = dict(result)
    if "image" in result:
        # Upstream's evaluator opens a predicted image by this path as it stands.
        stored["image"] = str(folder.absolute() / saved(result["image"], f"{stem}.jpg", "JPEG"))
    if "object" in result:
        stored["object"] = with_mask(result["object"], 0)
    if "objects" in result:
        stored["objects"] = [with_mask(found, number) for number, found in enumerate(result["objects"])]
    return stored


@dataclass(frozen=True)
class StoredResults:
    """One task's results."""

    folder: Readable
    nodes: list[ToolResult]
    # Of a pickled node, only the image is read.
    pickled: int = 0

    def values(self, key: str) -> list[Any]:
        return [node[key] for node in self.nodes if key in node]

    def image(self, path: Any) -> Image.Image | None:
        file = _beside(self.folder, path)
        if not file.is_file():
            return None
        try:
            with Image.open(io.BytesIO(file.read_bytes())) as image:
                return image.convert("RGB")
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{file} is not a readable image. Execute the plan again.") from error


def results_root(location: Path) -> Readable:
    """The folder that holds the tasks' folders. An archive, and upstream's executor, put more folders around it."""
    root = _open(location)
    while len(inner := _folders(root)) == 1 and not ((root / LOG).is_file() or (inner[0] / INDEX).is_file()):
        root = inner[0]
    return root


def read_results(root: Readable) -> dict[str, StoredResults]:
    """By task id, for the plans that ran to their end."""
    return {folder.name: _read_task(folder) for folder in _folders(root) if (folder / INDEX).is_file()}


def _folders(root: Readable) -> list[Readable]:
    return [path for path in root.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX"))]


def _open(location: Path) -> Readable:
    if location.is_dir():
        return location
    try:
        archive = zipfile.ZipFile(location)
    except zipfile.BadZipFile as error:
        raise InputError(f"{location} is neither a folder nor a zip file. Name what `execute --to` wrote.") from error
    if any(member.file_size > MAX_FILE_BYTES for member in archive.infolist()):
        raise InputError(f"{location} holds a file larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")
    return zipfile.Path(archive)


def _read_task(folder: Readable) -> StoredResults:
    nodes, pickled = [], 0
    for path in _object(folder / INDEX).values():
        file = _beside(folder, path)
        if file.name.endswith(".pkl"):
            pickled += 1
            image = file.name.removesuffix(".pkl") + ".jpg"
            nodes.append({"image": image} if (folder / image).is_file() else {})
        elif file.is_file():
            nodes.append(_object(file))
        else:
            raise InputError(f"{folder / INDEX} lists {file.name}, which is missing. Execute the plan again.")
    return StoredResults(folder, nodes, pickled)


def _object(file: Readable) -> dict[str, Any]:
    rows = read_json_rows(file)
    if len(rows) != 1:
        raise InputError(f"{file} must hold one JSON object. Execute the plan again.")
    return rows[0].fields


def _beside(folder: Readable, path: Any) -> Readable:
    """Stored paths are those of the machine that ran the plan, so only the file's name counts."""
    return folder / PureWindowsPath(str(path)).name
