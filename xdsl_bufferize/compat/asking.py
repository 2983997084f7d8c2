"""
Tracks whether the user has *asked* for this package, by naming one of its passes or
making one of its contexts.

Until then the package is a *guest*: it reads more syntax and folds tensors, but any IR
that xDSL can read without it is printed exactly as xDSL would print it.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

_choices: dict[tuple[object, str], tuple[object, object]] = {}
"""
This maps a class of xDSL and an attribute's name to the values that the attribute has
before and after the user asks for the package.
"""
_askers = 0
_lock = Lock()
_is_passing = ContextVar("is_passing", default=False)


def is_asked() -> bool:
    return _askers > 0


def unasked_value(owner: object, name: str) -> object:
    return _choices.get((owner, name), (getattr(owner, name),))[0]


def choose(owner: object, name: str, unasked: object, asked: object) -> None:
    """
    Set an attribute to `asked` while the package is asked for, and to `unasked` at all
    other times.
    """
    with _lock:
        _choices[owner, name] = unasked, asked
        setattr(owner, name, asked if is_asked() else unasked)


def _count(change: int) -> None:
    global _askers
    with _lock:
        before, _askers = is_asked(), _askers + change
        if before != is_asked():
            for (owner, name), values in _choices.items():
                setattr(owner, name, values[is_asked()])


def ask() -> None:
    """Ask for the package until the process ends. Inside `in_passing`, do nothing."""
    if not _is_passing.get():
        _count(1)


@contextmanager
def in_passing() -> Generator[None]:
    """
    Ask for the package only within this block, so that our own passes leave xDSL as
    they found it.
    """
    token = _is_passing.set(True)
    _count(1)
    try:
        yield
    finally:
        _count(-1)
        _is_passing.reset(token)


@contextmanager
def as_guest() -> Generator[None]:
    """
    Behave within this block as if nobody had asked for the package, in order to print
    IR that xDSL alone must read. No other thread may use xDSL meanwhile.
    """
    askers = _askers
    _count(-askers)
    try:
        yield
    finally:
        _count(askers)
