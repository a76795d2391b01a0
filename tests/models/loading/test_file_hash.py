import hashlib
from pathlib import Path

import pytest
import xxhash

from lm_eval_ext.models.loading.file_hash import file_hash


def test_each_algorithm_keeps_its_own_hash_and_reads_an_untouched_file_once(own_folders, monkeypatch):
    weights = own_folders / "weights"
    weights.write_bytes(b"abc")
    expected = [xxhash.xxh3_128_hexdigest(b"abc"), hashlib.sha256(b"abc").hexdigest()]
    assert [file_hash(weights), file_hash(weights, "sha256")] == expected
    opener = Path.open
    monkeypatch.setattr(
        Path,
        "open",
        lambda path, *a, **k: pytest.fail("it was read again") if path == weights else opener(path, *a, **k),
    )
    assert [file_hash(weights), file_hash(weights, "sha256")] == expected
