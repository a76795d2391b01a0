from contextlib import ExitStack

import pytest
from lm_eval.models.openai_completions import LocalChatCompletion

from lm_eval_ext.runner.backends import api_errors, connect
from support.loopback import json_api


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait before a retry. No time passes."""
    waited = []
    monkeypatch.setattr(api_errors, "pause", lambda stopping, seconds: waited.append(seconds))
    return waited


@pytest.fixture
def served(monkeypatch):
    """Starts a server for `answer`, and returns a back end for it and the bodies that it receives."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai-SECRET")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-SECRET")
    # With these, litellm fetches nothing.
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    with ExitStack() as stack:

        def start(answer, model_class=LocalChatCompletion, **arguments):
            address, received = stack.enter_context(json_api(answer))
            return connect(model_class(address, **{"model": "m", "tokenizer_backend": None, **arguments})), received

        yield start
