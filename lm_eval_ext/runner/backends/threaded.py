"""The base of back ends that answer one request at a time on each of several threads, as servers do."""

import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from itertools import count
from queue import SimpleQueue
from typing import Any

from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.backends.request import Completion, MoreRequests, OnFinish, Request, timed


class ThreadedBackend(Backend):
    def __init__(self, lm: Any, concurrency: int) -> None:
        super().__init__(lm)
        self.concurrency = concurrency

    @abstractmethod
    def answer(self, request: Request, stopping: threading.Event) -> Completion:
        """Completes one request. A wait before a retry should end when `stopping` is set, as the run has failed."""

    def complete(self, requests: Sequence[Request], on_finish: OnFinish, more: MoreRequests = list) -> None:
        """Keeps `concurrency` requests in flight. After a failure, it still collects those that are under way.

        The sending threads call `on_finish` and go on by themselves, so a slow tool in `more` delays neither.
        """
        unstarted, indices = deque(enumerate(requests)), count(len(requests))
        ready: SimpleQueue[tuple[int, Request] | None] = SimpleQueue()
        ended: SimpleQueue[Exception | None] = SimpleQueue()
        stopping, unended, failure = threading.Event(), 0, None

        def send() -> None:
            while entry := ready.get():
                try:
                    if not stopping.is_set():
                        start, completion = time.monotonic(), self.answer(entry[1], stopping)
                        on_finish(entry[0], timed(completion, time.monotonic() - start))
                    ended.put(None)
                except Exception as error:
                    ended.put(error)
                    stopping.set()

        # Unlike a pool's threads, daemon threads do not make Ctrl-C wait for a hanging request.
        for _ in range(self.concurrency):
            threading.Thread(target=send, daemon=True).start()
        try:
            while unended or (unstarted and not failure):
                # Conversations that have begun take turns, and new ones join only to keep the threads supplied.
                while unstarted and not failure and unended < 2 * self.concurrency:
                    ready.put(unstarted.popleft())
                    unended += 1
                error = ended.get()
                failure, unended = failure or error, unended - 1
                for request in () if failure else more():
                    ready.put((next(indices), request))
                    unended += 1
        finally:
            stopping.set()
            for _ in range(self.concurrency):
                ready.put(None)
        if failure:
            raise failure
