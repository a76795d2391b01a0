"""Picks few-shot examples from the item's own task. Upstream has no few-shot mode and no training rows."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from lm_eval_ext.benchmarks.shopping_mmlu.items import ShoppingItem


class FewshotSampler:
    """Gives the items of a task the same examples, so that their prompts share a prefix."""

    def __init__(self, items: Sequence[ShoppingItem], count: int, seed: int) -> None:
        self._count = count
        self._by_task: dict[str, list[ShoppingItem]] = defaultdict(list)
        for item in items:
            self._by_task[item.task].append(item)
        for task, candidates in self._by_task.items():
            random.Random(f"{seed}/{task}").shuffle(candidates)

    def examples(self, item: ShoppingItem) -> list[ShoppingItem]:
        """Returns the examples for an item. They never include its own question or a repeat of it."""
        own = _duplicate_key(item)
        return list(islice((other for other in self._by_task[item.task] if _duplicate_key(other) != own), self._count))


def _duplicate_key(item: ShoppingItem) -> tuple[list[str], list[str]]:
    """Returns a value that repeats of a question share, whatever their letter case, spacing and order of options."""
    return item.question.casefold().split(), sorted(item.choices)
