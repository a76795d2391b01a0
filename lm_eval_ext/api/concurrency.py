"""What a conversation can wait for besides replies: other conversations, or slow work on another thread."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from lm_eval_ext.api.conversation import Conversation, Prompt, Reply

T = TypeVar("T")


class Pause(list[Prompt]):
    """An empty batch of prompts, after which the runner resumes the conversation only once `future` is done."""

    def __init__(self, future: Future[Any]) -> None:
        super().__init__()
        self.future = future


class Fork(list[Prompt]):
    """An empty batch of prompts, which the runner answers with the results of `conversations`."""

    def __init__(self, conversations: Iterable[Conversation[Any]]) -> None:
        super().__init__()
        self.conversations = conversations


def wait_for(future: Future[T]) -> Conversation[T]:
    """Returns the future's result. Write it as `result = yield from wait_for(future)`."""
    yield Pause(future)
    return future.result()


def together(conversations: Iterable[Conversation[T]]) -> Conversation[list[T]]:
    """Runs conversations side by side, and returns their results in order. None of them waits for another."""
    results: Any = yield Fork(conversations)
    return list(results)


def drive(conversation: Conversation[T], respond: Callable[[Sequence[Prompt]], Sequence[Reply]]) -> T:
    """Runs a conversation without the runner, as a benchmark's test does. `respond` gets one batch at a time."""
    received: Any = None
    while True:
        try:
            batch = conversation.send(received)
        except StopIteration as end:
            return end.value
        received = [drive(each, respond) for each in batch.conversations] if isinstance(batch, Fork) else respond(batch)
