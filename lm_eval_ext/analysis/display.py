"""x"""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Names come from data files, and must not steer a terminal or break XML."""
    return _UNPRINTABLE.sub("\ufffd", text)


def format_number(value: float | None, sign: str = "", digits: int = 4) -> str:
    if value is None:
        return ""
    # Adding zero turns a rounded -0.0 into 0.0.
    return f"{round(value, digits) + 0.0:{sign}.{digits}f}" if abs(value) < 1000 else f"{value:{sign}.5g}"


def metric_label(metric: str, higher_is_better: bool | None) -> str:
    return metric.removesuffix(",none") + (" (lower is better)" if higher_is_better is False else "")


def join_truncated(names: list[str], limit: int = 5) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")
