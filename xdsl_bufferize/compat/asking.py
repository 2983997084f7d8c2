"""
Whether the user has asked for this package. Until then it is a guest: it reads more
syntax and folds tensors, but what xDSL alone can read is printed as xDSL alone would.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

_choices: dict[tuple[object, str], tuple[object, object]] = {}
"""Attributes of xDSL's classes, with their values before and after asking."""
_askers = 0
_lock = Lock()
_is_passing = ContextVar("is_passing", default=False)


def is_asked() -> bool:
    return _askers > 0


def unasked_value(owner: object, name: str) -> object:
    return _choices.get((owner, name), (getattr(owner, name),))[0]


def choose(owner: object, name: str, unasked: object, asked: object) -> None:
    """Give an attribute one of two values, now and whenever the answer changes."""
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
    """Ask for the rest of the process, unless this is within `in_passing`."""
    if not _is_passing.get():
        _count(1)


@contextmanager
def in_passing() -> Generator[None]:
    """Ask only for a while. Our own work leaves xDSL as it found it."""
    token = _is_passing.set(True)
    _count(1)
    try:
        yield
    finally:
        _count(-1)
        _is_passing.reset(token)


@contextmanager
def as_guest() -> Generator[None]:
    """For printing what xDSL alone must read. No other thread may be at work."""
    askers = _askers
    _count(-askers)
    try:
        yield
    finally:
        _count(askers)
