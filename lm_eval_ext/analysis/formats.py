"""Renders a comparison as terminal text, Markdown for a pull request, JSON, or JUnit XML."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from tabulate import tabulate

from lm_eval_ext.analysis.display import format_number, join_truncated, metric_label, printable
from lm_eval_ext.analysis.gate import Comparison, GateFinding

JSON_FORMAT = 1
HEADERS = ("Task", "Metric", "Baseline", "Run", "Change", "95% interval", "Worse", "Better", "Detects", "p", "Result")
ALIGNMENT = ("left", "left", *["right"] * 8, "left")
# GitHub refuses a comment of more than 65,536 characters.
MAX_MARKDOWN = 60_000


def result_line(comparison: Comparison) -> str:
    """Returns the line that sums up the comparison. It starts with PASS, FAIL or NOT COMPARABLE."""
    judged = len(comparison.findings) - len(comparison.with_status("skip"))
    if errors := comparison.with_status("error"):
        return f"NOT COMPARABLE: {len(errors)} of {judged} scores cannot be judged."
    if failures := comparison.with_status("fail"):
        return f"FAIL: {len(failures)} of {judged} scores regressed."
    small = len(comparison.with_status("too small"))
    return f"PASS: no regression in {judged} score{'s' * (judged != 1)}." + (
        f" The run is too small for {small} of them." if small else ""
    )


def explain(finding: GateFinding) -> str:
    """Returns a message that describes one finding without the table, for pytest and JUnit."""
    text = f"{_label(finding)}: {finding.reason or finding.status}"
    if finding.difference is not None:
        text += f" Baseline {format_number(finding.baseline)}, run {format_number(finding.run)}"
        text += f", 95% interval of the change {_interval(finding)}." if finding.interval else "."
    return printable(" ".join([text, *_changed_items(finding)]))


def _label(finding: GateFinding) -> str:
    return finding.name if finding.metric == "score" else f"{finding.name}/{finding.metric.removesuffix(',none')}"


def _interval(finding: GateFinding) -> str:
    return " to ".join(format_number(end, "+") for end in finding.interval or ())


def _changed_items(finding: GateFinding, limit: int = 10) -> list[str]:
    """Returns a sentence that names the items that got worse and one for those that got better, if there are any."""
    sides = (("Worse", finding.worse), ("Better", finding.better))
    return [f"{side} on: {join_truncated(items, limit)}." for side, items in sides if items]


def _cells(finding: GateFinding) -> list[str]:
    """Returns a finding's table cells, apart from its name and metric."""
    return [
        format_number(finding.baseline),
        format_number(finding.run),
        format_number(finding.difference, "+"),
        _interval(finding),
        *(str(len(items)) if finding.method == "paired" else "" for items in (finding.worse, finding.better)),
        format_number(finding.detectable),
        "" if finding.p_value is None else "<0.001" if finding.p_value < 0.001 else f"{finding.p_value:.3f}",
        finding.status.upper() if finding.status in ("fail", "error") else finding.status,
    ]


def _table(findings: Sequence[GateFinding], markdown: bool = False) -> str:
    rows = []
    for finding in findings:
        name = finding.name if markdown else finding.name.replace(f"{finding.task}::", "- ", 1)
        labels = (name, metric_label(finding.metric, finding.higher_is_better))
        rows.append([*map(_escape_markdown if markdown else printable, labels), *_cells(finding)])
    if not markdown:
        return tabulate(rows, HEADERS, disable_numparse=True, colalign=ALIGNMENT)
    # The Markdown table has no padding, which would count against the size limit of a comment.
    separator = [":-" if side == "left" else "-:" for side in ALIGNMENT]
    return "\n".join(f"| {' | '.join(row)} |" for row in (HEADERS, separator, *rows))


