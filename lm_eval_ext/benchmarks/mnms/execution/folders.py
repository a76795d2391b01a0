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
# An id must match this to become part of a file name.
PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


def write_execution(folder: Path, execution: ExecutionResult) -> None:
    """Writes each node's output. The index `result.json` is written only if the plan ran to its end."""
    plain = all(map(PLAIN_NAME.fullmatch, execution.outputs))
    index = {}
    for position, (key, result) in enumerate(execution.outputs.items()):
        node = key if plain else str(position)
        stored = _with_files(result, execution.images, folder, f"node-{node}")
        index[node] = write_text(folder / f"node-{node}.json", json.dumps(stored, default=str)).name
    if execution.error is None:
        write_text(folder / INDEX, json.dumps(index, indent=4))


def _with_files(result: ToolResult, images: dict[str, Image.Image], folder: Path, stem: str) -> ToolResult:
    """Saves the result's images, and returns it with their paths.

    A mask becomes a PNG file, where upstream pickles it.
    """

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
    """The stored outputs of one request's plan."""

    folder: Readable
    nodes: list[ToolResult]
    # The number of nodes that upstream stored as pickles. Only their images are read.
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
    """Returns the folder that holds one folder for each request.

    An archive or upstream's executor may nest it in others.
    """
    root = _open(location)
    while len(inner := _folders(root)) == 1 and not ((root / LOG).is_file() or (inner[0] / INDEX).is_file()):
        root = inner[0]
    return root


def read_results(root: Readable) -> dict[str, StoredResults]:
    """Returns the results of the plans that ran to their end, by request id."""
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
    """Returns the file of that name in `folder`. The rest of a stored path belongs to the machine that ran the plan."""
    return folder / PureWindowsPath(str(path)).name
