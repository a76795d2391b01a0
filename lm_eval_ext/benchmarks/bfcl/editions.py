"""Tells which edition of BFCL a file belongs to. Editions share most of their ids, but not their questions."""

import re

_NAMED = re.compile(r"bfcl_(v\d+)_.*\.jsonl?|gorilla_openfunctions_(v1)_test_.*\.jsonl?", re.IGNORECASE)
# The categories that v4 renamed or retired. Their ids show an older edition in a file of any name.
_OLDER_IDS = re.compile(
    r"(simple|java|javascript|sql|rest|chatable|relevance|multi_turn_composite|exec_\w+|executable_\w+|\w+_function)_\d+"
)


def edition_of(file_name: str) -> str | None:
    """Returns the edition that a name of upstream's shows, such as `v3`, or None for any other name."""
    found = _NAMED.fullmatch(file_name)
    return (found[1] or found[2]).lower() if found else None


def is_older_id(key: str) -> bool:
    """Returns whether only the editions before v4 have such an id."""
    return bool(_OLDER_IDS.fullmatch(key))
