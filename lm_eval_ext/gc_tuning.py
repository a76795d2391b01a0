"""Makes Python's garbage collector run less often, for commands that use the pack."""

import atexit
import gc


def tune_gc() -> None:
    """Imports, items and parsed runs are millions of long-lived objects, which the collector would keep scanning.

    The setting holds for the whole process, so only a command may call this, and never a library function.
    """
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
