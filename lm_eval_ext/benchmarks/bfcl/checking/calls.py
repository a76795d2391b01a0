"""Compares the calls of a single-turn reply with the expected ones. Upstream calls this the AST check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lm_eval_ext.api import Difference
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.checking.values import check_argument
from lm_eval_ext.benchmarks.bfcl.data.validation import Expected, Function
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset
from lm_eval_ext.benchmarks.bfcl.explanation import alternatives, gold_call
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
    # Strings must be equal as they stand, which is the rule for the user's own data.
    exact: bool = False

    def check(self, calls: Sequence[Call], expected: Sequence[Expected]) -> Failure | None:
        """Returns the first difference between the calls and the expected ones, or None if they match."""
        checker = _CHECKERS.get(self.dataset.kind, _SIMPLE_CHECKER)
        if len(calls) != len(expected):
            reason = f"It makes {len(calls)} call{'s' * (len(calls) != 1)} instead of {len(expected)}."
            difference = Difference("calls", ", ".join(map(gold_call, expected)), ", ".join(map(repr, calls)) or "none")
            return Failure(f"{checker}:wrong_count", reason, difference=difference)
        if self.dataset.kind != "parallel":
            return self._check_one(calls[0], expected[0])
        # Upstream matches greedily: each expected call takes the first unused call that fits it.
        unused = list(calls)
        for wanted in expected:
            for place, call in enumerate(unused):
                if not self._check_one(call, wanted):
                    del unused[place]
                    break
            else:
                nearest = self._check_one(max(unused, key=lambda call: self._likeness(call, wanted)), wanted)
                assert nearest
                reason = f"No call matches {gold_call(wanted)}. The nearest: {nearest.reason}"
                return Failure(f"{checker}:cannot_find_match", reason, difference=nearest.difference)
        return None

    def _likeness(self, call: Call, expected: Expected) -> tuple[bool, int]:
        name, accepted = expected
        equal = sum(value in accepted.get(key, ()) for key, value in call.arguments.items())
        return call.name == self.shown_name(name), equal

    def _check_one(self, call: Call, expected: Expected) -> Failure | None:
        name, accepted = expected
        if call.name != (shown := self.shown_name(name)):
            reason = f"It calls {call.name!r} instead of {shown!r}."
            difference = Difference("function", shown, str(call.name))
            return Failure(f"{_SIMPLE_CHECKER}:wrong_func_name", reason, difference=difference)
        if not (found := self._wrong_argument(call, expected)):
            return None
        key, failure = found
        wanted = alternatives(accepted[key]) if key in accepted else "omitted" if key in call.arguments else "any value"
        given = repr(call.arguments[key]) if key in call.arguments else "omitted"
        return failure._replace(difference=Difference(f"{shown}({key})", wanted, given))

    def _wrong_argument(self, call: Call, expected: Expected) -> tuple[str, Failure] | None:
        """Returns the name of the first argument that is wrong or missing, with its failure."""
        name, accepted = expected
        schema = next(function for function in self.functions if function["name"] == name)["parameters"]
        for key in schema.get("required") or ():
            if key not in call.arguments:
                return key, Failure(f"{_SIMPLE_CHECKER}:missing_required", f"The required '{key}' is missing.")
        for key, value in call.arguments.items():
            if key not in schema["properties"] or key not in accepted:
                return key, Failure(f"{_SIMPLE_CHECKER}:unexpected_param", f"'{key}' is not expected.")
            language, v1 = self.dataset.language, self.dataset.kind == "v1"
            if failure := check_argument(
                key, value, schema["properties"][key], accepted[key], language, v1, self.exact
            ):
                return key, failure
        for key, values in accepted.items():
            if key not in call.arguments and "" not in values:
                reason = f"'{key}' is missing, and this question needs it."
                return key, Failure(f"{_SIMPLE_CHECKER}:missing_optional", reason)
        return None
