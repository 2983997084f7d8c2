"""Loading compiled code into this process, and calling it without risk to it."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.backend.llvm.c_interface import C_PREFIX
from xdsl_bufferize.backend.llvm.convert_branches_to_llvm import inner_name
from xdsl_bufferize.backend.llvm.lower_to_llvm import LowerToLlvmPass
from xdsl_bufferize.backend.llvm.weights import take_weights
from xdsl_bufferize.backend.lowering import runtime
from xdsl_bufferize.backend.lowering.runner_utils import define_runner_utils
from xdsl_bufferize.backend.lowering.runtime import Failure
from xdsl_bufferize.backend.program import external_uses
from xdsl_bufferize.utils.diagnostics import BufferizationError, place

T = TypeVar("T")

EXCEPTIONS: dict[int, type[Exception]] = {
    Failure.ASSERTION: AssertionError,
    Failure.SIZE: ValueError,
    Failure.BOUNDS: IndexError,
    Failure.DIVISION: ZeroDivisionError,
    Failure.MEMORY: MemoryError,
    Failure.STACK: RecursionError,
}
SLOT_BYTES = 8
"""A frame has a slot of this size for each lowered argument, and then each result."""

_STACK_MARGIN = 128 << 10
_ASSUMED_STACK = 384 << 10
_Print = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_double)
_Guard = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_char_p)
_thread = threading.local()
_linking = threading.Lock()


class _State(ctypes.Structure):
    _fields_ = (
        ("next", ctypes.c_void_p),
        ("previous", ctypes.c_void_p),
        ("stack_limit", ctypes.c_int64),
        ("message", ctypes.c_char_p),
        ("print", _Print),
        ("place", ctypes.c_char_p),
    )


class _Header(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("next", "previous", "raw"))


@cache
def _process() -> ctypes.CDLL:
    # LLVM calls these for math and for conversions that the CPU lacks.
    for name in ("libm.so.6", "libgcc_s.so.1"):
        with suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    process = ctypes.CDLL(None)
    process.free.argtypes, process.free.restype = [ctypes.c_void_p], None
    return process


class Allocation:
    """Memory that compiled code has left behind. It is freed with this object."""

    def __init__(self, raw: int) -> None:
        self._raw, self._free = raw, _process().free

    def __del__(self) -> None:
        self._free(self._raw)


def _stack_limit(top: int) -> int:
    """The address below which this thread's stack should not grow."""
    process = _process()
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


def _refuse_unresolved(module: ModuleOp) -> None:
    for op, declaration in external_uses(module):
        if (name := declaration.sym_name.data) in runtime.SIGNATURES:
            continue
        prefix = C_PREFIX if "llvm.emit_c_interface" in declaration.attributes else ""
        try:
            _process()[prefix + name]
        except (AttributeError, ValueError):
            notes = [(declaration, "it is only declared, and no loaded library has it")]
            raise BufferizationError(op, f"unresolved symbol @{name}", notes) from None


def _add_entry(
    module: Any, name: str, number: int, distinct: Sequence[int] | None
) -> str:
    """A function that calls a body on the slots of a frame."""
    ir = native.llvmlite("llvmlite.ir")
    body, pointer = module.get_global(inner_name(name)), ir.PointerType()
    signature = ir.FunctionType(ir.VoidType(), [pointer])
    entry = ir.Function(module, signature, f"xb.entry.{number}")
    # Only this caller knows its arguments to be distinct; the body may have others.
    call = ir.Function(module, body.ftype, f"xb.distinct.{number}")
    call.linkage = "internal"
    for position in distinct or ():
        call.args[position].add_attribute("noalias")
    inner = ir.IRBuilder(call.append_basic_block())
    result = inner.call(body, call.args)
    nothing = isinstance(result.type, ir.VoidType)
    inner.ret_void() if nothing else inner.ret(result)
    builder, slots = ir.IRBuilder(entry.append_basic_block()), count()

    def slot() -> Any:
        index = ir.IntType(64)(next(slots))
        return builder.gep(entry.args[0], [index], source_etype=ir.IntType(64))

    result = builder.call(call, [builder.load(slot(), typ=a.type) for a in call.args])
    parts = [] if nothing else [result]
    if isinstance(result.type, ir.LiteralStructType):
        parts = [builder.extract_value(result, n) for n in range(len(result.type))]
    for part in parts if distinct is not None else ():
        if isinstance(part.type, ir.IntType) and part.type.width < 64:
            part = builder.zext(part, ir.IntType(64))
        builder.store(part, slot())
    builder.ret_void()
    return entry.name


def _describe_runtime(module: Any) -> None:
    if allocate := module.globals.get(runtime.ALLOC):
        allocate.return_value.add_attribute("noalias")
        allocate.return_value.add_attribute("nonnull")
        allocate.return_value.attributes.align = 16
    if fail := module.globals.get(runtime.FAIL):
        fail.attributes.add("cold")
        fail.attributes.add("noreturn")


