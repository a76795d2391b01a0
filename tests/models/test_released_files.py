"""What the release 7a6a8a9 stored for the default model is still found."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from lm_eval.api.model import CachingLM

from lm_eval_ext.models.fp8 import inc
from lm_eval_ext.models.gaudi_hf import GaudiHF
from lm_eval_ext.models.loading.default import DEFAULT_MODEL
from lm_eval_ext.models.versions import installed


def test_released_fp8_measurements_are_reused(shared, own_folders, monkeypatch):
    folder = shutil.copytree(shared / "released/7a6a8a9/fp8-1", own_folders / "cache/fp8-1")
    (manifest,) = (json.loads(path.read_text()) for path in folder.glob("*/*_manifest.json"))
    if manifest["library"] != f"neural-compressor {installed('neural-compressor')}":
        pytest.skip(f"the measurements serve only {manifest['library']}")
    monkeypatch.setattr(inc, "measure", lambda *_: pytest.fail("the model was measured again"))
    details = GaudiHF(DEFAULT_MODEL, "cpu", dtype="bfloat16", fp8=True).fp8_details
    assert (details["calibration"], details["layers"]) == (manifest["calibration"], 30 * 7)


@pytest.mark.skipif(
    not installed("transformers").startswith("5.27."), reason="the table's name covers transformers' own config"
)
def test_released_replies_are_in_the_table_that_the_model_opens(shared, tmp_path):
    path = shutil.copyfile(shared / "released/7a6a8a9/replies_rank0.db", tmp_path / "replies.db")
    with closing(sqlite3.connect(path)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    # The release took its tokens from transformers' class, as a tokenizer that is passed by name still does.
    lm = GaudiHF(DEFAULT_MODEL, "cpu", dtype="float32", tokenizer=DEFAULT_MODEL)
    with closing(CachingLM(lm, str(path)).dbdict) as replies:
        assert replies.tablename in tables and len(replies) > 0
