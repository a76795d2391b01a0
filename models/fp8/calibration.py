"""The text on which activations are measured. It is never the test set."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.files import read_text
from lm_eval_ext.sources.records import read_csv_rows, read_json_rows

BUNDLED = Path(__file__).with_name("calibration.jsonl")
MAX_BYTES = 32 * 2**20
LONGEST_ROW = 2048
# Row lengths are multiples of this, so that a card compiles few graphs.
ROW_STEP = 32


def read_texts(path: Path) -> tuple[str, ...]:
    """Returns the `text` field of JSON, JSON Lines or CSV rows, or the paragraphs of a .txt or .md file."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. A few hundred texts are enough.")
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl"):
        texts = [row.text("text") for row in read_json_rows(path)]
    elif suffix in (".csv", ".tsv"):
        texts = [row.text("text") for row in read_csv_rows(path, ["text"])]
    elif suffix in (".txt", ".md"):
        texts = re.split(r"\n{2,}", "\n".join(line.rstrip() for line in read_text(path).splitlines()))
    else:
        raise InputError(f"calibration must be a .jsonl, .json, .csv, .tsv, .txt or .md file, not {path}.")
    if not (kept := tuple(text.strip() for text in texts if text.strip())):
        raise InputError(f"{path} holds no text to calibrate on.")
    return kept


def token_rows(texts: Sequence[str], tokenizer: Any, max_length: int) -> Iterator[list[int]]:
    """Yields the calibration inputs.

    Each text starts a new row, since a row's first tokens cause its largest activations.

    Every second text goes through the chat template, as tasks use both forms. A row is filled up by repeating its own
    text, because padding would be measured as if it were input.
    """
    longest = min(LONGEST_ROW, max_length)
    for number, text in enumerate(texts):
        chat = bool(number % 2 and tokenizer.chat_template)
        if chat:
            turn = [{"role": "user", "content": text}]
            text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        tokens = tokenizer.encode(text, add_special_tokens=not chat)
        for start in range(0, len(tokens), longest):
            row = tokens[start : start + longest]
            yield list(islice(cycle(row), min(longest, len(row) + -len(row) % ROW_STEP)))
