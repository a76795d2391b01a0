"""Writes the six CSV files of the leaderboard."""

import csv
import io
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from lm_eval_ext import catalog
from lm_eval_ext.benchmarks.bfcl.prompts.system import STYLES
from lm_eval_ext.results.groups import weigh
from lm_eval_ext.sources.files import write_text

UNKNOWN = "N/A"


@dataclass
class CsvRow:
    """The results of one model. The mappings have an entry for each category that ran."""

    model: str
    # The first line of the category's score file.
    headers: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The number of items in the whole category, of which a run with `--limit` answered only some.
    sizes: dict[str, int] = field(default_factory=dict)
    marks: list[str] = field(default_factory=list)
    # The dollars that each category cost, or None where no prices were given.
    costs: list[float | None] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)

    def accuracy(self, name: str, missing_as_zero: bool) -> float | None:
        """Returns the accuracy of a prompt-mode task or group, whichever mode the model ran in.

        If a category of it did not run, the result is None, unless `missing_as_zero` is set.
        """
        groups, tasks = _leaderboard_definitions()
        # As upstream has it, a category that did not run keeps the weight of its official size.
        sizes = {task.name: self.sizes.get(category, task.metadata.items or 0) for category, task in tasks.items()}
        found = {task.name: self.headers[category] for category, task in tasks.items() if category in self.headers}
        weights = weigh(name, groups, sizes).weights
        if not missing_as_zero and weights.keys() - found.keys():
            return None
        return sum(weight * found[task]["accuracy"] for task, weight in weights.items() if task in found)


@cache
def _leaderboard_definitions() -> tuple[dict[str, catalog.GroupDefinition], dict[str, catalog.TaskDefinition]]:
    """Returns the groups below `bfcl` by name, and their tasks by category."""
    groups = catalog.groups_in("bfcl")
    tasks = map(catalog.definition, catalog.leaves_among("bfcl", groups))
    return groups, {task.dataset.category: task for task in tasks}


# A column is a function that returns its cell in a row.
Column = Callable[[CsvRow], str]


def _model(row: CsvRow) -> str:
    text = " ".join([*row.model.split(), *(f"({mark})" for mark in dict.fromkeys(row.marks))])
    # A spreadsheet would run a cell that begins like a formula.
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _unknown(row: CsvRow) -> str:
    return UNKNOWN


def _cost(row: CsvRow) -> str:
    return UNKNOWN if None in row.costs else str(round(sum(filter(None, row.costs), 0.0), 2))


def _latency(statistic: Callable[[Sequence[float]], float], needs: int = 1) -> Column:
    """Returns the column that shows a statistic of the latencies, of which it `needs` at least so many."""
    return lambda row: str(round(statistic(row.latencies), 2)) if len(row.latencies) >= needs else UNKNOWN


def _percentile_95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def _accuracy(*names: str, missing_as_zero: bool = False) -> Column:
    """Returns the column that shows the mean accuracy of the named tasks or groups."""

    def cell(row: CsvRow) -> str:
        parts = [row.accuracy(name, missing_as_zero) for name in names]
        return UNKNOWN if None in parts else f"{sum(filter(None, parts)) / len(parts):.2%}"

    return cell


def _overall(name: str) -> Column:
    return _accuracy(name, missing_as_zero=True)


def _format_sensitivity(key: str) -> Column:
    """Returns the column that shows one field of the header of format sensitivity's score file."""

    def cell(row: CsvRow) -> str:
        found = row.headers.get("format_sensitivity", {}).get(key, UNKNOWN)
        return f"{found['accuracy']:.2%}" if isinstance(found, dict) else str(found)

    return cell


def _titled(prefix: str, columns: Mapping[str, Column]) -> dict[str, Column]:
    return {f"{prefix} {title}": column for title, column in columns.items()}


