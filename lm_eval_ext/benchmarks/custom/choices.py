"""Multiple-choice questions: their options, the right one, and the one that a reply chooses."""

import re
from collections.abc import Sequence
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from lm_eval_ext.benchmarks.custom.similarity import exact_match
from lm_eval_ext.benchmarks.custom.tables import as_list, as_text, optional_text
from lm_eval_ext.metrics.stated_option import stated_option
from lm_eval_ext.sources.records import Row

REQUEST = "Reply with the letter of the right option."
# A reply is read no further than this, which is far beyond the token limit.
MAX_REPLY_CHARACTERS = 100_000

_OPTION_COLUMN = re.compile(r"(?i)\s*(option|choice)")
_ALONE = re.compile(r"\(?([A-Za-z])\)?\.?")


def read_options(row: Row) -> tuple[str, ...]:
    """Returns the options in the field `options` or `choices`, or in the columns A, B, C and so on."""
    name = "options" if "options" in row else "choices"
    if name in row:
        options = [as_text(row, name, option) for option in as_list(row, name)]
    else:
        prefix = next((prefix for prefix in ("option_", "choice_") if f"{prefix}A" in row), "")
        columns = list(takewhile(row.__contains__, (f"{prefix}{letter}" for letter in LETTERS)))
        options = [optional_text(row, column) for column in columns]
        if not columns and (stray := next(filter(_OPTION_COLUMN.match, row.fields), None)):
            raise row.error(
                f"'{stray}' would not be shown. Call the options' columns A, B, C, or their list 'options'."
            )
    while options and not options[-1]:
        options.pop()
    if options and not (2 <= len(options) <= len(LETTERS) and all(options)):
        raise row.error(
            f"a question takes 2 to {len(LETTERS)} options, without a gap. Put them in the columns A, B, C, or write "
            'them as a list: ["red", "blue"]'
        )
    return tuple(options)


def right_option(row: Row, answer: str, options: Sequence[str]) -> str:
    """Returns the letter of the option that a row's answer names, by its letter or by its text."""
    letters = LETTERS[: len(options)]
    named = {letter for letter, option in zip(letters, options, strict=True) if option == answer}
    named = named or set(_by_text(answer, options))
    if (alone := _ALONE.fullmatch(answer)) and alone[1].upper() in letters:
        named.add(alone[1].upper())
    if len(named) != 1:
        raise row.error(
            f"the answer '{answer[:80]}' names {' and '.join(sorted(named)) or 'none'} of the options. Give the text "
            f"of one option, or its letter from A to {letters[-1]}."
        )
    return named.pop()


def chosen_option(reply: str, options: Sequence[str], question: str = "") -> str | None:
    """Returns the letter of the one option that a reply chooses, or None."""
    text, letters = reply.replace("*", "").strip(), LETTERS[: len(options)]
    bare = re.sub(r"(?i)^(?:the )?answer(?: is)?:? ", "", text)
    if (alone := _ALONE.fullmatch(bare)) and alone[1].upper() in letters:
        return alone[1].upper()
    if named := _by_text(bare, options):
        return named[0] if len(named) == 1 else None
    return stated_option(reply[:MAX_REPLY_CHARACTERS], dict(zip(letters, options, strict=True)), question)


def _by_text(text: str, options: Sequence[str]) -> list[str]:
    return [letter for letter, option in zip(LETTERS, options, strict=False) if exact_match(text, option)]
