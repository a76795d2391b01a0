"""Renders a comparison as terminal text, Markdown for a pull request, JSON, or JUnit XML."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from tabulate import tabulate

from lm_eval_ext.analysis import whole_run
from lm_eval_ext.analysis.display import format_number, join_truncated, metric_label, printable
from lm_eval_ext.analysis.findings import EXIT_STATUSES, Comparison, GateFinding
from lm_eval_ext.analysis.judging import TOO_FEW

JSON_FORMAT = 1
HEADERS = {
    "gate": (
        "Task",
        "Metric",
        "Baseline",
        "Run",
        "Change",
        "95% interval",
        "Worse",
        "Better",
        "Detects",
        "p",
        "Result",
    ),
    "models": ("Task", "Metric", "A", "B", "B - A", "95% interval", "A wins", "B wins", "p", "Result"),
}
# GitHub refuses a comment of more than 65,536 characters.
MAX_MARKDOWN = 60_000


def result_line(comparison: Comparison) -> str:
    """Returns the line that sums up the comparison. The gate's starts with its verdict in capitals."""
    if comparison.mode == "models":
        return _better_model(comparison)
    judged = len(comparison.findings) - len(comparison.with_status("skip"))
    if errors := comparison.with_status("error"):
        return f"NOT COMPARABLE: {len(errors)} of {judged} scores cannot be judged."
    if failures := comparison.with_status("fail"):
        return f"FAIL: {_count(failures, judged)} regressed."
    if open_findings := comparison.with_status("inconclusive"):
        needed = max(finding.items_needed or 0 for finding in open_findings)
        return (
            f"INCONCLUSIVE: too few items to judge {_count(open_findings, judged)}. "
            f"{'The largest need is' if len(open_findings) > 1 else 'It needs'} about {needed:,} items."
        )
    small = sum(finding.status == "too small" for finding in comparison.findings)
    return (
        f"PASS: no regression in {judged} score{'s' * (judged != 1)}."
        + (f" The run is too small for {small} of them." if small else "")
        + _reach(comparison.headline)
    )


def _count(findings: Sequence[GateFinding], judged: int) -> str:
    rows = sum(finding.task != whole_run.NAME for finding in findings)
    subjects = [f"{rows} of {judged} scores"] * bool(rows) + ["the run as a whole"] * (rows < len(findings))
    return " and ".join(subjects)


def _reach(headline: GateFinding | None) -> str:
    """Returns a sentence that says what a passing run could have detected."""
    if headline is None or not headline.interval:
        return ""
    if headline.reason == TOO_FEW:
        return f" Its {headline.size:,} item{'s' * (headline.size != 1)} could not have confirmed even a large drop."
    return f" It could have detected an overall drop of about {headline.detectable:.2g}."


def _better_model(comparison: Comparison) -> str:
    headline = comparison.headline
    if headline is None or not headline.interval:
        scores = [finding.status for finding in comparison.findings if finding.is_score]
        return (
            f"Of {len(scores)} score{'s' * (len(scores) != 1)}, "
            f"A is better in {scores.count('A better')} and B in {scores.count('B better')}."
        )
    verdict = "Neither is clearly better" if headline.status == "unclear" else f"{headline.status[0]} is better"
    return (
        f"{verdict}: B - A is {format_number(headline.difference, '+')} on {headline.size:,} items "
        f"({_label(headline)}, 95% interval {_interval(headline)})."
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
    # An id does not say which task its item belongs to, so the whole run names none.
    sides = (("Worse", finding.worse), ("Better", finding.better)) if finding.task != whole_run.NAME else ()
    return [f"{side} on: {join_truncated(items, limit)}." for side, items in sides if items]


def _cells(finding: GateFinding, mode: str) -> list[str]:
    """Returns a finding's table cells, apart from its name and metric."""
    return [
        format_number(finding.baseline),
        format_number(finding.run),
        format_number(finding.difference, "+"),
        _interval(finding),
        *(str(len(items)) if finding.method == "paired" else "" for items in (finding.worse, finding.better)),
        *([format_number(finding.detectable)] if mode == "gate" else []),
        "" if finding.p_value is None else "<0.001" if finding.p_value < 0.001 else f"{finding.p_value:.3f}",
        finding.status.upper() if finding.status in EXIT_STATUSES else finding.status,
    ]


def _table(findings: Sequence[GateFinding], mode: str, markdown: bool = False) -> str:
    headers, rows = HEADERS[mode], []
    alignment = ("left", "left", *["right"] * (len(headers) - 3), "left")
    for finding in findings:
        name = finding.name if markdown else finding.name.replace(f"{finding.task}::", "- ", 1)
        labels = (name, metric_label(finding.metric, finding.higher_is_better))
        rows.append([*map(_escape_markdown if markdown else printable, labels), *_cells(finding, mode)])
    if not markdown:
        return tabulate(rows, headers, disable_numparse=True, colalign=alignment)
    # The Markdown table has no padding, which would count against the size limit of a comment.
    separator = [":-" if side == "left" else "-:" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, separator, *rows))


