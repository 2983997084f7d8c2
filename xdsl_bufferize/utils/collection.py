"""Python's garbage collector, in a process that is one of our commands."""

import atexit
import gc
from functools import cache


@cache
def collect_rarely() -> None:
    """Classes and IR are cycles that stay alive, so a collection only rescans them."""
    gc.set_threshold(200_000, 30, 100)
    atexit.register(gc.freeze)
