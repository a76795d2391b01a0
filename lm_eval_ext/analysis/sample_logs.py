"""Streams the sample logs of any lm-eval 0.4, one line at a time, in the form that the newest version writes."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.record import Run
from lm_eval_ext.sources.records import Row

MAX_SAMPLE_CHARACTERS = 2**28
CHUNK_CHARACTERS = 2**18
# Up to lm-eval 0.4.2 a log is one JSON array, so brackets and commas may stand between the samples.
_BETWEEN_SAMPLES = re.compile(r"[\s,\[\]]*")


class Sample(NamedTuple):
    """One item's line for one filter."""

    filter: str
    doc_id: str
    row: Row


def find_sample_log(run: Run, task: str) -> Path | None:
    """Returns the task's sample log from this run, or None if it has none."""
    if path := run.samples_file(task):
        return path
    # Up to lm-eval 0.4.2, a log is named after the model's arguments and has no date.
    config = run.results.get("config")
    arguments = config.get("model_args") if isinstance(config, dict) else None
    if not isinstance(arguments, str) or "n-samples" in run.results:
        return None
    name = f"{re.sub('[/=]', '__', arguments)}_{task}.jsonl"
    return next((path for path in run.path.parent.iterdir() if path.name == name), None)


def stream_samples(run: Run, task: str) -> Iterator[Sample]:
    """Yields each item of a task that is not the pack's once for each filter, in the order of its log.

    It yields nothing if the run has no log of the task.
    """
    path = find_sample_log(run, task)
    if path is None:
        return
    filters = _filter_names(run, task)
    occurrences: Counter[str] = Counter()
    seen: dict[str, dict[str, int]] = defaultdict(dict)
    for row, text in _stream(path):
        # A log that went through a data frame may have 7.0 for 7.
        doc_id = str(row["doc_id"]).removesuffix(".0")
        if "filter" in row.fields:
            name = str(row.fields["filter"])
        else:
            # Up to lm-eval 0.4.5, an item's lines follow the order of the filters and do not name them.
            name = filters[occurrences[doc_id] % len(filters)]
            occurrences[doc_id] += 1
        if doc_id not in seen[name]:
            seen[name][doc_id] = hash(text)
            yield Sample(name, doc_id, _with_named_arguments(row))
        elif seen[name][doc_id] != hash(text):
            raise row.error(f"doc_id {doc_id} occurs twice, with different results. Keep one run's lines.")


def stream_rows(path: Path) -> Iterator[Row]:
    """Yields each line of any sample log, the pack's own included, without holding the file in memory."""
    return (row for row, _ in _stream(path))


def _filter_names(run: Run, task: str) -> list[str]:
    """Returns the task's filters in the order in which lm-eval applied them."""
    try:
        return [str(entry["name"]) for entry in run.results["configs"][task]["filter_list"]] or ["none"]
    except (KeyError, TypeError):
        reported = run.results["results"].get(task, ())
        return list(dict.fromkeys(key.partition(",")[2] for key in reported if "," in key)) or ["none"]


def _with_named_arguments(row: Row) -> Row:
    """Up to lm-eval 0.4.2, the arguments of an item's requests are lists."""
    requests = row.fields.get("arguments")
    if not isinstance(requests, list) or not all(isinstance(request, list) for request in requests):
        return row
    named = {
        f"gen_args_{number}": {f"arg_{position}": argument for position, argument in enumerate(request)}
        for number, request in enumerate(requests)
    }
    return Row(row.path, row.line, row.fields | {"arguments": named})


def _stream(path: Path) -> Iterator[tuple[Row, str]]:
    """Yields each JSON object of a file, with its text."""
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.read(4))
        with path.open(encoding=encoding) as text:
            yield from _objects(text, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save the file as UTF-8.") from error


def _objects(file: TextIO, path: Path) -> Iterator[tuple[Row, str]]:
    decode = json.JSONDecoder().raw_decode
    # The buffer holds whole lines. `line` is the number of the one at `position`.
    buffer, position, line = "", 0, 1
    while True:
        start = _BETWEEN_SAMPLES.match(buffer, position).end()  # type: ignore[union-attr]
        line += buffer.count("\n", position, start)
        try:
            fields, position = decode(buffer, start)
        except json.JSONDecodeError as error:
            rest = buffer[start:]
            if len(rest) > MAX_SAMPLE_CHARACTERS:
                raise InputError(
                    f"{path}, line {line}: this is longer than the limit of {MAX_SAMPLE_CHARACTERS:,} characters."
                ) from None
            # An error at the buffer's end means only that the object goes on in the next lines.
            more = "" if error.pos < len(buffer) else file.read(max(CHUNK_CHARACTERS, len(rest)))
            if more:
                buffer, position = rest + more + file.readline(MAX_SAMPLE_CHARACTERS), 0
                continue
            if not rest:
                return
            raise InputError(f"{path}, line {line}: this is not valid JSON ({error.msg}). Mend it.") from error
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: this is nested too deeply, or holds a number too long.") from None
        text = buffer[start:position]
        if not isinstance(fields, dict):
            raise InputError(f"{path}, line {line}: expected a JSON object, found {text[:40]}.")
        yield Row(path, line, fields), text
        line += text.count("\n")