def _remarks(comparison: Comparison, all_items: bool) -> list[str]:
    """Returns the lines below the table: the reasons for each status, the items that changed, and the notes."""
    by_reason = defaultdict(list)
    for finding in comparison.with_status("error") + comparison.with_status("pass", "too small", "unclear"):
        if finding.reason:
            by_reason[finding.reason].append(_label(finding))
    failed = [
        " ".join([f"{_label(finding)}: {finding.reason}", *([] if all_items else _changed_items(finding))])
        for finding in comparison.with_status("fail") + comparison.with_status("inconclusive")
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
        *comparison.diagnoses,
        *comparison.notes,
    ]


def _legend(comparison: Comparison) -> list[str]:
    if comparison.mode == "models":
        return [
            "A wins and B wins count the items on which that run did better. p is two-sided, and adjusted for the rows."
        ]
    return [
        "Worse and Better count items. Detects is the smallest drop that would be caught four times in five.",
        f"p is adjusted for all rows: equal models fail in at most {100 * comparison.false_alarms:g}% of runs.",
    ]


def _run_names(comparison: Comparison) -> list[tuple[str, str]]:
    """Returns each run's column heading and title."""
    return list(zip(HEADERS[comparison.mode][2:4], (comparison.baseline, comparison.run), strict=True))


def as_text(comparison: Comparison, all_items: bool = False) -> str:
    width = len(HEADERS[comparison.mode][2]) + 1
    blocks = [
        [printable(f"{heading + ':':{width}} {title}") for heading, title in _run_names(comparison)],
        [_table(comparison.rows, comparison.mode)],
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
    problems = comparison.with_status(*EXIT_STATUSES)
    others = [
        finding for finding in (*comparison.whole_run, *comparison.findings) if finding.status not in EXIT_STATUSES
    ]
    remarks = _remarks(comparison, all_items=False)
    limit = max(len(comparison.rows), len(remarks))
    while True:
        blocks = [
            f"### {result_line(comparison)}",
            _escape_markdown(" ".join(f"{heading}: {title}." for heading, title in _run_names(comparison))),
            _markdown_table(problems, comparison.mode, limit),
            "\n".join(f"- {_escape_markdown(remark)}" for remark in remarks[:limit]),
            _markdown_table(others, comparison.mode, limit, collapsed=bool(problems) or len(others) > 20),
            f"<sub>{' '.join(_legend(comparison))}</sub>",
        ]
        text = "\n\n".join(filter(None, blocks)) + "\n"
        if len(text) <= MAX_MARKDOWN or limit <= 1:
            return text
        limit = min(limit - 1, limit * MAX_MARKDOWN // len(text)) or 1


def _markdown_table(findings: Sequence[GateFinding], mode: str, limit: int, collapsed: bool = False) -> str:
    if not findings:
        return ""
    table = _table(findings[:limit], mode, markdown=True)
    table += f"\n\n{len(findings) - limit:,} more rows are left out." if len(findings) > limit else ""
    summary = f"<summary>{'Scores without a regression' if mode == 'gate' else 'Scores'}: {len(findings):,}</summary>"
    return f"<details>{summary}\n\n{table}\n\n</details>" if collapsed else table


def as_json(comparison: Comparison) -> str:
    if comparison.mode == "models":
        result: str = comparison.headline.status if comparison.headline else "unclear"
    else:
        result = next((status for status in EXIT_STATUSES if comparison.with_status(status)), "pass")
    head = {"format": JSON_FORMAT, "result": result}
    return json.dumps(head | vars(comparison), default=vars) + "\n"


def as_junit(comparison: Comparison) -> str:
    tags = {"fail": "failure", "inconclusive": "failure", "error": "error", "skip": "skipped"}
    counts = {
        "tests": str(len(comparison.rows)),
        "failures": str(len(comparison.with_status("fail", "inconclusive"))),
        "errors": str(len(comparison.with_status("error"))),
        "skipped": str(len(comparison.with_status("skip"))),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="lm-eval-ext compare")
    for finding in comparison.rows:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(finding.task))
        case.set("name", printable(_label(finding)))
        attributes = {"message": printable(finding.reason)} if finding.status in tags else {}
        ElementTree.SubElement(case, tags.get(finding.status, "system-out"), attributes).text = explain(finding)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
