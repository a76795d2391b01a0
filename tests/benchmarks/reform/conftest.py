import json
import shutil

import pytest

from lm_eval_ext.benchmarks.reform import BENCHMARK


@pytest.fixture
def golden(shared):
    def read(name):
        lines = (shared / "benchmarks/reform/golden" / f"{name}.jsonl").read_text(encoding="utf-8").split("\n")
        return [json.loads(line) for line in lines if line]

    return read


@pytest.fixture
def recorded(shared):
    return shared / "benchmarks/reform/data"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the sample to change, with a cache of its own."""
    monkeypatch.setenv("LM_EVAL_EXT_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(BENCHMARK.locate("sample").root, tmp_path / "reform")