_SPREAD = {
    "Format Sensitivity Max Delta": _format_sensitivity("accuracy_max_delta"),
    "Format Sensitivity Standard Deviation": _format_sensitivity("accuracy_std"),
}
_WEB = {
    "Web Search Base": _accuracy("bfcl_web_search_base"),
    "Web Search No Snippet": _accuracy("bfcl_web_search_no_snippet"),
}
_MEMORY = {
    "Memory KV": _accuracy("bfcl_memory_kv"),
    "Memory Vector": _accuracy("bfcl_memory_vector"),
    "Memory Recursive Summarization": _accuracy("bfcl_memory_rec_sum"),
}
_NON_LIVE = {
    "Multiple AST": _accuracy("bfcl_multiple"),
    "Parallel AST": _accuracy("bfcl_parallel"),
    "Parallel Multiple AST": _accuracy("bfcl_parallel_multiple"),
}
_LIVE = {
    "Simple AST": _accuracy("bfcl_live_simple"),
    "Multiple AST": _accuracy("bfcl_live_multiple"),
    "Parallel AST": _accuracy("bfcl_live_parallel"),
    "Parallel Multiple AST": _accuracy("bfcl_live_parallel_multiple"),
}
_MULTI_TURN = {
    "Base": _accuracy("bfcl_multi_turn_base"),
    "Miss Func": _accuracy("bfcl_multi_turn_miss_func"),
    "Miss Param": _accuracy("bfcl_multi_turn_miss_param"),
    "Long Context": _accuracy("bfcl_multi_turn_long_context"),
}
_TABLES: dict[str, dict[str, Column]] = {
    "overall": {
        "Overall Acc": _overall("bfcl"),
        "Model": _model,
        "Model Link": _unknown,
        "Total Cost ($)": _cost,
        "Latency Mean (s)": _latency(statistics.fmean),
        "Latency Standard Deviation (s)": _latency(statistics.stdev, needs=2),
        "Latency 95th Percentile (s)": _latency(_percentile_95, needs=2),
        "Non-Live AST Acc": _accuracy("bfcl_non_live"),
        **_titled("Non-Live", {"Simple AST": _accuracy("bfcl_simple"), **_NON_LIVE}),
        **_titled("Live", {"Acc": _overall("bfcl_live"), **_LIVE}),
        **_titled("Multi Turn", {"Acc": _overall("bfcl_multi_turn"), **_MULTI_TURN}),
        "Web Search Acc": _accuracy("bfcl_web_search"),
        **_WEB,
        "Memory Acc": _accuracy("bfcl_memory"),
        **_MEMORY,
        "Relevance Detection": _accuracy("bfcl_live_relevance"),
        "Irrelevance Detection": _accuracy("bfcl_irrelevance", "bfcl_live_irrelevance"),
        **_SPREAD,
        **dict.fromkeys(("Organization", "License"), _unknown),
    },
    "non_live": {
        "Model": _model,
        "Non-Live Overall Acc": _overall("bfcl_non_live"),
        "AST Summary": _accuracy("bfcl_non_live"),
        "Simple AST": _accuracy("bfcl_simple"),
        "Python Simple AST": _accuracy("bfcl_simple_python"),
        "Java Simple AST": _accuracy("bfcl_simple_java"),
        "JavaScript Simple AST": _accuracy("bfcl_simple_javascript"),
        **_NON_LIVE,
        "Irrelevance Detection": _accuracy("bfcl_irrelevance"),
    },
    "live": {
        "Model": _model,
        "Live Overall Acc": _overall("bfcl_live"),
        "AST Summary": _accuracy("bfcl_live"),
        **_titled("Python", _LIVE),
        "Irrelevance Detection": _accuracy("bfcl_live_irrelevance"),
        "Relevance Detection": _accuracy("bfcl_live_relevance"),
    },
    "multi_turn": {"Model": _model, "Multi Turn Overall Acc": _overall("bfcl_multi_turn"), **_MULTI_TURN},
    "agentic": {
        "Model": _model,
        "Agentic Overall Acc": _overall("bfcl_agentic"),
        "Web Search Summary": _accuracy("bfcl_web_search"),
        **_WEB,
        "Memory Summary": _accuracy("bfcl_memory"),
        **_MEMORY,
    },
    "format_sensitivity": {
        "Model": _model,
        **_SPREAD,
        **{f"Config {style.official_name}": _format_sensitivity(style.official_name) for style in STYLES},
    },
}


def write_leaderboard(rows: Sequence[CsvRow], folder: Path) -> list[Path]:
    """Writes each table with its rows ranked by the first column of figures, and returns the files."""
    written = []
    for table, columns in _TABLES.items():
        cells = [[column(row) for column in columns.values()] for row in rows]
        first_figure = 1 - list(columns).index("Model")
        cells.sort(key=lambda line: float(line[first_figure].replace(UNKNOWN, "-1").rstrip("%")), reverse=True)
        text = io.StringIO()
        lines = [["Rank", *columns], *([str(rank), *line] for rank, line in enumerate(cells, 1))]
        csv.writer(text, lineterminator="\n").writerows(lines)
        written.append(write_text(folder / f"data_{table}.csv", text.getvalue()))
    return written
