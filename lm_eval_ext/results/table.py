"""Formats results as a table for the terminal, without loading lm-eval."""

from collections.abc import Iterator, Mapping
from typing import Any

from tabulate import tabulate


def table(results: Mapping[str, Any]) -> str:
    children = results["group_subtasks"]
    nested = {child for members in children.values() for child in members}

    def lines(name: str, depth: int) -> Iterator[list[str]]:
        row = results["results"].get(name, {})
        label = f"{'- ' * depth}{row.get('alias')}"
        for metric in results["higher_is_better"].get(name, ()):
            value, stderr = (
                next(row[key] for key in row if key.startswith(f"{metric}{end},")) for end in ("", "_stderr")
            )
            yield [label, metric, f"{value:.4f}", "" if stderr == "N/A" else f"± {stderr:.4f}"]
            label = ""
        for child in children.get(name, ()):
            yield from lines(child, depth + 1)

    rows = [line for name in results["results"] if name not in nested for line in lines(name, 0)]
    return tabulate(rows, ["Task", "Metric", "Value", "Stderr"], "pipe", disable_numparse=True)
