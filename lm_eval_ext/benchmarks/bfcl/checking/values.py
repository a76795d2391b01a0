"""Checks one argument against its declared type and its accepted values."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.checking.typed_text import java_value, javascript_value
from lm_eval_ext.benchmarks.bfcl.data.types import TYPES
from lm_eval_ext.benchmarks.bfcl.dataset import Language
from lm_eval_ext.benchmarks.bfcl.explanation import alternatives

_IGNORED = str.maketrans("", "", " ,./-_*^")
_CONVERTERS = {"java": (java_value, "type_error:java"), "javascript": (javascript_value, "type_error:js")}


def check_argument(
    name: str, value: Any, schema: Mapping[str, Any], accepted: Sequence[Any], language: Language, v1: bool, exact: bool
) -> Failure | None:
    """Returns why the value is wrong, or None. `v1` selects the rules of BFCL's first version.

    Unless `exact` is set, strings are compared without their letter case, spaces and some punctuation.
    """
    key = _composed if exact else _normalized
    declared = schema.get("type", "any")
    wanted: Any = TYPES[language][declared]
    element = (schema.get("items") or {}).get("type") if wanted is list else None
    if language != "python":
        convert, kind = _CONVERTERS[language]
        if type(value) is not str:
            return Failure(kind, f"'{name}' must be given as text, not as {value!r}.")
        value = convert(value, declared, element)
    elif declared == "tuple" and isinstance(value, (tuple, str, dict) if v1 else tuple):
        value = list(value)
    elif wanted is float and type(value) is int and not v1 and value.bit_length() < 1024:
        value = float(value)

    element_type = TYPES[language][element] if element else None
    answer_type = _answer_type(accepted)
    if type(value) is wanted and element_type and not any(_elements_fit(value, element_type, a) for a in accepted):
        kind = "type_error:nested" if answer_type is list else "type_error:simple"
        return Failure(kind, f"'{name}' must hold {element} values, and is {value!r}.")
    if type(value) is not wanted and type(value) is not answer_type:
        return Failure("type_error:simple", f"'{name}' must be {declared}, and is {value!r}.")

    # An answer of another type than the declared one names a variable, and is compared as it is.
    if answer_type not in (None, wanted) or wanted not in (str, list, dict):
        kind = "" if value in accepted else "value_error:others"
    elif wanted is str:
        kind = "" if key(value) in map(key, accepted) else "value_error:string"
    elif wanted is dict:
        kind = _last_error([_dict_error(value, a, v1, key) for a in accepted if a != ""], "dict_checker:unclear")
    elif element_type is dict:
        kind = _last_error([_dicts_error(value, _listed(a), v1, key) for a in accepted], "list_dict_checker:unclear")
    else:
        lists = ([key(part) for part in _listed(answer)] for answer in accepted)
        kind = "" if [key(part) for part in value] in lists else "value_error:list/tuple"
    return Failure(kind, f"'{name}' is {value!r}. Accepted: {alternatives(accepted)}.") if kind else None


def _answer_type(accepted: Sequence[Any]) -> type | None:
    return next((type(answer) for answer in accepted if answer != ""), None)


def _elements_fit(values: list[Any], wanted: type, answer: Any) -> bool:
    allowed = (wanted, _answer_type(answer)) if type(answer) is list else None
    return allowed is None or all(type(value) in allowed for value in values)


def _normalized(value: Any) -> Any:
    return value.translate(_IGNORED).lower().replace("'", '"') if type(value) is str else value


def _composed(value: Any) -> Any:
    """Unicode has two spellings of a letter such as `ö`, and they are the same string."""
    if isinstance(value, dict):
        return {_composed(name): _composed(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_composed, value))
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def _listed(answer: Any) -> Sequence[Any]:
    # Upstream iterates over a text as over a list, so the answer `""` accepts `[]`.
    return answer if isinstance(answer, list | str) else [answer]


def _last_error(errors: Sequence[str], without_answers: str) -> str:
    return "" if "" in errors else errors[-1] if errors else without_answers


def _dicts_error(values: list[Any], answers: Sequence[Any], v1: bool, key: Callable[[Any], Any]) -> str:
    if len(values) != len(answers):
        return "value_error:list_dict_count"
    return next(filter(None, (_dict_error(*pair, v1, key) for pair in zip(values, answers, strict=True))), "")


def _dict_error(value: Any, answer: Any, v1: bool, key: Callable[[Any], Any]) -> str:
    """Returns upstream's error type for the dict, or `""` if it matches the answer."""
    if not isinstance(value, dict) or not isinstance(answer, dict):
        return "dict_checker:unclear"
    if v1 and len(value) != len(answer):
        return "value_error:dict_items"
    if not v1 and any(name not in value and "" not in _listed(accepted) for name, accepted in answer.items()):
        return "value_error:dict_key"
    for name, given in value.items():
        if name not in answer:
            return "value_error:dict_key"
        if v1 and isinstance(answer[name], dict):
            if error := _dict_error(given, answer[name], v1, key):
                return error
        elif key(given) not in map(key, _listed(answer[name])):
            return "value_error:dict_value"
    return ""
