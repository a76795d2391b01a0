"""Code plans run in Monty: a Python interpreter in a process of its own, without files, network or environment."""

import ast
import atexit
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.syntax import syntax_tree

if TYPE_CHECKING:
    from pydantic_monty import Monty

# The time limit counts the program's own time, without that of the tools it calls.
MAX_SECONDS = 2
MAX_MEMORY_BYTES = 64 * 2**20
MAX_PRINTED_BYTES = 2**20
MAX_RECURSION = 100
# Monty provides these built-ins, with which a program could get around the ban on imports.
FORBIDDEN_NAMES = {"__import__", "eval", "exec", "compile", "open"}


class SandboxUnavailable(InputError):
    """The sandbox cannot start. No plan is to blame, so this ends the run."""


@contextmanager
def solver(program: str, functions: Mapping[str, Callable[..., Any]]) -> Iterator[Callable[[], Any]]:
    """Runs the program's top level, and yields its `solve` function. The program's errors are raised here."""
    workers = start()
    import pydantic_monty as monty

    program = _screened(program)
    limits: monty.ResourceLimits = {
        "max_feed_duration_secs": MAX_SECONDS,
        "max_memory": MAX_MEMORY_BYTES,
        "max_recursion_depth": MAX_RECURSION,
    }
    printed = monty.CollectString(max_bytes=MAX_PRINTED_BYTES)
    with workers.checkout(script_name="plan.py", limits=limits) as session:

        def feed(code: str) -> Any:
            try:
                return session.feed_run(code, external_lookup=dict(functions), print_callback=printed)
            except monty.MontyCrashedError as error:
                cause = TimeoutError if error.timed_out else MemoryError
                raise cause(_PAST_LIMIT[cause]) from None
            except monty.MontyError as error:
                inner = error.exception()
                # Monty's own texts for these give the amount used, which differs from run to run.
                if type(inner) in _PAST_LIMIT:
                    raise type(inner)(_PAST_LIMIT[type(inner)]) from None
                raise (inner if isinstance(inner, Exception) else RuntimeError(repr(inner))) from None

        feed(program)
        yield lambda: feed("solve()")


_PAST_LIMIT: dict[type[Any], str] = {
    TimeoutError: f"the program ran for more than {MAX_SECONDS} seconds",
    MemoryError: f"the program needed more than {MAX_MEMORY_BYTES // 2**20} MiB, or printed too much",
}


def _screened(program: str) -> str:
    tree = syntax_tree(program)
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            raise ImportError("a plan may not import modules; the tools are already defined")
        if isinstance(node, ast.Name) and node.id in FORBIDDEN_NAMES:
            raise PermissionError(f"a plan may not use {node.id}")
    if not any(isinstance(node, ast.FunctionDef) and node.name == "solve" for node in nodes):
        raise KeyError("solve")
    # As in upstream, `json` is already imported, and a `__main__` block does not run.
    body = (ast.unparse(node) for node in tree.body)
    return "\n".join(["import json", *(text for text in body if not text.startswith("if __name__ ==")), "None"])


@cache
def start() -> "Monty":
    try:
        from pydantic_monty import Monty

        # Counting processor time, where it can be counted, keeps a busy machine from failing a plan.
        pool = Monty(execution_clock="cpu" if sys.platform == "linux" else "wall", request_timeout=600).__enter__()
    except Exception as error:
        raise SandboxUnavailable(
            f"The sandbox for code plans did not start ({error}). Reinstall pydantic-monty."
        ) from error
    atexit.register(pool.__exit__, None, None, None)
    return pool
