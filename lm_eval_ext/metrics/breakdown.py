"""Names the rows that break a task's score down by label, such as by category or by tool.

They are metrics of the verdicts and not parts, so that the score stays the mean over all items, and so that one verdict
can count under several labels.
"""

from collections import Counter
from collections.abc import Iterable

# A table with more rows than this is no longer read.
MAX_ROWS = 100


def row_names(labels: Iterable[str]) -> dict[str, str]:
    """Returns the metric's name for each of the most frequent labels, given every occurrence of a label."""
    counts = Counter(labels)
    kept = sorted(counts, key=lambda label: (-counts[label], label))[:MAX_ROWS]
    # lm-eval splits a metric's key at a comma and draws its table with bars, so look-alikes stand in for both.
    stand_ins = str.maketrans(",|\n", "\N{SINGLE LOW-9 QUOTATION MARK}\N{BROKEN BAR} ")
    return {label: f"score[{label.translate(stand_ins)}]" for label in kept}
