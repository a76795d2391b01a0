"""Hashes of data. They stand in signatures, sample logs and cache keys, so their values must never change."""

import hashlib
import json
from typing import Any


def sha256(value: Any, sort_keys: bool = False) -> str:
    """Returns the SHA-256 of bytes, or of the JSON text of any other value."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=sort_keys, default=str).encode()
    return hashlib.sha256(data).hexdigest()


def digest(value: Any) -> str:
    """Returns a short hash of bytes or JSON data, in which the order of keys makes no difference."""
    return sha256(value, sort_keys=True)[:16]
