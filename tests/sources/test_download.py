import hashlib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.download import Pin, download
from support.loopback import serving

BODY = b"question\n" * 50_000


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("lm_eval_ext.sources.download.RETRY_SECONDS", 0)


def pin(address):
    return Pin(f"{address}/data", "deep/data.bin", f"sha256:{hashlib.sha256(BODY).hexdigest()}")


def files_in(folder):
    return [path.name for path in folder.rglob("*") if path.is_file()]


def test_concurrent_downloads_fetch_once(tmp_path):
    calls = []

    def slowly(handler):
        calls.append(handler.path)
        time.sleep(0.2)
        handler.send(BODY)

    with serving(slowly) as address, ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda _: download(pin(address), tmp_path, "bfcl"), range(4)))
    assert [path.read_bytes() for path in paths] == [BODY] * 4
    assert calls == ["/data"]
    assert files_in(tmp_path) == ["data.bin"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda handler: handler.send(BODY[:1000], length=len(BODY)),
        lambda handler: handler.send(BODY + b"tampered"),
        lambda handler: handler.send(b"gone", 404),
        lambda handler: None,
    ],
    ids=["dropped", "wrong hash", "not found", "no answer"],
)
def test_a_failed_download_leaves_nothing_and_names_the_ways_out(tmp_path, fault):
    with serving(fault) as address, pytest.raises(InputError) as error:
        download(pin(address), tmp_path, "bfcl")
    assert "lm-eval-ext fetch bfcl --to DIR" in str(error.value)
    assert "LM_EVAL_EXT_DATA=sample" in str(error.value)
    assert files_in(tmp_path) == []


def test_a_damaged_cache_is_replaced(tmp_path):
    with serving(lambda handler: handler.send(BODY)) as address:
        download(pin(address), tmp_path, "bfcl").write_bytes(b"damaged")
        assert download(pin(address), tmp_path, "bfcl").read_bytes() == BODY


def test_blob_ids_are_gits():
    blob = subprocess.run(["git", "hash-object", "--stdin"], input=BODY, capture_output=True).stdout.decode().strip()
    assert Pin("", "", f"git-blob:{blob}").matches(BODY)
    assert not Pin("", "", f"git-blob:{blob}").matches(BODY[1:])


def test_passing_failures_are_retried(tmp_path):
    turns = [
        lambda handler: handler.send(b"busy", 503),
        lambda handler: handler.send(BODY[:1000], length=len(BODY)),
        lambda handler: handler.send(b"a proxy's page"),
        lambda handler: handler.send(BODY),
    ]
    with serving(lambda handler: turns.pop(0)(handler)) as address:
        assert download(pin(address), tmp_path, "bfcl").read_bytes() == BODY


@pytest.mark.parametrize(
    ("status", "attempts", "kind"), [(404, 1, Unavailable), (403, 1, InputError), (429, 4, InputError)]
)
def test_only_a_file_that_the_server_lacks_lets_a_group_go_on(tmp_path, status, attempts, kind):
    calls = []
    with serving(lambda h: (calls.append(h.path), h.send(b"no", status))) as address, pytest.raises(kind) as error:
        download(pin(address), tmp_path, "bfcl")
    assert (len(calls), error.type) == (attempts, kind)
