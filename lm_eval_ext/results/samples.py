"""Sample logs: lm-eval's keys, with each item's id, answer and verdicts beside them."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_ext.results.record import FORMAT, KEY
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.sources.files import write_text


def sample_log(result: TaskResult) -> list[dict[str, Any]]:
    verdicts = defaultdict(list)
    for verdict in result.verdicts:
        verdicts[verdict.unit].append(verdict)
    stamp = {"format": FORMAT, "signature": msgspec.to_builtins(result.record.signature)}
    lines = []
    for item, answer in result.record.answers.items():
        own = verdicts[item]
        said = {"arguments": [], "resps": [], "filtered_resps": [], **result.logs.get(item, {})}
        target = (own[0].gold or "") if own else ""
        lines.append(
            {
                "doc_id": result.positions[item],
                "doc": {"id": item},
                "target": target,
                **said,
                "filter": "none",
                "metrics": ["score"] if own else [],
                "doc_hash": _hash([result.record.signature.data, item]),
                "prompt_hash": _hash(said["arguments"][0][0] if said["arguments"] else ""),
                "target_hash": _hash(target),
                **({"score": math.fsum(verdict.score for verdict in own) / len(own)} if own else {}),
                "item": item,
                "answer": answer,
                "verdicts": msgspec.to_builtins(own),
                KEY: stamp,
            }
        )
    return lines


def write_lines(path: Path, lines: Iterable[Mapping[str, Any]]) -> Path:
    return write_text(path, "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))


def _hash(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
