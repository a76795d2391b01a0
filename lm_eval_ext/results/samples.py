"""Builds sample logs. Each line has lm-eval's keys, and beside them the item's id, answer and verdicts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from lm_eval_ext.api import Verdict
from lm_eval_ext.results.record import FORMAT, KEY
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.sources.digests import sha256


def sample_log(result: TaskResult) -> list[dict[str, Any]]:
    """Returns one line for each item that was answered."""
    verdicts = defaultdict(list)
    for verdict in result.verdicts:
        verdicts[verdict.unit].append(verdict)
    stamp = {"format": FORMAT, "signature": msgspec.to_builtins(result.record.signature)}
    metrics, filter_name = result.item_metrics, result.filter_name
    lines = []
    for item, answer in result.record.answers.items():
        own = verdicts[item]
        exchanged = {"arguments": [], "resps": [], "filtered_resps": [], **result.logs.get(item, {})}
        target = (own[0].gold or "") if own else ""
        means = {metric: _mean(own, metric) for metric in metrics} if own else {}
        lines.append(
            {
                **means,
                "doc_id": result.positions[item],
                "doc": {"id": item},
                "target": target,
                **exchanged,
                "filter": filter_name,
                "metrics": list(means),
                "doc_hash": _hash([result.record.signature.data, item]),
                "prompt_hash": _hash(exchanged["arguments"][0][0] if exchanged["arguments"] else ""),
                "target_hash": _hash(target),
                "item": item,
                "answer": answer,
                "verdicts": msgspec.to_builtins(own),
                KEY: stamp,
            }
        )
    return lines


def _mean(verdicts: Sequence[Verdict], metric: str) -> float:
    return math.fsum(v.score if metric == "score" else v.metrics[metric] for v in verdicts) / len(verdicts)


def _hash(value: Any) -> str:
    """Hashes a text as lm-eval does, without the quotes that JSON would add."""
    return sha256(value.encode(errors="backslashreplace") if isinstance(value, str) else value)
