"""Sends prompts to any lm-eval model and returns its replies."""

from collections.abc import Sequence
from typing import Any

from lm_eval.api.model import CachingLM

from lm_eval_ext.api import Prompt, Reply, drive, together
from lm_eval_ext.runner.backends import connect
from lm_eval_ext.runner.backends.request import Completion, Request
from lm_eval_ext.runner.chat.formatter import ChatFormatter
from lm_eval_ext.runner.distributor import RequestDistributor
from lm_eval_ext.runner.generation import ConfiguredPrompt, GenerationConfig, configure
from lm_eval_ext.runner.reply_cache import ReplyCache


class ModelClient:
    """Renders each prompt, looks it up in the reply cache, sends it to the model and parses what comes back."""

    def __init__(self, lm: Any, template_name: str | bool = False, single_process: bool = False) -> None:
        """With `single_process`, this process's model answers by itself, whatever other ranks there are."""
        store = lm.dbdict if isinstance(lm, CachingLM) else None
        self.backend = connect(lm.lm if isinstance(lm, CachingLM) else lm)
        self.formatter = ChatFormatter(self.backend, template_name)
        self.distributor = RequestDistributor(self.backend, single_process)
        self.cache = ReplyCache(store, self.backend.identity)

    def respond(self, prompts: Sequence[Prompt]) -> list[Reply]:
        configured = (p if isinstance(p, ConfiguredPrompt) else configure(p, GenerationConfig()) for p in prompts)
        # One reply can take several requests, as when a model thinks first. Those are batched as conversations are.
        return drive(together(map(self.formatter.exchange, configured)), self._complete)

    def _complete(self, requests: Sequence[Request]) -> list[Completion]:
        return self.cache.complete(requests, self.distributor.complete)
