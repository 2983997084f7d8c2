"""`run` and `compile` with `--target riscv`, by executing what they make."""

import random
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from generator import RUNNABLE, program

from backend.riscv.riscv_runs import assert_like_interpreter, emulated, main_of, words
from xdsl_bufferize import BufferizationError, parse_module, riscv
from xdsl_bufferize.backend.riscv import spill_riscv_registers
from xdsl_bufferize.backend.riscv.emulator import emulate
from xdsl_bufferize.cli import main

pytest.importorskip("unicorn")
pytest.importorskip("ziglang")

EXAMPLES = sorted((Path(__file__).parents[4] / "examples/programs").glob("*/*.mlir"))
TYPES = ["i32", "f32", "i64", "f64", "i8"]
INDICES = [f"%c{n} = arith.constant {n} : index" for n in range(8)]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_prints_its_numbers(path, capsys):
    wanted = " ".join(re.findall("// EXPECT:(.*)", path.read_text())).split()
    assert main(["run", "--target", "riscv", str(path)]) == 0
    got = list(map(float, words(capsys.readouterr().out)))
    assert got == pytest.approx(list(map(float, wanted)), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_generated_program(seed):
    assert_like_interpreter(program(seed, RUNNABLE), "bufferize")


def listed(prefix, positions):
    return ", ".join(f"%{prefix}{n}" for n in positions)


def add(type):
    return "arith.addf" if type[0] == "f" else "arith.addi"


def distinct_values(types):
    """`%v0`, `%v1` and so on, which are not constants."""
    lines = []
    for n, type in enumerate(types):
        number = (
            f"{n}.25" if type[0] == "f" else (n << 33 if type == "i64" else 0) + n % 60
        )
        lines.append(f"%k{n} = arith.constant {number} : {type}")
        lines.append(f"%v{n} = {add(type)} %k{n}, %k{n} : {type}")
    return lines


def printed(prefix, types):
    return [f"vector.print %{prefix}{n} : {type}" for n, type in enumerate(types)]


def shuffled(types, rng, repeats=False):
    """For each position, another of the same type."""
    pools = {t: [n for n, each in enumerate(types) if each == t] for t in TYPES}
    if repeats:
        return [rng.choice(pools[type]) for type in types]
    for pool in pools.values():
        rng.shuffle(pool)
    return [pools[type].pop() for type in types]


@pytest.mark.parametrize(("count", "seed"), [(10, 0), (60, 2), (60, 3), (300, 4)])
def test_loop_carried_values_trade_places(count, seed):
    rng, types = random.Random(seed), TYPES * (count // 5)
    every, signature = range(count), ", ".join(types)
    carried = ", ".join(f"%a{n} = %v{n}" for n in every)
    sources = shuffled(types, rng, repeats=seed % 2)
    sums = [f"%s{n} = {add(types[n])} %a{n}, %v{n} : {types[n]}" for n in every[::3]]
    yielded = ", ".join(
        f"%{'a' if n % 3 or i % 2 else 's'}{n}" for i, n in enumerate(sources)
    )
    text = main_of(
        *INDICES,
        *distinct_values(types),
        f"{listed('r', every)} = scf.for %i = %c0 to %c3 step %c1",
        f"iter_args({carried}) -> ({signature}) {{",
        *sums,
        f"scf.yield {yielded} : {signature} }}",
        *printed("r", types),
    )
    assert_like_interpreter(text)


def test_local_values_outnumber_the_registers():
    types = TYPES * 20
    sums = [
        f"%s{n} = {add(t)} %v{n}, %v{95 - n // 5 * 5 + n % 5} : {t}"
        for n, t in enumerate(types)
    ]
    assert_like_interpreter(
        main_of(*distinct_values(types), *sums, *printed("s", types))
    )


@pytest.mark.parametrize("count", [45, 350])
def test_recursion_with_many_arguments_and_results(count):
    types = TYPES * (count // 5)
    every, signature = range(count), ", ".join(types)
    order, call = (
        shuffled(types, random.Random(count)),
        f"(index, {signature}) -> ({signature})",
    )
    parameters = ", ".join(f"%a{n}: {type}" for n, type in enumerate(types))
    turn = f"""func.func private @turn(%n: index, {parameters}) -> ({signature}) {{
      {INDICES[0]} {INDICES[1]}
      %done = arith.cmpi eq, %n, %c0 : index
      cf.cond_br %done, ^end, ^more
    ^end:
      return {listed("a", every)} : {signature}
    ^more:
      %m = arith.subi %n, %c1 : index
      {listed("r", every)} = func.call @turn(%m, {listed("a", order)}) : {call}
      %s0 = arith.addi %r0, %a0 : i32
      return %s0, {listed("r", every[1:])} : {signature}
    }}"""
    start = (
        f"{listed('r', every)} = func.call @turn(%c3, {listed('v', every)}) : {call}"
    )
    lines = [*INDICES, *distinct_values(types), start]
    assert_like_interpreter(
        main_of(*lines, *printed("r", types), *printed("v", types[:15]), beside=turn)
    )


def test_loop_with_two_entries_keeps_outer_values():
    text = """func.func @main() {
      %one = arith.constant 1 : i32
      %two = arith.addi %one, %one : i32
      %end = arith.constant 40 : i32
      %no = arith.cmpi eq, %one, %two : i32
      cf.cond_br %no, ^a(%one : i32), ^b(%two : i32)
    ^a(%x: i32):
      %y = arith.addi %x, %two : i32
      vector.print %y : i32
      cf.br ^b(%y : i32)
    ^b(%z: i32):
      %w = arith.muli %z, %two : i32
      %v = arith.addi %w, %z : i32
      vector.print %w : i32
      %more = arith.cmpi slt, %v, %end : i32
      cf.cond_br %more, ^a(%v : i32), ^end
    ^end:
      return
    }"""
    assert words(emulated(text)) == ["4", "8", "16", "26", "52"]


def test_nested_subview_adds_both_offsets():
    outer = "memref<4x4xi32, strided<[8, 1], offset: 18>>"
    inner = "memref<2x2xi32, strided<[8, 1], offset: 28>>"
    text = main_of(
        *INDICES,
        "%m = memref.get_global @numbers : memref<8x8xi32>",
        f"%a = memref.subview %m[2, 2] [4, 4] [1, 1] : memref<8x8xi32> to {outer}",
        f"%b = memref.subview %a[1, 2] [2, 2] [1, 1] : {outer} to {inner}",
        f"%x = memref.load %b[%c1, %c1] : {inner}",
        "vector.print %x : i32",
        beside="memref.global constant @numbers : memref<8x8xi32> = "
        f"dense<{[list(range(n, n + 8)) for n in range(0, 64, 8)]}>",
    )
    assert emulated(text) == "37\n"


@pytest.mark.parametrize("type", ["i8", "i16"])
def test_narrow_store_spares_its_neighbours(type):
    buffer = f"memref<6x{type}>"
    text = main_of(
        *INDICES,
        f"%m = memref.get_global @sevens : {buffer}",
        f"%k = arith.constant -2 : {type}",
        f"memref.store %k, %m[%c1] : {buffer}",
        "scf.for %i = %c0 to %c6 step %c1 {",
        f"%x = memref.load %m[%i] : {buffer}",
        f"vector.print %x : {type} }}",
        beside=f"memref.global @sevens : {buffer} = dense<7>",
    )
    assert words(emulated(text)) == ["7", "-2", "7", "7", "7", "7"]


@pytest.mark.parametrize(
    "source", ["memref.alloc()", "memref.alloca()", "memref.get_global @big"]
)
def test_large_offsets(source):
    buffer = "memref<1000x1000xf64>"
    text = main_of(
        *INDICES,
        "%last = arith.constant 999 : index",
        f"%m = {source} : {buffer}",
        "%a = arith.constant 1.5 : f64",
        "%b = arith.constant 2.5e200 : f64",
        f"memref.store %a, %m[%c0, %c0] : {buffer}",
        f"memref.store %b, %m[%last, %last] : {buffer}",
        f"%x = memref.load %m[%c0, %c0] : {buffer}",
        "vector.print %x : f64",
        f"%y = memref.load %m[%last, %last] : {buffer}",
        "vector.print %y : f64",
        beside=f'memref.global "private" @big : {buffer} = uninitialized',
    )
    assert emulated(text) == "1.5\n2.5e+200\n"


@pytest.mark.parametrize("jump_reach", [1 << 20, 1 << 12])
def test_far_branches(jump_reach, monkeypatch):
    monkeypatch.setattr(spill_riscv_registers, "JUMP_REACH", jump_reach)
    steps = [f"%x{n + 1} = arith.addi %x{n}, %i : index" for n in range(1200)]
    text = main_of(
        *INDICES,
        "scf.for %i = %c0 to %c3 step %c1 {",
        "%x0 = arith.addi %i, %c1 : index",
        "%skip = arith.cmpi eq, %i, %c1 : index",
        "scf.if %skip {} else {",
        *steps,
        "vector.print %x1200 : index }}",
    )
    assert words(emulated(text)) == ["1", "2403"]
    has_jump = "jump" in riscv.assembly(text, "")
    assert has_jump == (jump_reach < 1 << 20)


def test_any_name_is_a_function_name():
    names = ["expf", "a0", "f1", '"a b"', '"a.b"', "a_b", '"x\\0Aebreak"', "exp"]
    body = "(%x: f32) -> f32 { %y = math.exp %x : f32 %z = arith.addf %x, %y : f32 return %z : f32 }"
    lines = ["%x = arith.constant 0.0 : f32"]
    for n, name in enumerate(names):
        lines += [
            f"%r{n} = func.call @{name}(%x) : (f32) -> f32",
            f"vector.print %r{n} : f32",
        ]
    beside = "\n".join(f"func.func @{name}{body}" for name in names)
    assert words(emulated(main_of(*lines, beside=beside))) == ["1"] * len(names)


def test_freed_memory_is_used_again():
    text = main_of(
        *INDICES,
        "scf.for %i = %c0 to %c7 step %c1 {",
        "%m = memref.alloc() : memref<600000000xi8>",
        "memref.dealloc %m : memref<600000000xi8> }",
        "vector.print %c7 : index",
    )
    assert emulated(text) == "7\n"


def test_dynamic_allocas_outlive_calls():
    text = main_of(
        *INDICES,
        "%a = memref.alloca(%c3) : memref<?xindex>",
        "%b = memref.alloca(%c5) {alignment = 256} : memref<?xindex>",
        "memref.store %c6, %a[%c0] : memref<?xindex>",
        "memref.store %c7, %b[%c4] : memref<?xindex>",
        "func.call @show(%a, %c0) : (memref<?xindex>, index) -> ()",
        "func.call @show(%b, %c4) : (memref<?xindex>, index) -> ()",
        "%p = memref.extract_aligned_pointer_as_index %b : memref<?xindex> -> index",
        "vector.print %p : index",
        beside="""func.func @show(%m: memref<?xindex>, %i: index) {
          %x = memref.load %m[%i] : memref<?xindex>
          vector.print %x : index
          return
        }""",
    )
    first, second, address = map(int, words(emulated(text)))
    assert (first, second, address % 256) == (6, 7, 0)


def test_index_wraps_at_32_bits():
    text = main_of(
        "%a = arith.constant 65537 : index",
        "%b = arith.muli %a, %a : index",
        "%c = arith.constant -1 : index",
        "vector.print %b : index",
        "vector.print %c : index",
    )
    assert words(emulated(text)) == ["131073", "4294967295"]


BESIDE = """
func.func private @nowhere()
memref.global constant @fixed : memref<1xindex> = dense<1>
memref.global @elsewhere : memref<1xindex>
"""
STORE = "memref.store %c1, %m[%c0] : memref<{0}xindex>"
FAILURES = {
    '%f = arith.constant false cf.assert %f, "no luck"': "in.mlir:3:27: error: no luck",
    "%q = arith.divsi %c1, %c0 : index vector.print %q : index": "in.mlir:3:6: error: division by zero",
    "func.call @main() : () -> ()": "stack overflow",
    "%m = memref.alloca() : memref<500000000xindex>" + STORE.format(500000000): "out of memory",
    "%m = memref.alloc() : memref<500000000xindex>" + STORE.format(500000000): "out of memory",
    "%k = arith.constant 65535 : index %n = arith.addi %k, %c1 : index %m = memref.alloc(%n, %n) : memref<?x?xi8>": "2 GiB or more",
    "%n = arith.subi %c0, %c1 : index %m = memref.alloca(%n) : memref<?xi8>": "a size is negative",
    "%m = memref.alloc() : memref<1xi8>" + " memref.dealloc %m : memref<1xi8>" * 2: "not allocated",
    "%m = memref.get_global @fixed : memref<1xindex>" + STORE.format(1): "a constant global is written",
    "%m = memref.get_global @elsewhere : memref<1xindex>": "@elsewhere is declared but not defined",
    "func.call @nowhere() : () -> ()": "in.mlir:3:1: error: @nowhere is declared but not defined",
    "%x = arith.constant 2147483648 : index": "arith.constant for this target: 2147483648 does not fit",
    "%x = arith.constant dense<[1, 4294967296]> : vector<2xindex>": "4294967296 does not fit",
    "%m = memref.alloc() : memref<65536x65536xi8>": "memref.alloc for this target: 4294967296 does not fit",
    "%m = memref.alloc() : memref<1073741824xf32>": "memref.alloc for this target: 4294967296 does not fit",
    "%x = arith.constant 1.0 : f16 vector.print %x : f16": "arith.constant with f16",
}  # fmt: skip


@pytest.mark.parametrize("body", FAILURES, ids=FAILURES.values())
def test_failure_is_one_clean_message(body, tmp_path, capsys):
    text = main_of(" ".join(INDICES[:2]), body, beside=BESIDE)
    (path := tmp_path / "in.mlir").write_text(text)
    assert main(["run", "--target", "riscv", "-p", "", str(path)]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert FAILURES[body] in message


SEVENS = main_of(
    "%t = arith.constant dense<7> : tensor<2xi32>",
    "%i = arith.constant 1 : index",
    "%x = tensor.extract %t[%i] : tensor<2xi32>",
    "vector.print %x : i32",
)


def test_python_takes_text_or_a_module_that_stays_as_it_is():
    module = parse_module(SEVENS)
    before = str(module)
    assert riscv.run(SEVENS) == riscv.run(module) == "7\n"
    assert riscv.assembly(SEVENS) == riscv.assembly(module)
    assert str(module) == before
    with pytest.raises(BufferizationError, match="bufferize"):
        riscv.assembly(module, "")
    with pytest.raises(TypeError, match=r"expected MLIR text.* not PosixPath"):
        riscv.run(EXAMPLES[0])


def test_a_failed_run_keeps_what_was_printed():
    text = SEVENS.replace(
        "return", '%f = arith.constant false cf.assert %f, "no" return'
    )
    with pytest.raises(riscv.EmulationError, match="<input>:6:27: error: no") as failed:
        riscv.run(text)
    assert failed.value.output == "7\n"


def test_wide_index_in_a_global_is_refused(tmp_path, capsys):
    text = "memref.global @g : memref<2xindex> = dense<[1, 4294967297]>"
    (path := tmp_path / "in.mlir").write_text(text)
    assert main(["compile", "--target", "riscv", "-p", "", str(path)]) == 1
    assert "memref.global for this target: 4294967297" in capsys.readouterr().err


def test_only_run_needs_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "unicorn", None)
    assert main(["compile", "--target", "riscv", str(EXAMPLES[-1])]) == 0
    assert main(["run", "--target", "riscv", str(EXAMPLES[-1])]) == 1
    assert capsys.readouterr().err.endswith("pip install 'xdsl-bufferize[riscv]'\n")


@pytest.mark.parametrize(("type_", "wanted"), [("ui8", b"200"), ("si8", b"-56")])
def test_a_narrow_result_fills_its_register_as_c_expects(type_, wanted):
    kernel = riscv.assembly(f"""func.func @first(%m: memref<{type_}>) -> {type_} {{
      %x = memref.load %m[] : memref<{type_}>
      return %x : {type_}
    }}""")
    caller = """.section .rodata; byte: .byte 200; .text; .globl main; .p2align 2
    main: mv s1, ra; la a1, byte; call first; srai a1, a0, 31; mv ra, s1; tail __xb_print_i64"""
    printed = bytearray()
    emulate(f"{kernel}\n{caller}\n", [], printed.extend)
    assert printed == wanted


def test_each_pass_reads_what_the_last_one_printed():
    (path,) = (path for path in EXAMPLES if path.stem == "for-yields-swapped-buffers")
    text, opt = path.read_text(), Path(sys.executable).with_name("xdsl-opt")
    for options in (
        "-p bufferize,lower-to-loops{index-bits=32},lower-loops-to-branches,convert-branches-to-riscv",
        "-p spill-riscv-registers",
        "-p riscv-allocate-registers -t riscv-asm",
    ):
        text = subprocess.check_output([opt, *options.split()], input=text, text=True)
    whole = [opt, "-p", "bufferize,lower-to-riscv", "-t", "riscv-asm", path]
    assert text == subprocess.check_output(whole, text=True)


# A start and a runtime that needs no C library. It writes each float's four bytes.
FREESTANDING = """
  .globl _start, __xb_alloc, __xb_free, __xb_print_f32, __xb_print_byte
_start:
  call main
  li a0, 0
  li a7, 93
  ecall
__xb_alloc:
  lw t0, used
  add t1, t0, a0
  addi t1, t1, 63
  andi t1, t1, -64
  sw t1, used, t2
  la a0, heap
  add a0, a0, t0
__xb_free:
__xb_print_byte:
  ret
__xb_print_f32:
  la a1, number
  fsw fa0, 0(a1)
  li a0, 1
  li a2, 4
  li a7, 64
  ecall
  ret
  .bss
  .balign 64
heap: .zero 1000000
used: .zero 4
number: .zero 4
"""


def test_gnu_tools_build_the_assembly_for_qemu(tmp_path):
    names = ("riscv64-linux-gnu-as", "riscv64-linux-gnu-ld", "qemu-riscv32")
    assembler, linker, qemu = (
        shutil.which(n) or pytest.skip(f"needs {n}") for n in names
    )
    (path,) = (path for path in EXAMPLES if path.stem == "wave-leapfrog")
    assert (
        main(["compile", "--target", "riscv", str(path), "-o", str(tmp_path / "a.s")])
        == 0
    )
    (tmp_path / "b.s").write_text(FREESTANDING)
    for command in (
        f"{assembler} -march=rv32imfd -mabi=ilp32d a.s -o a.o",
        f"{assembler} -march=rv32imfd -mabi=ilp32d b.s -o b.o",
        f"{linker} -m elf32lriscv --no-relax a.o b.o -o image",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    output = subprocess.check_output([qemu, tmp_path / "image"])
    wanted = " ".join(re.findall("// EXPECT:(.*)", path.read_text())).split()
    got = [number for (number,) in struct.iter_unpack("<f", output)]
    assert got == pytest.approx(list(map(float, wanted)), rel=1e-4)
