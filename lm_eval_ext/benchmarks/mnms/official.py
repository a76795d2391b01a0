"""The official files: where they are, and how they are downloaded."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from shutil import copyfile

from lm_eval_ext.benchmarks.mnms.options import DEFAULT_SPLIT
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.download import Pin, download, downloading, github, retried
from lm_eval_ext.sources.files import replacing, write_text
from lm_eval_ext.sources.records import read_json_rows

REPOSITORY, COMMIT = "RAIVNLab/mnms", "89037953d58b14b126ad8679b1a5ce68e4fba21f"
DATASET, REVISION = "zixianma/mnms", "e9cb0112a0a88788fc7559e27cdf40646f30ad3f"
RESULTS_DATASET, GOLD_RESULTS = "zixianma/mnms_exec_results", "gt_results.zip"
MEDIA = "mnms/execution/data"
# The receipt holds the digests of the downloaded splits, so that they still count as official after a move.
RECEIPT, RECEIPT_FORMAT = "fetched.json", 1

CONSTANTS = github(REPOSITORY, COMMIT, "mnms/constants.py", "0acb2b816c71770247a849101e3e53b49807745a")
SENTENCES = (
    github(REPOSITORY, COMMIT, "mnms/prompt.py", "e9b8677c1c88602a51c8f489fca3112427f31631"),
    github(REPOSITORY, COMMIT, "mnms/parser.py", "e3ecb15b4b858422faab127a8a2a9e0aa87d77e0"),
    github(REPOSITORY, COMMIT, "mnms/verifier.py", "ba208133efe71f381f26a2e34105dd7130f1a087"),
    github(REPOSITORY, COMMIT, "mnms/execution/executor.py", "4ea9e0811f2629607f84c0d1e9e9409292bd7408"),
)
# Upstream's planner is an agent of AutoGen 0.2.11, which sends its own system message with every call.
AGENT = github(
    "microsoft/autogen",
    "3e33a2c4105749ead41eb7839624e5a0070abe95",
    "autogen/agentchat/assistant_agent.py",
    "bdec0fef6656db9ce685a53c81d1249049f2d3fe",
)


@cache
def media_pins() -> dict[str, Pin]:
    lines = Path(__file__).with_name("media_pins.txt").read_text(encoding="utf-8").splitlines()
    return {name: github(REPOSITORY, COMMIT, f"{MEDIA}/{name}", blob) for blob, name in map(str.split, lines)}


def download_wording(folder: Path) -> None:
    for pin in (CONSTANTS, *SENTENCES, AGENT):
        download(pin, folder, "mnms")


def download_media(folder: Path, named_in: str | None = None) -> None:
    """Downloads all media files, or only those whose names occur in the text `named_in`."""
    pins = [pin for name, pin in media_pins().items() if named_in is None or name in named_in]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda pin: download(pin, folder, "mnms"), pins))


def download_splits(folder: Path) -> None:
    """Downloads every JSON file of the data set, so that the splits' names need not be listed here."""
    if (folder / RECEIPT).is_file() and all(is_official(folder / name) for name in _receipt(folder)):
        return
    from huggingface_hub import snapshot_download

    with downloading("mnms", f"the data set {DATASET}"):
        snapshot = Path(
            retried(snapshot_download, DATASET, repo_type="dataset", revision=REVISION, allow_patterns="*.json")
        )
        if not (snapshot / f"{DEFAULT_SPLIT}.json").is_file():
            raise OSError(f"{DEFAULT_SPLIT}.json did not arrive")
    digests = {path.name: _digest(_copy(path, folder)) for path in sorted(snapshot.glob("*.json"))}
    write_text(folder / RECEIPT, json.dumps({"format": RECEIPT_FORMAT, "revision": REVISION, "files": digests}))


def download_gold_results(folder: Path) -> Path:
    if (folder / GOLD_RESULTS).is_file():
        return folder / GOLD_RESULTS
    from huggingface_hub import hf_hub_download

    with downloading("mnms", f"{GOLD_RESULTS} of the data set {RESULTS_DATASET}"):
        return _copy(Path(retried(hf_hub_download, RESULTS_DATASET, GOLD_RESULTS, repo_type="dataset")), folder)


def fetch(folder: Path) -> None:
    download_splits(folder)
    download_wording(folder)
    download_media(folder)
    try:
        download_gold_results(folder)
    except InputError as error:
        log.warning("The tasks can run, but `lm-eval-ext grade` will need --gold. %s", str(error).partition("\n")[0])


def is_official(split: Path) -> bool:
    return split.is_file() and _receipt(split.parent).get(split.name) == _digest(split)


def _receipt(folder: Path) -> dict[str, str]:
    rows = read_json_rows(folder / RECEIPT) if (folder / RECEIPT).is_file() else []
    current = (row for row in rows if (row.get("format"), row.get("revision")) == (RECEIPT_FORMAT, REVISION))
    return next((row["files"] for row in current), {f"{DEFAULT_SPLIT}.json": ""})


def _digest(path: Path) -> str:
    return digest(path.read_bytes())


def _copy(file: Path, folder: Path) -> Path:
    with replacing(folder / file.name) as partial:
        copyfile(file, partial)
    return folder / file.name
