"""The order of a task's items, which makes `--limit` a fair sample."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from lm_eval_ext.api.task import ItemT
from lm_eval_ext.sources.digests import sha256


def stratified_shuffle(
    items: Iterable[ItemT], stratum: Callable[[ItemT], str | None] = lambda item: None
) -> list[ItemT]:
    """Returns the items in a fixed random order in which the strata take turns, so any prefix samples them evenly."""
    seen: dict[str | None, int] = defaultdict(int)
    ranked = []
    for item in sorted(items, key=lambda item: sha256(item.id.encode(errors="replace"))):
        key = stratum(item)
        ranked.append((seen[key], item))
        seen[key] += 1
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]
