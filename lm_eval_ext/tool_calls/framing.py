"""Compares and matches framing: the text that a chat template puts around thinking, answers and calls."""

import re
from collections.abc import Iterable
from itertools import takewhile

# A marker is a tag or control token, such as `</think>`, `<|im_end|>` or `[TOOL_CALLS]`.
MARKER = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Z][A-Z_ ]{2,40}\]")
_TAG_START = re.compile(rf"{MARKER.pattern}|<")
# Framing is compared atom by atom, so that `<think>` and `<tool_call>` have no beginning in common.
_ATOM = re.compile(rf"{MARKER.pattern}|\w+|.", re.DOTALL)
# In framing, this character stands for what differs from call to call, such as an id.
ANY = "\0"
_ANY_PATTERN = r"[\w.:/-]{1,200}"
# No framing is longer than this.
_REACH = 600


def common_start(*texts: str) -> str:
    return "".join(_shared(_ATOM.findall(text) for text in texts))


def common_end(*texts: str) -> str:
    return "".join(_shared(_ATOM.findall(text)[::-1] for text in texts)[::-1])


def _shared(rows: Iterable[list[str]]) -> list[str]:
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))]


def from_last_marker(text: str) -> str:
    """Returns the text from its last marker or unfinished tag on, or all of it if it has neither."""
    return text[max((found.start() for found in _TAG_START.finditer(text)), default=0) :]


def beginnings(framing: str) -> list[str]:
    """Returns the framing, and each part of it that ends before a tag."""
    return [framing, *(framing[: found.start()] for found in _TAG_START.finditer(framing))]


def pattern(framing: str) -> str:
    """Returns a regular expression for the framing, in which white space may vary and any number may stand."""
    atoms = _ATOM.findall(re.sub(r"\s+", " ", framing.strip()))
    special = {" ": r"\s*", ANY: _ANY_PATTERN}
    return "".join(r"\d+" if atom.isdigit() else special.get(atom) or re.escape(atom) for atom in atoms)


def without_start(text: str, framings: Iterable[str]) -> str:
    """Returns the text without as much of the beginning of one framing as it begins with."""
    atoms = _solid_atoms(text[:_REACH])
    count = max((_matching(atoms, _solid_atoms(framing)) for framing in framings), default=0)
    return text[atoms[count - 1].end() :] if count else text


def without_end(text: str, framings: Iterable[str]) -> str:
    """Returns the text without as much of the end of one framing as it ends with."""
    offset = max(len(text) - _REACH, 0)
    atoms = _solid_atoms(text[offset:])[::-1]
    count = max((_matching(atoms, _solid_atoms(framing)[::-1]) for framing in framings), default=0)
    return text[: offset + atoms[count - 1].start()] if count else text


def _solid_atoms(text: str) -> list[re.Match[str]]:
    return [atom for atom in _ATOM.finditer(text) if not atom[0].isspace()]


def _matching(atoms: list[re.Match[str]], framing: list[re.Match[str]]) -> int:
    """Returns how many of the first atoms are the framing's. A part of it counts only up to its last marker."""
    count = certain = 0
    for expected in framing:
        start = count
        if expected[0] == ANY:
            while count < len(atoms) and re.fullmatch(_ANY_PATTERN, atoms[count][0]):
                count += 1
        elif count < len(atoms) and atoms[count][0] == expected[0]:
            count += 1
        if count == start:
            return certain
        certain = count if MARKER.fullmatch(expected[0]) else certain
    return count
