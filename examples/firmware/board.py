"""
Builds firmware with Zig's C compiler, and runs it on an emulated board.

The board has read-only flash, RAM, a port to print to and a port to stop at. Zig brings
`memcpy` and its kin, the compiler's helpers and a part of libm. No C library is linked.
"""

import struct
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import unicorn
from unicorn import arm_const, riscv_const

HERE = Path(__file__).resolve().parent
# These agree with board.ld and board.c.
FLASH, FLASH_BYTES = 0x0800_0000, 2 << 20
RAM, RAM_BYTES, STACK_BYTES = 0x2000_0000, 512 << 10, 16 << 10
PORTS, SERIAL_PORT = 0x4000_0000, 0
PAINT = b"\xc5"
"""RAM starts out full of this byte, which shows later how deep the stack has been."""
MICROSECONDS_TO_RUN = 300_000_000


@dataclass(frozen=True)
class Core:
    options: str
    """What `xdsl-bufferize compile` is told."""
    zig_target: str
    zig_cpu: str
    suffix: str = ".o"

    @property
    def is_arm(self) -> bool:
        return self.zig_target.startswith("thumb")


_RV32IM = "riscv32-freestanding-none", "generic_rv32+m"
CORES = {
    "cortex-m4": Core(
        "--triple thumbv7em-none-eabihf --cpu cortex-m4",
        "thumb-freestanding-eabihf",
        "cortex_m4+vfp4d16sp",
    ),
    "rv32im": Core("--triple riscv32-unknown-elf", *_RV32IM),
    "rv32im-xdsl": Core("--target riscv", *_RV32IM, suffix=".s"),
}


@dataclass(frozen=True)
class Outcome:
    status: int
    printed: str
    flash_bytes: int
    variable_bytes: int
    stack_bytes: int
    instructions: int


def compile_model(
    core: Core, model: Path, name: str, folder: Path, options: Sequence[str]
) -> Path:
    """Write the model's header and its code into the folder, and return the code."""
    code = folder / f"{name}{core.suffix}"
    program = Path(sysconfig.get_path("scripts"), "xdsl-bufferize")
    command = [program, "compile", model, "--name", name]
    for output in (folder / f"{name}.h", code):
        subprocess.run(
            [*command, *core.options.split(), *options, "-o", output], check=True
        )
    return code


def link(core: Core, sources: Sequence[Path], folder: Path) -> Path:
    """Link C files and models with the board's start-up code, into an ELF file."""
    firmware = folder / "firmware.elf"
    command = [sys.executable, "-m", "ziglang", "cc", "-Os", "-Wall", "-Werror"]
    command += ["-target", core.zig_target, f"-mcpu={core.zig_cpu}"]
    command += ["-I", HERE, "-I", folder, "-T", HERE / "board.ld", "-Wl,-e,reset"]
    subprocess.run([*command, HERE / "board.c", *sources, "-o", firmware], check=True)
    return firmware


def _load(cpu: unicorn.Uc, elf: bytes) -> tuple[int, int, int]:
    """Program the flash, and return the entry and the bytes used of flash and RAM."""
    entry, table = struct.unpack_from("<II", elf, 24)
    entry_bytes, count = struct.unpack_from("<HH", elf, 42)
    flash_end, variables = FLASH, RAM + STACK_BYTES
    variables_end = variables
    for n in range(count):
        segment = struct.unpack_from("<6I", elf, table + n * entry_bytes)
        kind, offset, address, stored_at, stored_bytes, size = segment
        is_loaded = kind == 1
        if is_loaded and stored_bytes:
            cpu.mem_write(stored_at, elf[offset : offset + stored_bytes])
            flash_end = max(flash_end, stored_at + stored_bytes)
        if is_loaded and address >= variables:
            variables_end = max(variables_end, address + size)
    return entry, flash_end - FLASH, variables_end - variables


def _new_cpu(core: Core) -> unicorn.Uc:
    """Return a processor with its memory, and with the stack pointer set."""
    if core.is_arm:
        cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        cpu.reg_write(arm_const.UC_ARM_REG_SP, RAM + STACK_BYTES)
    else:
        cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        # This model has no floating-point unit.
        cpu.ctl_set_cpu_model(riscv_const.UC_CPU_RISCV32_SIFIVE_E31)
        cpu.reg_write(riscv_const.UC_RISCV_REG_SP, RAM + STACK_BYTES)
    cpu.mem_map(FLASH, FLASH_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
    cpu.mem_map(RAM, RAM_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
    cpu.mem_write(RAM, PAINT * RAM_BYTES)
    return cpu


def _instructions_in(code: bytes, core: Core) -> int:
    """Count instructions of 2 or 4 bytes. Their first two bytes tell which they are."""
    count = at = 0
    while at < len(code):
        is_long = code[at + 1] >= 0xE8 if core.is_arm else code[at] & 3 == 3
        at += 4 if is_long else 2
        count += 1
    return count


def run(core: Core, firmware: Path) -> Outcome:
    """Run until the program stops. A trap or a stray access raises `UcError`."""
    cpu = _new_cpu(core)
    entry, flash_bytes, variable_bytes = _load(cpu, firmware.read_bytes())
    printed, statuses, blocks = bytearray(), list[int](), Counter[tuple[int, int]]()

    def write_port(_cpu: object, port: int, _size: int, value: int, _: object) -> None:
        if port == SERIAL_PORT:
            printed.append(value & 0xFF)
        else:
            statuses.append(value)
            cpu.emu_stop()

    def enter_block(_cpu: object, address: int, size: int, _: object) -> None:
        blocks[address, size] += 1

    cpu.mmio_map(PORTS, 0x1000, None, None, write_port, None)
    cpu.hook_add(unicorn.UC_HOOK_BLOCK, enter_block)
    cpu.emu_start(entry, 0, timeout=MICROSECONDS_TO_RUN)
    if not statuses:
        raise TimeoutError("the firmware did not stop")
    stack_bytes = len(cpu.mem_read(RAM, STACK_BYTES).lstrip(PAINT))
    instructions = sum(
        times * _instructions_in(bytes(cpu.mem_read(*block)), core)
        for block, times in blocks.items()
    )
    return Outcome(
        statuses[0],
        printed.decode(),
        flash_bytes,
        variable_bytes,
        stack_bytes,
        instructions,
    )
