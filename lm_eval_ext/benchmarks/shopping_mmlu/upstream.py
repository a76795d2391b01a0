"""Downloads upstream's pinned files, and finds the data files in a source."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.embedding import ENGLISH, MULTILINGUAL
from lm_eval_ext.sources.download import Pin, download, github
from lm_eval_ext.sources.files import Readable
from lm_eval_ext.sources.hub import store_model
from lm_eval_ext.sources.records import read_json_rows
from lm_eval_ext.sources.source import Source

NAME = "shopping_mmlu"
FOLDERS = ("skills", "multiple_choice", "retrieval", "ranking", "named_entity_recognition", "generation")
SUFFIXES = (".json", ".jsonl", ".csv")


def _pin(path: str, blob: str) -> Pin:
    return github("KL4805/ShoppingMMLU", "7b118da15635e0d61c45fe1713420a344ac5b738", path, blob)


ARCHIVE = _pin("data.zip", "0f10822e7eec7752c0be0d251f28e6f47fb07f8b")
# Others report this hash, so a mismatch only warns. The blob id above comes from upstream's history and is enforced.
ARCHIVE_SHA256 = "899bad7b0e30d43bac50d4e110120b009ac39a3a84a4ab92f5db25edd3278cef"
SCRIPTS = (
    _pin("skill_wise_eval/hf_skill_inference.py", "f074046ba044055d9baa8a0d927c433dab0d5881"),
    _pin("task_wise_eval/utils.py", "9e2d716dbc4b9a2a4652df34f34b3da8976a3e68"),
)


@dataclass(frozen=True)
class DataFiles:
    """The data files of one source."""

    root: Path
    # The files of each folder, sorted by name.
    files: dict[str, list[Readable]]
    # Upstream's own archive, if the source holds it.
    official: zipfile.Path | None
    # The user named one data file, instead of a folder or an archive.
    single: bool = False

    def is_official(self, folder: str, file: Readable) -> bool:
        """Whether the file equals its copy in upstream's archive."""
        twin = self.official and self.official / folder / file.name
        return bool(twin and twin.is_file() and twin.read_bytes() == file.read_bytes())

    @property
    def official_task_files(self) -> int:
        """The number of task files in upstream's archive."""
        folders = self.official.iterdir() if self.official else ()
        return sum(len(_data_files(folder)) for folder in folders if folder.name in FOLDERS[1:])


def fetch(folder: Path) -> None:
    """Stores the data, the scripts that hold the wording, and both embedding models in the folder."""
    _download(folder)
    for model in (ENGLISH, MULTILINGUAL):
        store_model(model, folder)


def _download(folder: Path) -> None:
    archive = download(ARCHIVE, folder, NAME)
    if hashlib.sha256(archive.read_bytes()).hexdigest() != ARCHIVE_SHA256:
        log.warning("%s is upstream's pinned file, but its SHA-256 is not the one that others report.", archive)
    for script in SCRIPTS:
        download(script, folder, NAME)


def find_data(source: Source) -> DataFiles:
    """Returns the data files of a checkout, its data folder or its archive, or the user's own folder or file."""
    if source.kind == "official":
        _download(source.root)
    given = source.root
    if given.is_file() and given.suffix.lower() in SUFFIXES:
        return _single_file(given)
    root = given.parent if given.is_file() else given
    archive = given if given.is_file() else root / ARCHIVE.path
    # The archive and the data folder both lie in a checkout, whose scripts hold the wording.
    if root.name == "data" and any((root.parent / script.path).is_file() for script in SCRIPTS):
        root = root.parent
    official = next((zipfile.Path(path) for path in (archive, root / ARCHIVE.path) if ARCHIVE.is_at(path)), None)
    places: list[Readable] = [] if given.is_file() else [given, given / "data"]
    try:
        places += [zipfile.Path(archive), zipfile.Path(archive, "data/")] if archive.is_file() else []
    except zipfile.BadZipFile:
        raise InputError(
            f"{archive} is not a zip archive. Name data.zip, a folder that holds skills/, or one .json or .csv file."
        ) from None
    for place in places:
        folders = {child.name.lower(): child for child in place.iterdir() if child.is_dir()} if place.is_dir() else {}
        if files := {name: _data_files(folders[name]) for name in FOLDERS if name in folders}:
            return DataFiles(root, files, official)
    raise InputError(f"{given} holds no Shopping MMLU data: expected data.zip, or any of {'/, '.join(FOLDERS)}/.")


def _single_file(file: Path) -> DataFiles:
    """Returns one file as a source. It gets the wording of a checkout that it lies in."""
    if file.suffix.lower() == ".csv":
        folder = "multiple_choice"
    elif file.parent.name.lower() in FOLDERS:
        folder = file.parent.name.lower()
    elif all("metric" in row for row in read_json_rows(file)[:1]):
        folder = "skills"
    else:
        raise InputError(
            f"{file} does not say how it is scored. Give each row 'task_name', 'task_type' and 'metric', "
            f"or put the file in a folder named for its kind: {', '.join(FOLDERS[2:])}."
        )
    markers = [pin.path for pin in (ARCHIVE, *SCRIPTS)]
    root = next((above for above in file.parents[:3] if any((above / m).is_file() for m in markers)), file.parent)
    archive = root / ARCHIVE.path
    return DataFiles(root, {folder: [file]}, zipfile.Path(archive) if ARCHIVE.is_at(archive) else None, single=True)


def _data_files(folder: Readable) -> list[Readable]:
    wanted = (file for file in folder.iterdir() if file.name.lower().endswith(SUFFIXES))
    return sorted((file for file in wanted if not file.name.startswith((".", "~"))), key=lambda file: file.name)
