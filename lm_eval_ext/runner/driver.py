"""Drives conversations. Each goes on as soon as its own replies are there, and never waits for another's."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, TypeVar

import msgspec

from lm_eval_ext.api import Batches, Conversation, Prompt, Reply
from lm_eval_ext.api.concurrency import Fork, Pause
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.backends.request import Completion, Request
from lm_eval_ext.runner.chat.formatter import ChatFormatter
from lm_eval_ext.runner.distributor import PendingRequest, RequestDistributor, is_worth_keeping
from lm_eval_ext.runner.generation import ConfiguredPrompt, GenerationConfig, configure
from lm_eval_ext.runner.journal import Journal
from lm_eval_ext.runner.reply_cache import ReplyCache, request_key
from lm_eval_ext.sources.digests import digest

T = TypeVar("T")


@dataclass
class ConversationState:
    """Where the requests of one conversation are written down, and what they have cost so far."""

    journal: Journal | None = None
    # Each sampled request's seed is made from this JSON value and from the request's place in the conversation.
    seed: Any = None
    usage: Usage = field(default_factory=Usage)
    # No request has gone to the model in this run: all replies came from the journal or the cache.
    replayed: bool = True


class Driver:
    """An event loop on one thread. The back end reports each completion, and asks for the requests that it led to."""

    def __init__(self, formatter: ChatFormatter, distributor: RequestDistributor, cache: ReplyCache | None) -> None:
        self._formatter, self._distributor, self._cache = formatter, distributor, cache
        # Callbacks are queued instead of called, so that a long replayed dialogue does not deepen the stack.
        self._callbacks: deque[Callable[[], None]] = deque()
        self._paused: dict[Future[Any], list[Callable[[], None]]] = {}
        self._unsent: list[tuple[PendingRequest, Callable[[Completion], None]]] = []

    def start(self, conversation: Conversation[T], state: ConversationState, on_done: Callable[[T], None]) -> None:
        """Adds a conversation, also while `run` is going on. `on_done` gets its result."""
        self._start(conversation, state, state.seed, on_done)

    def start_all(
        self,
        conversations: Iterable[tuple[Conversation[T], ConversationState]],
        max_open: int | None,
        on_done: Callable[[list[T]], None],
    ) -> None:
        """Adds conversations, of which at most `max_open` are under way at once. `on_done` gets their results."""
        waiting = enumerate(conversations)
        results: dict[int, T] = {}
        started: set[int] = set()

        def fill() -> None:
            while (max_open is None or len(started) < max_open) and (entry := next(waiting, None)):
                started.add(entry[0])
                self.start(*entry[1], partial(finish, entry[0]))
            if not started:
                on_done([results[index] for index in range(len(results))])

        def finish(index: int, result: T) -> None:
            results[index] = result
            started.remove(index)
            fill()

        fill()

    def run(self) -> None:
        """Returns when every conversation has ended."""
        receivers: dict[int, Callable[[Completion], None]] = {}

        def take(indices: Any) -> list[PendingRequest]:
            self._run_callbacks()
            taken, self._unsent = self._unsent, []
            receivers.update((next(indices), receiver) for _, receiver in taken)
            return [pending for pending, _ in taken]

        def on_finish(index: int, completion: Completion) -> None:
            receivers.pop(index)(completion)
            # A back end may report from another thread, while a slow tool holds up this one.
            if threading.get_ident() == own_thread:
                self._run_callbacks()

        own_thread = threading.get_ident()
        while (requests := take(indices := count())) or self._paused:
            if requests:
                self._distributor.complete(requests, on_finish, partial(take, indices))
            else:
                wait(self._paused, return_when=FIRST_COMPLETED)

    def _start(
        self, conversation: Conversation[T], state: ConversationState, seed: Any, on_done: Callable[[T], None]
    ) -> None:
        positions = count()

        def send(each: Prompt | Conversation[Any], receive: Callable[[Any], None]) -> None:
            """Asks for a prompt's reply, or starts one of the conversations of a `Fork`."""
            (self._ask if isinstance(each, Prompt) else self._start)(each, state, [seed, next(positions)], receive)  # type: ignore[arg-type]

        self._callbacks.append(partial(self._advance, conversation, send, on_done, None))

    def _run_callbacks(self) -> None:
        for future in [future for future in self._paused if future.done()]:
            self._callbacks += self._paused.pop(future)
        while self._callbacks:
            self._callbacks.popleft()()

    def _advance(
        self,
        generator: Batches[Any, Any, T],
        send: Callable[[Any, Callable[[Any], None]], None],
        on_done: Callable[[T], None],
        received: Sequence[Any] | None,
    ) -> None:
        """Takes a generator one step on, sends what it yields, and comes back when all of that is answered."""
        try:
            batch = generator.send(received)  # type: ignore[arg-type]
        except StopIteration as end:
            on_done(end.value)
            return
        if isinstance(batch, Pause):
            self._paused.setdefault(batch.future, []).append(partial(self._advance, generator, send, on_done, []))
            return
        if isinstance(batch, Fork):
            batch = list(batch.conversations)
        answers: dict[int, Any] = {}

        def resume_if_complete() -> None:
            if len(answers) == len(batch):
                ordered = [answers[index] for index in range(len(batch))]
                self._callbacks.append(partial(self._advance, generator, send, on_done, ordered))

        def receive(index: int, answer: Any) -> None:
            answers[index] = answer
            resume_if_complete()

        resume_if_complete()
        for index, each in enumerate(batch):
            send(each, partial(receive, index))

    def _ask(self, prompt: Prompt, state: ConversationState, seed: Any, receive: Callable[[Reply], None]) -> None:
        """Starts the exchange that answers one prompt. It can take several requests, as when a model thinks first."""
        configured = prompt if isinstance(prompt, ConfiguredPrompt) else configure(prompt, GenerationConfig())
        steps, reported_thinking = count(), []

        def send(request: Request, receive_completion: Callable[[Completion], None]) -> None:
            def on_completion(completion: Completion) -> None:
                state.usage += completion.usage
                reported_thinking.append(completion.usage.thinking_tokens)
                receive_completion(completion)

            if request.settings.get("do_sample"):
                request = replace(request, seed=int(digest([seed, next(steps)]), 16) % 2**31)
            self._submit(request, state, on_completion)

        def on_reply(reply: Reply) -> None:
            if reply.thinking and not any(reported_thinking):
                state.usage += Usage(thinking_tokens=self._formatter.backend.count_tokens(reply.thinking))
            receive(reply)

        self._advance(self._formatter.exchange(configured), send, on_reply, None)

    def _submit(self, request: Request, state: ConversationState, receive: Callable[[Completion], None]) -> None:
        """Answers a request from the journal or the cache, or else queues it for the model."""
        journal, cache = state.journal, self._cache if request.seed is None else None
        key = request_key(request) if journal or cache else ""
        stored = journal.resumed.get(key) if journal else None
        if stored is None and cache:
            stored = cache.get(key)
            # Caches of release 0.1.0, which have no `usage`, hold a call that the server dropped as an empty reply.
            if stored and request.tools and not any(map(stored.get, ("usage", "text", "tool_calls"))):
                stored = None
        if stored is not None:
            receive(msgspec.convert(stored, Completion))
            return

        def keep(completion: Completion) -> None:
            if is_worth_keeping(completion):
                as_json = msgspec.to_builtins(completion)
                if journal:
                    journal.write(key, as_json)
                if cache:
                    cache.put(key, as_json)
            self._callbacks.append(partial(receive, completion))

        state.replayed = False
        self._unsent.append((PendingRequest(request, journal.name if journal else None, key), keep))
