"""Pairs a turn's logged calls with the model's, in any order, and finds what is wrong with the model's."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from lm_eval_ext.api import Difference
from lm_eval_ext.benchmarks.custom_tools.arguments import ABSENT, ArgumentComparer, Mismatch
from lm_eval_ext.benchmarks.custom_tools.calls import shown, shown_call
from lm_eval_ext.benchmarks.custom_tools.rules import ArgumentRules
from lm_eval_ext.benchmarks.custom_tools.tools import LoggedTool
from lm_eval_ext.tool_calls.calls import Call

NO_CALL = "no call"


class CallMismatch(NamedTuple):
    error: str
    difference: Difference


class CallMatch:
    """The logged calls of one turn, compared with the model's."""

    def __init__(
        self, logged: Sequence[Call], made: Sequence[Call], tools: Mapping[str, LoggedTool], rules: ArgumentRules
    ) -> None:
        self._logged, self._made = logged, made
        self._wanted, self._called = Counter(call.name for call in logged), Counter(call.name for call in made)
        # If the tools are right, this holds for each of them the mismatches of every pair of its calls.
        self._pairs: dict[str, list[list[list[Mismatch]]]] = {}
        for name in self._wanted if self.right_tools else ():
            comparer = ArgumentComparer(tools[name], rules)
            self._pairs[name] = [
                [comparer.mismatches(expected.arguments, actual.arguments) for actual in made if actual.name == name]
                for expected in logged
                if expected.name == name
            ]

    @property
    def right_tools(self) -> bool:
        return self._wanted == self._called

    def for_judge(self) -> Iterator[tuple[str, Mismatch]]:
        """Yields each mismatch, with its tool, on which it may depend whether that tool's calls are right."""
        for name, table in self._pairs.items():
            if _unmatched(table, lambda mismatch: False):
                for pair in (pair for row in table for pair in row):
                    if all(mismatch.for_judge for mismatch in pair):
                        yield from ((name, mismatch) for mismatch in pair)

    def failure(self, accepted: Callable[[str, Mismatch], bool]) -> CallMismatch | None:
        """Returns the first thing that is wrong, or None. `accepted` says if the judge accepted a tool's argument."""
        if not self.right_tools:
            return self._wrong_tools()
        for name, table in self._pairs.items():
            if mismatch := _unmatched(table, partial(accepted, name)):
                return _wrong_argument(name, mismatch)
        return None

    def _wrong_tools(self) -> CallMismatch:
        missing, extra = self._wanted - self._called, self._called - self._wanted
        error = "wrong_tool" if missing and extra else "missing_call" if missing else "extra_call"
        error = "no_call" if not self._made else "unwanted_call" if not self._logged else error
        return CallMismatch(error, Difference("calls", listed(self._logged), listed(self._made)))


def _wrong_argument(tool: str, mismatch: Mismatch) -> CallMismatch:
    expected, actual = ("left out" if value is ABSENT else shown(value) for value in mismatch[1:3])
    return CallMismatch(mismatch.error, Difference(f"{tool}({mismatch.where})", expected, actual))


def listed(calls: Sequence[Call]) -> str:
    return ", ".join(map(shown_call, calls)) or NO_CALL


def _unmatched(table: list[list[list[Mismatch]]], accepted: Callable[[Mismatch], bool]) -> Mismatch | None:
    """Returns a mismatch that remains under the best pairing of rows with columns, or None if there is none."""
    left = [[[m for m in pair if not (m.for_judge and accepted(m))] for pair in row] for row in table]
    columns: Sequence[int] = range(len(left))
    if len(left) > 1 and any(left[index][index] for index in columns):
        from scipy.optimize import linear_sum_assignment

        columns = linear_sum_assignment([[len(pair) for pair in row] for row in left])[1]
    remaining = [mismatch for row, column in zip(left, columns, strict=True) for mismatch in row[column]]
    # The judge is not asked about a call that is wrong in any case.
    return min(remaining, key=lambda mismatch: mismatch.for_judge, default=None)