@cache
def _linker() -> Any:
    # JITLink maps an object in one piece. LLVM's older linker maps each section on its
    # own, and aborts the process if two land over 2 GB apart.
    return native.llvmlite().create_lljit_compiler(
        native.target_machine(), use_jit_link=True, suppress_errors=True
    )


_libraries = count()


def load(
    image: bytes, symbols: Sequence[str], imports: Iterable[tuple[str, int]] = ()
) -> Any:
    """Link an object into this process. Its code lives as long as the result."""
    _process()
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


class _Printer:
    """Prints to `sys.stdout` as MLIR's runtime would."""

    def __init__(self) -> None:
        self.line = bytearray()
        self.error: BaseException | None = None

    def __call__(self, kind: int, integer: int, number: float) -> int:
        try:
            if kind == ord("c"):
                self.line.append(integer)
                if integer == ord("\n"):
                    self.flush()
            elif kind != ord("g"):
                self.line += b"%d" % (
                    integer % (1 << 64) if kind == ord("u") else integer
                )
            else:
                self.line += b"%g" % number
        except BaseException as error:
            self.error = error
            return 0
        return 1

    def flush(self) -> None:
        text, self.line = self.line.decode(errors="replace"), bytearray()
        if text:
            print(text, end="", file=sys.stdout)


class Engine:
    """A bufferized module as machine code. One call runs at a time."""

    def __init__(
        self,
        ctx: Context,
        module: ModuleOp,
        entries: Mapping[str, Sequence[int] | None],
    ) -> None:
        """
        `entries` are the functions to call. Each has the positions of the lowered
        arguments whose memory is not written, or is reached through no other one; or
        None, to drop its results. The module is used up.
        """
        machine = native.target_machine()
        define_runner_utils(module)
        _refuse_unresolved(module)
        self._places = {
            op.sym_name.data: place(op).encode()
            for op in module.ops
            if isinstance(op, func.FuncOp)
        }
        shows_addresses = any(external_uses(module)) or any(
            isinstance(op, memref.ExtractAlignedPointerAsIndexOp)
            for op in module.walk()
        )
        LowerToLlvmPass(checks=True, hosted=True).run(ctx, module)
        self._weights = take_weights(module, shows_addresses)
        emitted = native.emit(module, machine)
        self._entries = {
            name: _add_entry(emitted, name, number, distinct)
            for number, (name, distinct) in enumerate(entries.items())
        }
        _describe_runtime(emitted)
        context = native.llvmlite().create_context()
        code = native.parsed(machine, str(emitted), context)
        native.optimize(code, machine, level=3)
        # The optimizer must not see the runtime. It would find that freeing a buffer
        # only reads through its pointer, and move loads of the buffer past the free.
        support = files("xdsl_bufferize.backend.llvm").joinpath("runtime.ll")
        code.link_in(native.parsed(machine, support.read_text(), context))
        symbols = ["xb.state", "xb.guard", "xb.stack_pointer", *self._entries.values()]
        imports = [(name, data.ctypes.data) for name, data in self._weights.items()]
        self._library = load(machine.emit_object(code), symbols, imports)
        self._guard = _Guard(self._library["xb.guard"])
        self._top = ctypes.CFUNCTYPE(ctypes.c_int64)(self._library["xb.stack_pointer"])
        self._state = _State.from_address(self._library["xb.state"])
        self._printer = _Printer()
        self._state.print = self._callback = _Print(self._printer)
        self._lock = threading.Lock()

    def call(
        self, name: str, frame: bytearray, collect: Callable[[dict[int, Allocation]], T]
    ) -> T:
        """Run a function. `collect` is given the live allocations, by their address."""
        slots = (ctypes.c_char * len(frame)).from_buffer(frame)
        entry, printer = self._library[self._entries[name]], self._printer
        with self._lock:
            try:
                failure = self._guard(
                    entry, slots, _stack_limit(self._top()), self._places[name]
                )
            finally:
                live = self._take_allocations()
                error, printer.error = printer.error, None
            if failure and failure not in EXCEPTIONS:
                # Python drops an interrupt that arrives just as a callback begins.
                raise error or KeyboardInterrupt()
            printer.flush()
            if failure:
                text = b": ".join(
                    filter(None, (self._state.place, self._state.message))
                )
                raise EXCEPTIONS[failure](text.decode(errors="replace"))
            return collect(live)

    def _take_allocations(self) -> dict[int, Allocation]:
        live: dict[int, Allocation] = {}
        end, node = ctypes.addressof(self._state), self._state.next
        self._state.next = None
        while node not in (end, None):
            header = _Header.from_address(node)
            live[node + ctypes.sizeof(header)] = Allocation(header.raw)
            node = header.next
        return live
