"""Reads prompt wording from the literals in upstream's Python files. The files are parsed and never run."""

import ast
from contextlib import suppress
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import sha256
from lm_eval_ext.sources.files import Readable, read_text
from lm_eval_ext.sources.syntax import syntax_tree

# In the text of an f-string, this character stands for each replacement field.
FIELD = "\0"


class Literals:
    """The strings, f-strings and lists in some Python files.

    A benchmark names a literal by the start of its SHA-256, so the pack holds none of upstream's sentences and notices
    any change to them. The hash may be that of the literal's JSON text or, for a string, that of its UTF-8 bytes.
    """

    def __init__(self, *paths: Readable) -> None:
        self._paths = paths
        self._by_hash: dict[str, Any] = {}
        self._by_variable: dict[str, ast.expr] = {}
        for node in (node for path in paths for node in ast.walk(_parse(path))):
            if isinstance(node, ast.Assign):
                self._by_variable[ast.unparse(node.targets[0])] = node.value
            elif isinstance(node, ast.Constant | ast.JoinedStr | ast.List):
                with suppress(ValueError, TypeError):  # A list that holds names or calls is no literal.
                    self._add(_value(node))

    def __contains__(self, hash_prefix: str) -> bool:
        return any(key.startswith(hash_prefix) for key in self._by_hash)

    def __getitem__(self, hash_prefix: str) -> Any:
        """Returns the literal whose hash starts with the prefix, or raises `KeyError`."""
        for key, value in self._by_hash.items():
            if key.startswith(hash_prefix):
                return value
        raise KeyError(hash_prefix)

    def template(self, hash_prefix: str) -> str:
        """Returns a string or f-string as a template for `str.format`, with `{}` for each replacement field."""
        return self[hash_prefix].replace("{", "{{").replace("}", "}}").replace(FIELD, "{}")

    def assigned_to(self, variable: str) -> Any:
        """Returns the literal that the files assign to the variable, or raises `InputError`."""
        try:
            return ast.literal_eval(self._by_variable[variable])
        except (KeyError, ValueError, TypeError) as error:
            files = " or ".join(map(str, self._paths))
            raise InputError(f"{files} does not set {variable} to a literal. Restore upstream's file.") from error

    def _add(self, value: Any) -> None:
        self._by_hash[sha256(value, sort_keys=True)] = value
        if isinstance(value, str):
            self._by_hash[sha256(value.encode(errors="replace"))] = value


def _parse(path: Readable) -> ast.Module:
    try:
        return syntax_tree(read_text(path))
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} is not valid Python ({error}). Restore upstream's file.") from error


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.JoinedStr):
        return "".join(str(part.value) if isinstance(part, ast.Constant) else FIELD for part in node.values)
    return ast.literal_eval(node)
