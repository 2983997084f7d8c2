"""Links machine code into this process."""

import ctypes
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any

from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.utils.diagnostics import BufferizationError

_linking, _starting, _libraries = threading.Lock(), threading.Lock(), count()


@cache
def this_process() -> ctypes.CDLL:
    """Return a handle on the symbols of this process, with libm and libgcc loaded."""
    # LLVM calls these for math and for conversions that the CPU lacks.
    for name in ("libm.so.6", "libgcc_s.so.1"):
        with suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    process = ctypes.CDLL(None)
    process.free.argtypes, process.free.restype = [ctypes.c_void_p], None
    return process


@cache
def _linker() -> Any:
    # JITLink maps an object in one piece. LLVM's older linker maps each section on its
    # own, and aborts the process if two land over 2 GB apart.
    return native.llvmlite().create_lljit_compiler(
        native.target_machine(), use_jit_link=True, suppress_errors=True
    )


def load(
    image: bytes, symbols: Iterable[str], imports: Iterable[tuple[str, int]] = ()
) -> Any:
    """Link an object into this process. Its code lives as long as the result."""
    this_process()
    library = native.llvmlite().JITLibraryBuilder().add_object_img(image)
    library.add_current_process()
    for name, address in imports:
        library.import_symbol(name, address)
    for symbol in symbols:
        library.export_symbol(symbol)
    with _linking:
        try:
            return library.link(_linker(), f"xb.{next(_libraries)}")
        except RuntimeError as error:
            raise BufferizationError(None, f"cannot link: {error}") from None


def runtime_text() -> str:
    return files("xdsl_bufferize.backend.jit").joinpath("runtime.ll").read_text()


def runtime_library() -> tuple[Any, dict[str, int]]:
    """
    Return the loaded runtime, and the address of each of its functions.

    It is compiled apart from programs. If LLVM saw both, it would find that freeing a
    buffer only reads through its pointer, and move loads of the buffer past the free.
    """
    with _starting:
        return _started_runtime()


@cache
def _started_runtime() -> tuple[Any, dict[str, int]]:
    """Compile, load and initialize the runtime, once for the process."""
    machine = native.target_machine(level=1)
    code = native.parsed(machine, runtime_text())
    names = [
        function.name
        for function in code.functions
        if not function.is_declaration and function.linkage.name == "external"
    ]
    library = load(machine.emit_object(code), names)
    if ctypes.CFUNCTYPE(ctypes.c_int)(library["xb.start"])():
        raise OSError("the process has no thread-local key left")
    return library, {name: library[name] for name in names}
