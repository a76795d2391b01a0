"""The base of back ends that answer one request at a time on each of several threads, as servers do."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from itertools import count
from queue import SimpleQueue
from typing import Any

from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.backends.request import Completion, MoreRequests, OnFinish, Request


class ThreadedBackend(Backend):
    def __init__(self, lm: Any, concurrency: int) -> None:
        super().__init__(lm)
        self.concurrency = concurrency

    @abstractmethod
    def answer(self, request: Request, stopping: threading.Event) -> Completion:
        """Completes one request. A wait before a retry should end when `stopping` is set, as the run has failed."""

    def complete(self, requests: Sequence[Request], on_finish: OnFinish, more: MoreRequests = list) -> None:
        """Keeps `concurrency` requests in flight. After a failure, it still collects those that are under way."""
        # A conversation's next request goes before any that has not started, so that started items end first.
        waiting = list(enumerate(requests))[::-1]
        indices, in_flight, failure = count(len(requests)), 0, None
        ended: SimpleQueue[tuple[int, Completion | Exception]] = SimpleQueue()
        stopping = threading.Event()

        def send(index: int, request: Request) -> None:
            try:
                ended.put((index, self.answer(request, stopping)))
            except Exception as error:
                ended.put((index, error))

        try:
            while in_flight or (waiting and not failure):
                while waiting and not failure and in_flight < self.concurrency:
                    # Unlike a pool's threads, a daemon thread does not make Ctrl-C wait for a hanging request.
                    threading.Thread(target=send, args=waiting.pop(), daemon=True).start()
                    in_flight += 1
                index, outcome = ended.get()
                in_flight -= 1
                if isinstance(outcome, Exception):
                    failure = failure or outcome
                    stopping.set()
                    continue
                on_finish(index, outcome)
                waiting += [] if failure else [(next(indices), request) for request in more()][::-1]
        finally:
            stopping.set()
        if failure:
            raise failure