def _remarks(comparison: Comparison, all_items: bool) -> list[str]:
    """Returns the lines below the table: the reasons for each status, the items that changed, and the notes."""
    by_reason = defaultdict(list)
    for finding in comparison.with_status("error") + comparison.with_status("pass", "too small"):
        if finding.reason:
            by_reason[finding.reason].append(_label(finding))
    failed = [
        " ".join([f"{_label(finding)}: {finding.reason}", *([] if all_items else _changed_items(finding))])
        for finding in comparison.with_status("fail")
    ]
    changed = [
        " ".join([f"{_label(finding)}:", *changes])
        for finding in (comparison.findings if all_items else ())
        if (changes := _changed_items(finding, finding.size))
    ]
    return [
        *failed,
        *(f"{join_truncated(names)}: {reason}" for reason, names in by_reason.items()),
        *changed,
        *comparison.notes,
    ]


def _legend(comparison: Comparison) -> list[str]:
    return [
        "Worse and Better count items. Detects is the smallest drop that would be caught four times in five.",
        f"p is adjusted for all rows: equal models fail in at most {100 * comparison.false_alarms:g}% of runs.",
    ]


def as_text(comparison: Comparison, all_items: bool = False) -> str:
    blocks = [
        [printable(f"Baseline: {comparison.baseline}"), printable(f"Run:      {comparison.run}")],
        [_table(comparison.findings)],
        _legend(comparison),
        list(map(printable, _remarks(comparison, all_items))),
        [result_line(comparison)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _escape_markdown(text: str) -> str:
    # A zero-width space keeps GitHub from making mentions, issue references and links.
    escaped = re.sub(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return re.sub(r"[@#]|:(?=//)|www(?=\.)", "\\g<0>&#8203;", escaped)


def as_markdown(comparison: Comparison) -> str:
    """Returns a summary with errors and failures first. Rows are left out until it fits in a pull-request comment."""
    problems = comparison.with_status("error", "fail")
    others = [finding for finding in comparison.findings if finding.status not in ("error", "fail")]
    remarks = _remarks(comparison, all_items=False)
    limit = max(len(comparison.findings), len(remarks))
    while True:
        blocks = [
            f"### {result_line(comparison)}",
            _escape_markdown(f"Baseline: {comparison.baseline}. Run: {comparison.run}."),
            _markdown_table(problems, limit),
            "\n".join(f"- {_escape_markdown(remark)}" for remark in remarks[:limit]),
            _markdown_table(others, limit, collapsed=bool(problems) or len(others) > 20),
            f"<sub>{' '.join(_legend(comparison))}</sub>",
        ]
        text = "\n\n".join(filter(None, blocks)) + "\n"
        if len(text) <= MAX_MARKDOWN or limit <= 1:
            return text
        limit = min(limit - 1, limit * MAX_MARKDOWN // len(text)) or 1


def _markdown_table(findings: Sequence[GateFinding], limit: int, collapsed: bool = False) -> str:
    if not findings:
        return ""
    table = _table(findings[:limit], markdown=True)
    table += f"\n\n{len(findings) - limit:,} more rows are left out." if len(findings) > limit else ""
    summary = f"<summary>Scores without a regression: {len(findings):,}</summary>"
    return f"<details>{summary}\n\n{table}\n\n</details>" if collapsed else table


def as_json(comparison: Comparison) -> str:
    head = {"format": JSON_FORMAT, "result": ("pass", "fail", "error")[comparison.exit_status]}
    return json.dumps(head | vars(comparison), default=vars) + "\n"


def as_junit(comparison: Comparison) -> str:
    tags = {"fail": "failure", "error": "error", "skip": "skipped"}
    counts = {
        "tests": str(len(comparison.findings)),
        "failures": str(len(comparison.with_status("fail"))),
        "errors": str(len(comparison.with_status("error"))),
        "skipped": str(len(comparison.with_status("skip"))),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="lm-eval-ext compare")
    for finding in comparison.findings:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(finding.task))
        case.set("name", printable(_label(finding)))
        attributes = {"message": printable(finding.reason)} if finding.status in tags else {}
        ElementTree.SubElement(case, tags.get(finding.status, "system-out"), attributes).text = explain(finding)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
