"""Python's garbage collector, in a process that is one of our commands."""

import atexit
import gc
from functools import cache


@cache
def collect_rarely() -> None:
    """
    Make garbage collections rare. Classes and IR form cycles that stay alive, so a
    collection spends its time rescanning them and frees little.
    """
    gc.set_threshold(200_000, 30, 100)
    atexit.register(gc.freeze)
