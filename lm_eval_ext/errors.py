"""Failures that the user can mend. Commands print them without a traceback and exit with status 2."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class InputError(ValueError):
    """The message names the cause (with its file and line, where there is one) and the remedy."""


class Unavailable(InputError):
    """A task cannot run here. Named alone it is an error; a group goes on without it and is marked partial."""


def require(module: str, extra: str, purpose: str) -> None:
    """Raises `InputError` with the install command, unless the top-level `module` of an extra is present."""
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs the '{extra}' extra. In the lm-eval-ext folder, run: pip install '.[{extra}]'"
        )


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """Prints an `InputError` that leaves the block, and exits with status 2."""
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
