"""Where a dataset's files lie, and how the official ones are downloaded."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import msgspec

from lm_eval_ext.benchmarks.reform.datasets import Dataset, all_datasets
from lm_eval_ext.benchmarks.reform.wording import official
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.sources.download import download, downloading, retried
from lm_eval_ext.sources.files import read_text, write_text
from lm_eval_ext.sources.source import Source, official_folder

REPOSITORY = "Aweminus/ReForm-Eval-Data"
REVISION = "d98feb7"
DATA = "huggingface_data"
# The user's folder may be the Hub repository, its data folder, or upstream's checkout with that repository inside.
LAYOUTS = (DATA, "", f"ReForm-Eval-Data/{DATA}")
RECEIPT = "fetched.json"
RECEIPT_FORMAT = 1


class FetchReceipt(msgspec.Struct, frozen=True):
    """Lists what `fetch` downloaded, so that the files still count as official after the folder is moved."""

    format: int
    revision: str
    sha256: dict[str, str]


def data_paths(dataset: Dataset, source: Source) -> dict[str, Path]:
    if source.kind == "official":
        return {name: _download(name, source.root) for name in dataset.files}
    if source.root.is_file():
        # The annotations and the pool lie beside the data file, as they do on the Hub.
        home = PurePosixPath(dataset.file).parent
        paths = {name: source.root.parent / PurePosixPath(name).relative_to(home) for name in dataset.files}
        paths[dataset.file] = source.root
    else:
        homes = (source.root / layout for layout in LAYOUTS)
        found = next((home for home in homes if (home / dataset.file).is_file()), source.root / DATA)
        paths = {name: found / name for name in dataset.files}
    if missing := [path for path in paths.values() if not path.is_file()]:
        raise Unavailable(
            f"{dataset.name} needs {missing[0]}, which does not exist. "
            "Put it there, or fill a folder with: lm-eval-ext fetch reform --to DIR"
        )
    return paths


def is_official(source: Source, sha256: Mapping[str, str]) -> bool:
    """Whether these files are the ones that were downloaded."""
    return source.kind == "official" or sha256.items() <= _fetched(source.root).items()


def is_clone(path: Path) -> bool:
    """Whether a file lies in a copy of the Hub's repository. Its records are upstream's, without a receipt."""
    return REPOSITORY.partition("/")[2] in path.parts


def _fetched(folder: Path) -> dict[str, str]:
    if not (folder / RECEIPT).is_file():
        return {}
    try:
        receipt = msgspec.json.decode(read_text(folder / RECEIPT), type=FetchReceipt)
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / RECEIPT} is damaged ({error}). Delete it and fetch again.") from error
    return receipt.sha256 if (receipt.format, receipt.revision) == (RECEIPT_FORMAT, REVISION) else {}


def _download(name: str, folder: Path, again: bool = False) -> Path:
    target = folder / DATA / name
    if again or not target.is_file():
        from huggingface_hub import hf_hub_download

        log.info("Downloading %s from %s", name, REPOSITORY)
        with downloading("reform", f"{name} of {REPOSITORY}"):
            retried(
                hf_hub_download,
                REPOSITORY,
                f"{DATA}/{name}",
                repo_type="dataset",
                revision=REVISION,
                local_dir=folder,
                force_download=again,
            )
    return target


def fetch(folder: Path) -> None:
    from pooch import file_hash

    for pin in official.pins():
        download(pin, folder, "reform")
    fetched = _fetched(folder)
    # Outside the cache, a file that the receipt does not list may come from anywhere, so it is downloaded again.
    foreign = folder != official_folder("reform")
    absent = []
    for name in dict.fromkeys(name for dataset in all_datasets().values() for name in dataset.files):
        target = folder / DATA / name
        present = target.is_file()
        if present and fetched.get(name) == file_hash(target):
            continue
        try:
            fetched[name] = file_hash(_download(name, folder, again=present and (foreign or name in fetched)))
        except Unavailable as reason:
            absent.append(reason)
            continue
        write_text(folder / RECEIPT, msgspec.json.encode(FetchReceipt(RECEIPT_FORMAT, REVISION, fetched)).decode())
    if absent:
        raise InputError(f"{len(absent)} of the files are not on the Hub, and the rest are stored. {absent[0]}")
