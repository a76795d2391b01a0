"""A single-turn reply's calls against the expected ones: upstream's AST check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.checking.values import check_argument
from lm_eval_ext.benchmarks.bfcl.data.shapes import Expected, Function
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset
from lm_eval_ext.tool_calls.calls import Call

_CHECKERS = {"parallel": "parallel_function_checker_no_order", "multiple": "multiple_function_checker"}
_ONE = "simple_function_checker"


@dataclass(frozen=True)
class CallChecker:
    dataset: BfclDataset
    functions: Sequence[Function]
    # From a function's name to the name that the model was shown.
    shown_name: Callable[[str], str] = str

    def check(self, calls: Sequence[Call], expected: Sequence[Expected]) -> Failure | None:
        checker = _CHECKERS.get(self.dataset.kind, _ONE)
        if len(calls) != len(expected):
            return Failure(f"{checker}:wrong_count", f"It makes {len(calls)} calls instead of {len(expected)}.")
        if self.dataset.kind != "parallel":
            return self._check_one(calls[0], expected[0])
        # Each expected call takes the first that fits, and never gives it back.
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
            return Failure(f"{_ONE}:wrong_func_name", f"It calls {call.name!r} instead of {self.shown_name(name)!r}.")
        schema = next(function for function in self.functions if function["name"] == name)["parameters"]
        for key in schema.get("required") or ():
            if key not in call.arguments:
                return Failure(f"{_ONE}:missing_required", f"The required '{key}' is missing.")
        for key, value in call.arguments.items():
            if key not in schema["properties"] or key not in accepted:
                return Failure(f"{_ONE}:unexpected_param", f"'{key}' is not expected.")
            language, v1 = self.dataset.language, self.dataset.kind == "v1"
            if failure := check_argument(key, value, schema["properties"][key], accepted[key], language, v1):
                return failure
        for key, values in accepted.items():
            if key not in call.arguments and "" not in values:
                return Failure(f"{_ONE}:missing_optional", f"'{key}' is missing, and this question needs it.")
        return None
