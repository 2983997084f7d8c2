"""
Runs compiled code in this process, and turns its failures into exceptions.

The other half of this is `runtime.ll`. It keeps a list of each call's allocations, so
that they can be freed if the call fails.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TypeVar
from weakref import WeakSet

from xdsl_bufferize.backend.jit.image import Image
from xdsl_bufferize.backend.jit.linking import load, runtime_library, this_process
from xdsl_bufferize.backend.jit.weights import Weight
from xdsl_bufferize.backend.llvm.convert_branches_to_llvm import data_name
from xdsl_bufferize.ir.failures import Failure

T = TypeVar("T")

EXCEPTIONS: dict[int, type[Exception]] = {
    Failure.ASSERTION: AssertionError,
    Failure.SIZE: ValueError,
    Failure.BOUNDS: IndexError,
    Failure.DIVISION: ZeroDivisionError,
    Failure.MEMORY: MemoryError,
    Failure.STACK: RecursionError,
    Failure.LIMIT: ValueError,
}
WORD_BYTES = 8
"""A frame has a word of this size for each lowered argument, and then each result."""

_STACK_MARGIN = 128 << 10
"""Compiled code leaves this much of the stack for the functions that it calls."""
_ASSUMED_STACK = 384 << 10
"""This much stack is taken to be free where the system does not tell."""
_Print = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_double)
_Run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_char_p)
_thread = threading.local()


class _Call(ctypes.Structure):
    """
    The state of one call, laid out as in `runtime.ll`. `next` and `previous` make it
    the head of a circular list of `_Header`s.
    """

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("previous", ctypes.c_void_p),
        ("print", _Print),
        ("threads", ctypes.c_int64),
        ("failure", ctypes.c_int64),
        ("message", ctypes.c_char_p),
        ("place", ctypes.c_char_p),
        ("of_the_threads", ctypes.c_int64 * 4),
    )


class _Header(ctypes.Structure):
    """
    The runtime's record of one allocation. `raw` is the address to free, and `start`
    the aligned one that the program sees.
    """

    _fields_ = tuple(
        (name, ctypes.c_void_p) for name in ("next", "previous", "raw", "start")
    )


class Allocation:
    """Memory that compiled code has left behind. It is freed with this object."""

    def __init__(self, raw: int, is_c_block: bool) -> None:
        """
        `is_c_block` says that the program saw the very address that C's allocator
        returned, so outside code could have passed it to `free`.
        """
        self._raw: int | None = raw
        self._is_c_block, self._free = is_c_block, this_process().free

    def leave_to_program(self) -> None:
        """
        Do not free this memory if it is a block of C's heap, which the program may have
        given away. Any other block is of no more use, and is still freed.
        """
        if self._is_c_block:
            self._raw = None

    def __del__(self) -> None:
        self._free(self._raw)


def _stack_limit(top: int) -> int:
    """Return the address below which this thread's stack should not grow."""
    process = this_process()
    if not hasattr(_thread, "lowest"):
        _thread.lowest = None
        attributes = ctypes.create_string_buffer(256)
        lowest, size = ctypes.c_size_t(), ctypes.c_size_t()
        thread = ctypes.c_size_t(threading.get_ident())
        find = getattr(process, "pthread_getattr_np", None)
        if find and not find(thread, attributes):
            process.pthread_attr_getstack(
                attributes, *map(ctypes.byref, (lowest, size))
            )
            process.pthread_attr_destroy(attributes)
            _thread.lowest = lowest.value
    lowest = _thread.lowest or top - _ASSUMED_STACK
    # A stack without a limit still ends where memory does.
    return max(lowest, top - (1 << 30)) + _STACK_MARGIN


class _Printer:
    """Prints to `sys.stdout` as MLIR's runtime would."""

    def __init__(self) -> None:
        self.line = bytearray()
        self.error: BaseException | None = None

    def __call__(self, kind: int, integer: int, number: float) -> int:
        """
        Print one item, and return 0 to stop the program if that raises.

        `kind` is a letter as in C's `printf`: "c" for a byte, "g" for a float, "u" for
        an unsigned integer, and any other for a signed one.
        """
        try:
            if kind == ord("c"):
                self.line.append(integer)
                if integer == ord("\n"):
                    self.flush()
            elif kind == ord("g"):
                self.line += b"%g" % number
            elif kind == ord("u"):
                self.line += b"%d" % (integer % (1 << 64))
            else:
                self.line += b"%d" % integer
        except BaseException as error:
            self.error = error
            return 0
        return 1

    def flush(self) -> None:
        text, self.line = self.line.decode(errors="replace"), bytearray()
        if text:
            print(text, end="", file=sys.stdout)


def _take_allocations(call: _Call) -> dict[int, Allocation]:
    """
    Take over the memory that a call has not freed, keyed by its aligned address.

    A header normally lies inside the block that it describes, and is freed with it. A
    block that starts at its raw address has a separate header, which is freed here.
    """
    live: dict[int, Allocation] = {}
    end, node = ctypes.addressof(call), call.next
    while node not in (end, None):
        header = _Header.from_address(node)
        is_c_block, following = header.start == header.raw, header.next
        live[header.start] = Allocation(header.raw, is_c_block)
        if is_c_block:
            this_process().free(node)
        node = following
    return live


class Engine:
    """
    Machine code that is loaded into this process. Its calls may run side by side,
    unless the module has mutable globals.
    """

    def __init__(
        self, image: Image, weights: Mapping[str, Weight], threads: int
    ) -> None:
        self.image, self.weights, self._threads = image, weights, threads
        _, functions = runtime_library()
        imports = {data_name(name): w.data.ctypes.data for name, w in weights.items()}
        symbols = [symbol for symbol, _ in image.entries.values()]
        self._library = load(image.code, symbols, (functions | imports).items())
        self._run = _Run(functions["xb.run"])
        self._top = ctypes.CFUNCTYPE(ctypes.c_int64)(functions["xb.stack_pointer"])
        has_state = any(weight.mutable for weight in weights.values())
        self.lock = threading.RLock() if has_state else nullcontext()
        if has_state:
            _stateful.add(self)

    def call(
        self, name: str, frame: bytearray, collect: Callable[[dict[int, Allocation]], T]
    ) -> T:
        """
        Run a function on a frame, and raise its failure if it has one.

        Otherwise, return what `collect` makes of the allocations that are still live.
        """
        words = (ctypes.c_char * len(frame)).from_buffer(frame)
        (symbol, place), printer = self.image.entries[name], _Printer()
        entry, start = self._library[symbol], place.encode()
        call = _Call(print=_Print(printer), threads=self._threads)
        with self.lock:
            try:
                limit = _stack_limit(self._top())
                self._run(ctypes.addressof(call), entry, words, limit, start)
            finally:
                live = _take_allocations(call)
            if call.failure and call.failure not in EXCEPTIONS:
                # Python drops an interrupt that arrives just as a callback begins.
                raise printer.error or KeyboardInterrupt()
            printer.flush()
            if call.failure:
                text = b": ".join(filter(None, (call.place, call.message)))
                raise EXCEPTIONS[call.failure](text.decode(errors="replace"))
            return collect(live)


_stateful = WeakSet[Engine]()


def _renew_locks() -> None:
    """Give a forked child new locks, as it lacks the threads that hold the old ones."""
    for engine in _stateful:
        engine.lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
