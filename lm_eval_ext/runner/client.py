"""Connects to any lm-eval model, and puts together the parts that take a prompt to it and back."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from lm_eval.api.model import CachingLM

from lm_eval_ext.api import Conversation, Prompt, Reply, ask
from lm_eval_ext.runner.backends import connect
from lm_eval_ext.runner.chat.formatter import ChatFormatter
from lm_eval_ext.runner.distributor import RequestDistributor
from lm_eval_ext.runner.driver import ConversationState, Driver
from lm_eval_ext.runner.journal import Journal
from lm_eval_ext.runner.reply_cache import ReplyCache

T = TypeVar("T")


class ModelClient:
    def __init__(self, lm: Any, template_name: str | bool = False, single_process: bool = False) -> None:
        """With `single_process`, this process's model answers by itself, whatever other ranks there are."""
        self.backend = connect(lm.lm if isinstance(lm, CachingLM) else lm)
        self.formatter = ChatFormatter(self.backend, template_name)
        self.distributor = RequestDistributor(self.backend, single_process)
        self._cache = ReplyCache(lm.dbdict, lambda: self.identity) if isinstance(lm, CachingLM) else None

    @cached_property
    def identity(self) -> Any:
        """What must be equal for a stored reply to be used. For `gaudi_hf`, finding it out hashes the weights."""
        return self.backend.identity()

    def driver(self) -> Driver:
        return Driver(self.formatter, self.distributor, self._cache)

    def converse(self, conversations: Iterable[Conversation[T]], journal: Journal | None = None) -> list[T]:
        """Runs conversations side by side, and returns their results in order."""
        driver = self.driver()
        results: list[T] = []
        with_states = ((each, ConversationState(journal, seed=index)) for index, each in enumerate(conversations))
        driver.start_all(with_states, None, results.extend)
        driver.run()
        return results

    def respond(self, prompts: Sequence[Prompt]) -> list[Reply]:
        return self.converse(map(ask, prompts))
