"""Downloads, from a stand-in for the Hub on the loopback address."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import httpx
import huggingface_hub.constants
import pytest

from lm_eval_ext.benchmarks.reform import folder as folders
from lm_eval_ext.benchmarks.reform.wording import official
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.download import Pin
from support.reform import data_file, editing, load_task

INSTRUCTIONS = [f"Served instruction {number}." for number in range(5)]
WORDING = f"instructions = {INSTRUCTIONS}".encode()


@pytest.fixture
def hub(folder, monkeypatch):
    """The paths that were downloaded."""
    served = []
    prefix = f"/datasets/{folders.REPOSITORY}/resolve/{folders.REVISION}/"

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = folder / unquote(self.path).removeprefix(prefix).lstrip("/")
            found = self.path == "/wording.py" or path.is_file()
            body = path.read_bytes() if path.is_file() else WORDING * found
            self.send_response(200 if found else 404)
            self.send_header("X-Error-Code", "" if found else "EntryNotFound")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", folders.REVISION.ljust(40, "0"))
            self.end_headers()
            return body

        def do_GET(self):
            if body := self.do_HEAD():
                served.append(self.path.removeprefix(prefix))
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(official, "_pointers", lambda: {"classify": {"generation": digest(INSTRUCTIONS)}})
        pin = Pin(f"{address}/wording.py", "build/wording.py", f"sha256:{hashlib.sha256(WORDING).hexdigest()}")
        monkeypatch.setattr(official, "pin", lambda wording: pin)
        yield served
        server.shutdown()


def test_a_task_downloads_its_own_files_once_at_the_pinned_revision(hub):
    task = load_task("mscoco_oc", None)
    assert (task.provenance.official_data, task.provenance.official_wording) == (True, True)
    assert list(task.builder.wording.instructions) == INSTRUCTIONS
    assert load_task("mscoco_oc", None).provenance == task.provenance
    assert sorted(hub) == ["/wording.py", *sorted(f"huggingface_data/{name}" for name in task.dataset.files)]


def test_a_failed_download_says_how_to_go_on(hub, folder):
    data_file(folder, "cifar10").unlink()
    with pytest.raises(InputError, match=r"(?s)Could not download CIFAR10.*lm-eval-ext fetch reform --to DIR"):
        load_task("cifar10", None)


def test_a_fetched_folder_is_official_when_moved_until_it_is_edited(hub, tmp_path):
    folders.fetch(tmp_path / "fetched")
    assert len(hub) == len(set(hub)) == 65
    moved = shutil.move(tmp_path / "fetched", tmp_path / "moved")
    provenance = load_task("cifar10", moved).provenance
    assert (provenance.official_data, provenance.official_wording) == (True, True)

    with editing(data_file(moved, "cifar10")) as records:
        records[0]["answer"] = 3
    assert not load_task("cifar10", moved).provenance.official_data

    folders.fetch(moved)
    assert hub[65:] == ["huggingface_data/CIFAR10/cifar10_test_10p.json"]
    assert load_task("cifar10", moved).provenance == provenance


@pytest.mark.parametrize("drops", [2, 4])
def test_a_dropped_transfer_is_retried_and_then_says_how_to_go_on(hub, monkeypatch, drops):
    real, errors = huggingface_hub.hf_hub_download, [httpx.RemoteProtocolError("peer closed connection")] * drops

    def dropping(*arguments, **options):
        if errors:
            raise errors.pop()
        return real(*arguments, **options)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", dropping)
    monkeypatch.setattr("lm_eval_ext.sources.download.RETRY_SECONDS", 0)
    if drops == 4:
        with pytest.raises(InputError, match=r"(?s)peer closed connection.*lm-eval-ext fetch reform --to DIR"):
            load_task("cifar10", None)
    assert len(load_task("cifar10", None).items) == 3


def test_a_file_that_the_hub_lacks_stops_neither_a_group_nor_the_rest_of_a_fetch(hub, folder, tmp_path):
    data_file(folder, "a_okvqa").unlink()
    with pytest.raises(Unavailable):
        load_task("a_okvqa", None)
    with pytest.raises(InputError, match="1 of the files are not on the Hub"):
        folders.fetch(tmp_path / "fetched")
    assert len(hub) == 64
