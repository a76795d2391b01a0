"""Finds the questions, wording and simulators in a source, whichever of upstream's layouts it has."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from lm_eval_ext.benchmarks.bfcl.data.wheel import WHEEL, obtain_wheel
from lm_eval_ext.benchmarks.bfcl.dataset import V1_FILE
from lm_eval_ext.benchmarks.bfcl.editions import edition_of
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.download import download, github
from lm_eval_ext.sources.files import Readable
from lm_eval_ext.sources.source import Source, official_folder

PROJECT = "berkeley-function-call-leaderboard"
V1_SYSTEM_FILE = "model_handler/constant.py"
V1_FUNCTIONS_FILE = "model_handler/generic_instruct_outlines_modal.py"
V1_PINS = [
    github("dottxt-ai/gorilla", "43bd0491b34fda9f32aae42cecd99cfa20df9d2d", f"{PROJECT}/{path}", blob)
    for path, blob in (
        (f"data/{V1_FILE}", "03b100cf84c6d8d996f8b13218c33ef82cba142e"),
        (f"data/possible_answer/{V1_FILE}", "55f22faac6b8035ee30500f2cd44f7633cf3f43e"),
        (V1_SYSTEM_FILE, "e740f11ec66634d121316209b6c4c6ffc2c9cb95"),
        (V1_FUNCTIONS_FILE, "02bd502ade97c901ccf6bb4542f06f22e2d2564f"),
    )
]


@dataclass
class Corpus:
    """The files of BFCL in one source: the wheel, a checkout, an archive or the user's folder."""

    source: Source
    v1: bool = False
    # One sentence for each record of upstream's files that could not be used.
    skipped: list[str] = field(default_factory=list)

    @property
    def is_upstreams(self) -> bool:
        """Whether the questions lie in a wheel or a checkout of any release, whose records a user should not mend."""
        return self.source.kind == "official" or str(self._data).replace("\\", "/").rstrip("/").endswith(
            "bfcl_eval/data"
        )

    def file(self, name: str) -> Readable:
        """Returns a file below the data folder, or raises `Unavailable`."""
        if not (path := self._data / name).is_file():
            self._refuse_other_editions([self._data])
            raise Unavailable(f"{path} does not exist. Add it, or name another folder with data_dir.")
        return path

    def code_file(self, name: str) -> "Readable | None":
        """Returns one of upstream's Python files, which hold the prompt wording, or None if the source lacks it."""
        return next((place / name for place in self._search_folders if (place / name).is_file()), None)

    def tool_docs(self, name: str) -> Readable:
        """Returns the file that describes a simulator's functions. If the data folder lacks it, the wheel's is used."""
        path = self._data / "multi_turn_func_doc" / name
        return path if path.is_file() else _archive(self.wheel) / "bfcl_eval/data/multi_turn_func_doc" / name

    @cached_property
    def wheel(self) -> Path:
        """The path of the pinned wheel, which is the only place from which code is loaded."""
        if found := next(filter(WHEEL.is_at, (self.source.root / WHEEL.path, self.source.root)), None):
            return found
        try:
            return obtain_wheel(official_folder("bfcl"))
        except InputError as error:
            if self.source.kind == "official":
                raise
            cause = str(error).partition("\n")[0]
            raise Unavailable(
                f"BFCL's dialogues need the simulators in {WHEEL.path}. {cause}\n"
                "On a connected machine, `lm-eval-ext fetch bfcl --to DIR` stores that file."
            ) from error

    @cached_property
    def _data(self) -> Readable:
        """The first folder that holds questions. A user's own files hide the wheel's, and never mix with them."""
        if self.source.kind == "official":
            return self._search_folders[0] / "data"
        prefix = V1_FILE if self.v1 else "BFCL_v4_"
        folders = [folder for place in self._search_folders for folder in (place, place / "data") if folder.is_dir()]
        for place, folder in enumerate(folders):
            if any(name.startswith(prefix) for name in _question_files(folder)):
                # A wheel beside older questions is there for its wording, and must not stand in for them.
                self._refuse_other_editions(folders[:place] if isinstance(folder, zipfile.Path) else [])
                return folder
        self._refuse_other_editions(folders)
        wanted = V1_FILE if self.v1 else "BFCL_v4_<category>.json"
        raise Unavailable(f"{self.source.root} holds no {wanted}. Check data_dir, or run: lm-eval-ext fetch bfcl.")

    def _refuse_other_editions(self, folders: Sequence[Readable]) -> None:
        """Raises `Unavailable` with the real cause, if the questions that a v4 task lacks are of an older edition."""
        for folder, name in ((each, name) for each in folders if not self.v1 for name in _question_files(each)):
            if (edition := edition_of(name)) not in (None, "v4") and name != V1_FILE:
                raise Unavailable(
                    f"{folder / name} is of BFCL {edition}, and this task reads v4. Leave data_dir out for the "
                    "official v4 data, or name your own files BFCL_v4_<category>.json."
                )

    @cached_property
    def _search_folders(self) -> list[Readable]:
        root = self.source.root
        if self.source.kind == "official" and self.v1:
            for pin in V1_PINS:
                download(pin, root, "bfcl")
            return [root / PROJECT]
        if self.source.kind == "official":
            return [_archive(self.wheel) / "bfcl_eval"]
        tops: list[Readable] = [root, *map(_archive, sorted(root.glob("bfcl_eval-*.whl")))]
        if root.is_file():
            tops = [_archive(root), *_archive(root).iterdir()]
        return [top / below for top in tops for below in ("", "bfcl_eval", PROJECT, f"{PROJECT}/bfcl_eval")]


def _question_files(folder: Readable) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir() if not entry.name.endswith(("_result.json", "_score.json")))


def _archive(path: Path) -> zipfile.Path:
    try:
        return zipfile.Path(path)
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not a wheel or zip archive. data_dir names an archive or a folder.") from None
