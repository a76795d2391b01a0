import os

import pytest


@pytest.fixture(scope="session")
def wide_model(tmp_path_factory):
    """A random Llama that is wide enough to split between ranks."""
    from support.models import save_model

    return save_model(tmp_path_factory.mktemp("wide-model"), tie_word_embeddings=True)


@pytest.fixture
def own_folders(tmp_path, monkeypatch):
    """An empty working folder and cache, and an environment that the test may change."""
    saved = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    os.environ.pop("QUANT_CONFIG", None)
    os.environ |= {"LM_EVAL_EXT_CACHE": str(tmp_path / "cache"), "HABANA_LOGS": str(tmp_path / "logs")}
    yield tmp_path
    os.environ.clear()
    os.environ.update(saved)


@pytest.fixture
def no_loading(monkeypatch):
    """Call it, and loading any weights fails the test."""
    from lm_eval.models.huggingface import HFLM

    return lambda: monkeypatch.setattr(HFLM, "_create_model", lambda *_, **__: pytest.fail("the weights were loaded"))


@pytest.fixture
def peft(monkeypatch):
    """Without its torchao support, which in the oldest peft cannot import the newest torchao."""
    module = pytest.importorskip("peft")
    monkeypatch.setattr("peft.tuners.lora.torchao.is_torchao_available", lambda: False)
    return module
