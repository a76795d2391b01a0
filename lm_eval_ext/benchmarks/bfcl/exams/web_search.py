"""Questions that are answered by searching the web."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from lm_eval_ext.api import Answer, Conversation, RunContext, Scores
from lm_eval_ext.benchmarks.bfcl.data.items import Dialogue, read_agentic
from lm_eval_ext.benchmarks.bfcl.decoding.calls import Call
from lm_eval_ext.benchmarks.bfcl.exams.dialogue import DialogueExam
from lm_eval_ext.benchmarks.bfcl.tools.toolbox import Toolbox
from lm_eval_ext.logs import log

REQUESTS_AT_ONCE = 8
# Each search is paid for, and a model that repeats itself can write hundreds in one reply.
MAX_WEB_CALLS = 100


class WebSearchExam(DialogueExam):
    # Any window gives the task a turn after the others, whose answers are then saved if the service ends the run.
    window = 100

    def load(self) -> Sequence[Dialogue]:
        self.refused: list[int] = []
        return read_agentic(self.corpus, self.category)

    def check(self) -> None:
        from lm_eval_ext.benchmarks.bfcl.tools.web_search import require_search

        require_search(self.options.search_url)
        super().check()

    def converse(self, item: Dialogue, setup: RunContext) -> Conversation[Answer]:
        from lm_eval_ext.benchmarks.bfcl.tools.web_search import WebSearchAPI

        web = WebSearchAPI(self.options.search_url, self.category.name == "web_search_base", self.refused)
        answer = yield from self.talk(item, {"web": web}, [self.wording["final_answer"]])
        return {**answer, "missing": "search_failed"} if web.failed and self.failure(item, answer) else answer

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(REQUESTS_AT_ONCE)

    def execute(self, toolbox: Toolbox, calls: Sequence[Call]) -> Conversation[list[str]]:
        from lm_eval_ext.benchmarks.bfcl.tools.web_search import refusal

        if not calls:
            return []
        toolbox.max_calls = MAX_WEB_CALLS
        results = self._pool.submit(lambda: [toolbox.run(call) for call in calls])
        yield []  # The other conversations start their requests before this one waits.
        texts = results.result()
        if self.refused:
            self._pool.shutdown(wait=False, cancel_futures=True)
            raise refusal(self.refused[0])
        return texts

    def score(self, items: Sequence[Dialogue], answers: Sequence[Answer]) -> Scores:
        if failed := sum(answer.get("missing") == "search_failed" for answer in answers):
            log.warning("%s: the search service failed in %d wrong items. Run them again.", self.name, failed)
        return super().score(items, answers)
