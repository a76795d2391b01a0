"""Lets a conversation wait for slow work on another thread, such as a web search, without holding up the others."""

from concurrent.futures import Future
from typing import Any, TypeVar

from lm_eval_ext.api.conversation import Conversation, Prompt

T = TypeVar("T")


class Pause(list[Prompt]):
    """An empty batch of prompts, after which the runner resumes the conversation only once `future` is done."""

    def __init__(self, future: Future[Any]) -> None:
        super().__init__()
        self.future = future


def wait_for(future: Future[T]) -> Conversation[T]:
    """Returns the future's result. Write it as `result = yield from wait_for(future)`."""
    yield Pause(future)
    return future.result()
