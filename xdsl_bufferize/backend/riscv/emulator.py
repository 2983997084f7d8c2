"""
Assembles and links a program with Zig's clang and lld, and runs it on Unicorn.

Each library function is a stub of one `ret` instruction. A hook on its address runs the
Python function of `host.py` first.
"""

import struct
import subprocess
import sys
from bisect import bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Attribute

from xdsl_bufferize.backend import MissingExtraError
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.host import EmulationError, Heap, library

# The stack comes first and nothing lies above 2 GiB, so that no step past the end of
# the stack, however long, lands in other memory.
_STACK = range(0x0400_0000, 0x0800_0000)
_STUBS = range(0x0900_0000, 0x0900_1000)
_IMAGE = range(0x1000_0000, 0x3000_0000)
_HEAP = range(0x4000_0000, 0x8000_0000)
_PAGE = 0x1000
_ROOM_FOR_RESULTS = 0x10000
_RET = struct.pack("<I", 0x00008067)
_FLOATS_ON = 0x6000
"""These bits of `mstatus` enable the F and D extensions."""
_NAN_BOX = 0xFFFF_FFFF << 32
"""An f32 in a 64-bit float register has all its upper bits set."""

_STUB_OF = {name: _STUBS.start + 4 * n for n, name in enumerate(abi.LIBRARY)}
_LINKER_SCRIPT = f"""
SECTIONS {{
  . = {_IMAGE.start};
  .text : {{ LONG(main) LONG(xb.constants) LONG(xb.variables) LONG(xb.end) *(.text) }}
  . = ALIGN({_PAGE}); xb.constants = .;
  .rodata : {{ *(.places) *(.rodata) }}
  . = ALIGN({_PAGE}); xb.variables = .;
  .data : {{ *(.data) }}
  .bss : {{ *(.bss) }}
  . = ALIGN({_PAGE}); xb.end = .;
}}
ASSERT(xb.end <= {_IMAGE.stop}, "code and globals take over {len(_IMAGE) >> 20} MiB")
""" + "".join(f"{name} = {address};\n" for name, address in _STUB_OF.items())


def require_extra() -> None:
    """Say what to install if the emulator or the assembler is missing."""
    if missing := [name for name in ("unicorn", "ziglang") if find_spec(name) is None]:
        raise MissingExtraError(
            f"error: running on RISC-V needs {' and '.join(missing)}: "
            "pip install 'xdsl-bufferize[riscv]'"
        )


def _link(assembly: str) -> bytes:
    """
    Assemble and link, and return the program's memory image. It starts with the
    addresses of `main`, the constants, the variables and its own end.
    """
    commands = (
        "clang --target=riscv32 -march=rv32imfd -mabi=ilp32d -mno-relax -c program.s",
        "ld.lld -T layout.ld -e main --oformat=binary program.o -o program",
    )
    with TemporaryDirectory() as directory:
        Path(directory, "program.s").write_text(assembly, encoding="utf-8")
        Path(directory, "layout.ld").write_text(_LINKER_SCRIPT, encoding="utf-8")
        for command in commands:
            done = subprocess.run(
                [sys.executable, "-m", "ziglang", *command.split()],
                cwd=directory,
                capture_output=True,
                text=True,
            )
            if done.returncode:
                message = f"error: cannot build the program:\n{done.stderr.rstrip()}"
                raise EmulationError(message)
        return Path(directory, "program").read_bytes()


