"""The web search tasks, whose questions the model answers by searching the web and fetching pages."""

import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from multiprocessing.pool import ThreadPool

from lm_eval_ext.api import Answer, Conversation, RunContext, Scores, Settings, wait_for
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, read_agentic
from lm_eval_ext.benchmarks.bfcl.prompts.chat import CallProtocol
from lm_eval_ext.benchmarks.bfcl.tasks.dialogue import DialogueTask
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox
from lm_eval_ext.logs import log
from lm_eval_ext.tool_calls.calls import Call

REQUESTS_AT_ONCE = 8
# Each search is paid for, and a model that repeats itself can write hundreds in one reply.
MAX_WEB_CALLS = 100


class WebCallExecutor:
    """Runs the calls of all conversations of one run in threads, and ends the run if the search service refuses."""

    def __init__(self) -> None:
        # These are daemon threads, so Ctrl-C ends a run that is waiting out the hourly limit.
        self.threads = ThreadPool(REQUESTS_AT_ONCE)
        weakref.finalize(self, self.threads.close)
        # The HTTP statuses with which the service has refused. Each conversation's `WebSearchAPI` adds to this list.
        self.refused: list[int] = []

    def execute(self, toolbox: Toolbox, calls: Sequence[Call]) -> Conversation[list[str]]:
        from lm_eval_ext.benchmarks.bfcl.tools.web_search import refusal

        if not calls:
            return []
        results: Future[list[str]] = Future()
        self.threads.apply_async(
            lambda: [toolbox.run(call, MAX_WEB_CALLS) for call in calls],
            callback=results.set_result,
            error_callback=results.set_exception,
        )
        texts = yield from wait_for(results)
        if self.refused:
            raise refusal(self.refused[0])
        return texts


class WebSearchTask(DialogueTask):
    """The model must find each answer with the two web tools."""

    @property
    def max_open_conversations(self) -> int:
        """A task with such a limit runs after the others, so their answers are saved if the service ends the run."""
        return 100

    def load(self) -> Sequence[Dialogue]:
        return read_agentic(self.corpus, self.dataset)

    def check(self, items: Sequence[Dialogue]) -> None:
        from lm_eval_ext.benchmarks.bfcl.tools.web_search import require_search

        require_search(self.options.search_url)
        super().check(items)

    def prepare(
        self, items: Sequence[Dialogue], context: RunContext
    ) -> Conversation[tuple[CallProtocol, WebCallExecutor]]:
        yield from ()
        return self.protocol(context), WebCallExecutor()

    def converse(self, item: Dialogue, context: RunContext) -> Conversation[Answer]:
        from lm_eval_ext.benchmarks.bfcl.tools.web_search import WebSearchAPI

        protocol, executor = context.prepared
        web = WebSearchAPI(
            self.options.search_url, self.dataset.show_snippets, executor.refused, remember=context.remember
        )
        system = [self.wording["final_answer"]]
        answer = yield from self.run_dialogue(item, protocol, {"web": web}, system, executor.execute)
        if web.failed and self.check_answer(item, *self.reading(answer, protocol.dialect))[0]:
            return {**answer, "missing": "search_failed"}
        return answer

    def score(self, items: Sequence[Dialogue], answers: Sequence[Answer], settings: Settings) -> Scores:
        if failed := sum(answer.get("missing") == "search_failed" for answer in answers):
            log.warning("%s: the search service failed in %d wrong items. Run them again.", self.name, failed)
        return super().score(items, answers, settings)
