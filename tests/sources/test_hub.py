import pytest

from lm_eval_ext.errors import InputError
from lm_eval_ext.metrics.embedding import ENGLISH
from lm_eval_ext.sources.hub import model_folder


def test_a_dropped_transfer_gives_the_remedy(monkeypatch):
    def drop(*arguments, **options):
        raise RuntimeError("peer closed the connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", drop)
    monkeypatch.setattr("lm_eval_ext.sources.download.RETRY_SECONDS", 0)
    with pytest.raises(InputError, match="fetch --to DIR"):
        model_folder(ENGLISH)
