"""The parameter types of each language, and the Python type of their values."""

from lm_eval_ext.benchmarks.bfcl.dataset import Language

TYPES: dict[Language, dict[str, type]] = {
    # `number` and `object` are JSON Schema's names, which people's own functions use.
    "python": {
        "string": str,
        "integer": int,
        "float": float,
        "number": float,
        "boolean": bool,
        "array": list,
        "tuple": list,
        "dict": dict,
        "object": dict,
        "any": str,
    },
    "java": {
        **dict.fromkeys(("byte", "short", "integer", "long"), int),
        **dict.fromkeys(("float", "double"), float),
        **dict.fromkeys(("String", "char", "any"), str),
        "boolean": bool,
        "Array": list,
        "ArrayList": list,
        "HashMap": dict,
    },
    "javascript": {
        "String": str,
        "integer": int,
        "Bigint": int,
        "float": float,
        "Boolean": bool,
        "array": list,
        "dict": dict,
        "any": str,
    },
}
