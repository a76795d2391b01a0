import logging

import pytest

from lm_eval_ext.runner.redaction import keys_hidden, keys_in, redact


@pytest.mark.parametrize(
    "name", ["api_key", "openai_key", "azure_ad_token", "vertex_credentials", "token", "X-Api-Key"]
)
def test_a_secret_is_known_by_its_name(name):
    assert (redact({name: "abcd"}), redact(f"a=1,{name}=abcd")) == ({name: "***"}, f"a=1,{name}=***")
    assert keys_in([{name: "abcd"}, f"{name}=efgh"]) == {"abcd", "efgh"}


@pytest.mark.parametrize(
    "name", ["think_end_token", "eos_token", "tokenizer", "max_tokens", "prefix_token_id", "monkey"]
)
def test_other_arguments_stay(name):
    assert (redact({name: "abcd"}), redact(f"{name}=abcd")) == ({name: "abcd"}, f"{name}=abcd")


def test_a_wrong_log_call_stays_harmless(monkeypatch):
    logger = logging.Logger("alone")
    logger.addHandler(logging.NullHandler())
    with keys_hidden({"abcd"}):
        assert logger.warning("no placeholder", FutureWarning) is None
