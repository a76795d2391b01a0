"""The files that a plan may read."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from lm_eval_ext.benchmarks.mnms import official
from lm_eval_ext.benchmarks.mnms.data import PlanningRequest
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.source import Source

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
AUDIO_SUFFIXES = (".flac", ".wav", ".mp3", ".ogg")
# Upstream's model tools treat a text with one of these endings as a file name.
DOCUMENT_SUFFIXES = (".txt", ".doc", ".docx")
MAX_NAME_CHARS = 255


@dataclass(frozen=True)
class Media:
    folder: Path | None = None
    # The files that the request names. Simulated tools take these and the official files to exist, even if they are
    # absent.
    named: frozenset[str] = frozenset()

    def locate(self, name: str) -> Path | None:
        """Returns the file's path, or None for a file that should exist but is not on this disk."""
        # Windows paths take both kinds of slash, so parsing as one finds every escape from the folder on any system.
        parts = PureWindowsPath(name)
        if parts.anchor or ".." in parts.parts or name.startswith("~"):
            raise PermissionError(f"{name} is outside the media folder")
        if self.folder and len(name.encode(errors="replace")) <= MAX_NAME_CHARS and (self.folder / name).is_file():
            if not (path := (self.folder / name).resolve()).is_relative_to(self.folder):
                raise PermissionError(f"{name} is outside the media folder")
            return path
        if name in self.named or name in official.media_pins():
            return None
        raise FileNotFoundError(f"there is no file {name}")


def media_folder(source: Source | None, given: str | Path | None) -> Path | None:
    """Returns the folder that the user names, or else the source's, in upstream's layout or under `media`."""
    if given:
        if not (folder := Path(given).expanduser().resolve()).is_dir():
            raise InputError(f"The media folder {given} does not exist.")
        return folder
    if source is None:
        return None
    if source.kind == "official":
        return (source.root / official.MEDIA).resolve()
    root = source.root.parent if source.root.is_file() else source.root
    return next((path.resolve() for path in (root / official.MEDIA, root / "media") if path.is_dir()), None)


def named_files(request: PlanningRequest) -> frozenset[str]:
    words = (word.strip(".") for word in re.findall(r"[\w./-]+", request.text))
    return _file_names(words) | gold_files(request)


def gold_files(request: PlanningRequest) -> frozenset[str]:
    arguments = (node["args"] for node in request.plan)
    return _file_names(str(given.get(name)) for given in arguments for name in ("image", "audio"))


def _file_names(words: Iterable[str]) -> frozenset[str]:
    return frozenset(word for word in words if word.lower().endswith((*IMAGE_SUFFIXES, *AUDIO_SUFFIXES, ".txt")))
