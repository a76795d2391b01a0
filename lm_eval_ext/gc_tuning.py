"""Imports, items and parsed runs are millions of objects that live on, which Python's collector would keep scanning."""

import atexit
import gc


def tune_gc() -> None:
    """For commands only, since it holds for the whole process."""
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
