"""The progress bar, and the log line that says how many prompt tokens the prefix cache saved."""

import time
from dataclasses import replace

from tqdm import tqdm

from lm_eval_ext.models.engine.core import Stats


class ProgressBar(tqdm):
    """Counts requests, and shows the tokens per second that go through the model."""

    def __init__(self, request_type: str, requests: int, stats: Stats, hidden: bool) -> None:
        super().__init__(total=requests, desc=f"Running {request_type} requests", disable=hidden, miniters=0)
        self._stats, self._before, self._began = stats, replace(stats), time.perf_counter()

    def advance(self, requests: int) -> None:
        spent = self._stats.since(self._before)
        rate = (spent.computed_prompt_tokens + spent.generated_tokens) / (time.perf_counter() - self._began)
        self.set_postfix_str(f"{rate:,.0f} tokens/s", refresh=False)
        self.update(requests)


def reuse_summary(stats: Stats) -> str:
    reused = max(stats.prompt_tokens - stats.computed_prompt_tokens, 0)
    return (
        f"The engine reused {reused:,} of {stats.prompt_tokens:,} prompt tokens "
        f"({reused / max(stats.prompt_tokens, 1):.0%}) and generated {stats.generated_tokens:,}, "
        f"in {stats.steps:,} steps."
    )
