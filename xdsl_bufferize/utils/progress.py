"""
Shows the progress of long work on a terminal. Nothing is shown for short work, or when
standard error is a pipe.
"""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from os import get_terminal_size
from threading import Event, Thread
from time import monotonic

QUIET_SECONDS = 2.0
_TICK_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"

_tasks: list[str] = []
"""This lists the tasks in progress, with the outermost first."""


def _show(done: Event) -> None:
    start, wait = monotonic(), QUIET_SECONDS
    while not done.wait(wait):
        line = f"{monotonic() - start:.0f} s: {' > '.join(_tasks)}"
        # A function's name comes from the input, and may hold control codes for the
        # terminal.
        line = "".join(filter(str.isprintable, line))
        width = get_terminal_size(sys.stderr.fileno()).columns or 80
        print(_CLEAR_LINE + line[: width - 1], end="", file=sys.stderr, flush=True)
        wait = _TICK_SECONDS
    if wait == _TICK_SECONDS:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


@contextmanager
def doing(task: str) -> Generator[None]:
    """Show `task` as in progress within this block, which must not print anything."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    done = Event()
    display = None if _tasks else Thread(target=_show, args=[done])
    _tasks.append(task)
    if display:
        display.start()
    try:
        yield
    finally:
        if display:
            done.set()
            display.join()
        _tasks.pop()
