"""Compares the calls of a single-turn reply with the expected ones. Upstream calls this the AST check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.checking.values import check_argument
from lm_eval_ext.benchmarks.bfcl.data.validation import Expected, Function
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset
from lm_eval_ext.tool_calls.calls import Call

# Upstream's error types begin with the name of the checker that found the error.
_CHECKERS = {"parallel": "parallel_function_checker_no_order", "multiple": "multiple_function_checker"}
_SIMPLE_CHECKER = "simple_function_checker"


@dataclass(frozen=True)
class CallChecker:
    dataset: BfclDataset
    functions: Sequence[Function]
    # Returns the name under which the model was shown a function.
    shown_name: Callable[[str], str] = str

    def check(self, calls: Sequence[Call], expected: Sequence[Expected]) -> Failure | None:
        """Returns the first difference between the calls and the expected ones, or None if they match."""
        checker = _CHECKERS.get(self.dataset.kind, _SIMPLE_CHECKER)
        if len(calls) != len(expected):
            return Failure(f"{checker}:wrong_count", f"It makes {len(calls)} calls instead of {len(expected)}.")
        if self.dataset.kind != "parallel":
            return self._check_one(calls[0], expected[0])
        # Upstream matches greedily: each expected call takes the first unused call that fits it.
        unused = list(calls)
        for wanted in expected:
            reasons = []
            for place, call in enumerate(unused):
                if not (failure := self._check_one(call, wanted)):
                    del unused[place]
                    break
                reasons.append(failure.reason)
            else:
                return Failure(f"{checker}:cannot_find_match", f"No call matches {wanted[0]}. {' '.join(reasons)}")
        return None

    def _check_one(self, call: Call, expected: Expected) -> Failure | None:
        name, accepted = expected
        if call.name != self.shown_name(name):
            return Failure(
                f"{_SIMPLE_CHECKER}:wrong_func_name", f"It calls {call.name!r} instead of {self.shown_name(name)!r}."
            )
        schema = next(function for function in self.functions if function["name"] == name)["parameters"]
        for key in schema.get("required") or ():
            if key not in call.arguments:
                return Failure(f"{_SIMPLE_CHECKER}:missing_required", f"The required '{key}' is missing.")
        for key, value in call.arguments.items():
            if key not in schema["properties"] or key not in accepted:
                return Failure(f"{_SIMPLE_CHECKER}:unexpected_param", f"'{key}' is not expected.")
            language, v1 = self.dataset.language, self.dataset.kind == "v1"
            if failure := check_argument(key, value, schema["properties"][key], accepted[key], language, v1):
                return failure
        for key, values in accepted.items():
            if key not in call.arguments and "" not in values:
                return Failure(
                    f"{_SIMPLE_CHECKER}:missing_optional", f"'{key}' is missing, and this question needs it."
                )
        return None