class _Machine:
    """
    An emulated CPU with one program loaded. `places` has the source position of each
    run of instructions, and `write` takes what the program prints.
    """

    def __init__(
        self, image: bytes, places: Sequence[str], write: Callable[[bytes], object]
    ) -> None:
        unicorn: Any = import_module("unicorn")
        self.unicorn, self.names = unicorn, import_module("unicorn.riscv_const")
        self.cpu = cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        self.main, constants, variables, end = struct.unpack_from("<4I", image)
        self.places = places
        self.starts = struct.unpack_from(
            f"<{len(places)}I", image, constants - _IMAGE.start
        )
        """The address at which each run of instructions starts."""
        read = unicorn.UC_PROT_READ
        code, data = read | unicorn.UC_PROT_EXEC, read | unicorn.UC_PROT_WRITE
        for span, rights in (
            (_STACK, data),
            (_STUBS, code),
            (range(_IMAGE.start, constants), code),
            (range(constants, variables), read),
            (range(variables, end), data),
            (_HEAP, data),
        ):
            if span:
                cpu.mem_map(span.start, len(span), rights)
        cpu.mem_write(_IMAGE.start, image)
        cpu.mem_write(_STUBS.start, _RET * (len(_STUBS) // len(_RET)))
        self.functions = library(Heap(_HEAP.start, _HEAP.stop), write, self.string_at)
        self.stubs = {address: name for name, address in _STUB_OF.items()}
        cpu.hook_add(
            unicorn.UC_HOOK_CODE, self.call, begin=_STUBS.start, end=max(self.stubs)
        )
        cpu.hook_add(unicorn.UC_HOOK_MEM_INVALID, self.bad_access)
        self.bad_address: int | None = None

    def get(self, register: str) -> int:
        return self.cpu.reg_read(getattr(self.names, f"UC_RISCV_REG_{register}"))

    def set(self, register: str, bits: int) -> None:
        self.cpu.reg_write(getattr(self.names, f"UC_RISCV_REG_{register}"), bits)

    def failure(self, address: int, message: str) -> EmulationError:
        """
        Return an error with the source position of the instruction at this address.
        """
        place = self.places[max(bisect_right(self.starts, address) - 1, 0)]
        return EmulationError(f"{place}: {message}")

    def string_at(self, address: int) -> str:
        """Read a C string from the program's memory."""
        text = bytearray()
        while (byte := self.cpu.mem_read(address + len(text), 1)) != b"\0":
            text += byte
        return text.decode(errors="replace")

    def arguments(self, types: tuple[Attribute, ...]) -> list[float]:
        """Read a library function's arguments from the registers."""
        words = (self.get(f"A{n}") for n in range(8))
        floats = (self.get(f"FA{n}").to_bytes(8, "little") for n in range(8))
        found: list[float] = []
        for type_ in types:
            if type_ in (f32, f64):
                found += struct.unpack("<f4x" if type_ == f32 else "<d", next(floats))
            else:
                low = next(words)
                found.append(
                    low | next(words) << 32 if abi.bits_of(type_) > 32 else low
                )
        return found

    def call(self, _cpu: object, address: int, *_: object) -> None:
        """
        Run the library function whose stub was reached, and set its result registers.
        """
        inputs, outputs = abi.LIBRARY[name := self.stubs[address]]
        try:
            result = self.functions[name](*self.arguments(inputs))
        except EmulationError as error:
            if name == runtime.FAIL:
                raise
            raise self.failure(self.get("RA") - 1, str(error)) from None
        if outputs == (f32,):
            self.set("FA0", _NAN_BOX | int(np.float32(result).view(np.uint32)))
        elif outputs == (f64,):
            self.set("FA0", int(np.float64(result).view(np.uint64)))
        elif outputs:
            self.set("A0", result & 0xFFFF_FFFF)
            self.set("A1", result >> 32 & 0xFFFF_FFFF)

    def bad_access(self, _cpu: object, _kind: int, address: int, *_: object) -> bool:
        """Remember the first invalid address. Returning False stops the emulation."""
        if self.bad_address is None:
            self.bad_address = address
        return False

    def run(self) -> None:
        """Run `main` to its end, and turn a fault into an `EmulationError`."""
        finish = _STUBS.stop - len(_RET)
        self.set("MSTATUS", _FLOATS_ON)
        self.set("SP", _STACK.stop - _ROOM_FOR_RESULTS)
        self.set("RA", finish)
        try:
            with np.errstate(all="ignore"):
                self.cpu.emu_start(self.main, finish)
        except self.unicorn.UcError as error:
            if self.get("SP") not in _STACK:
                cause = f"stack overflow: the stack has {len(_STACK) >> 20} MiB"
            elif self.bad_address is not None:
                cause = f"invalid memory access at {self.bad_address:#x}"
            else:
                cause = f"the program faulted: {error}"
            raise self.failure(self.get("PC"), f"error: {cause}") from None


def emulate(
    assembly: str, places: Sequence[str], write: Callable[[bytes], object]
) -> None:
    """Run the function `main`, and give `write` what it prints."""
    machine = _Machine(_link(assembly), places, write)
    # Only a thread that is not emulating can take a KeyboardInterrupt.
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(machine.run)
        try:
            running.result()
        finally:
            while not running.done():
                machine.cpu.emu_stop()
                wait([running], 0.01)
