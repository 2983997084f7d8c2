"""Turns the llvm dialect into optimized LLVM IR and object code, with llvmlite."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, f32, f64

from xdsl_bufferize.backend import MissingExtraError
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.llvm.libc import compare_exchange_name
from xdsl_bufferize.backend.llvm.scalars import C_MATH
from xdsl_bufferize.dialects.dense import repeats_of
from xdsl_bufferize.utils.options import OptionError
from xdsl_bufferize.utils.progress import doing

_INTERLEAVED = 4
"""A loop that evaluates a polynomial works on this many vectors at once."""
LARGE_TABLE = 128
"""A global of more bytes than this is emitted as raw bytes, not as numbers."""


def llvmlite(module: str = "llvmlite.binding") -> Any:
    """
    Import a module that needs llvmlite, or say how to install it. The result is
    untyped, since llvmlite has no annotations.
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("llvmlite"):
            raise
        raise MissingExtraError(
            "error: the LLVM target needs llvmlite: pip install 'xdsl-bufferize[llvm]'"
        ) from None


def llvm_target(triple: str | None) -> Any:
    """Return LLVM's back end for a triple. Without one, it is that of this machine."""
    binding = llvmlite()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        return binding.Target.from_triple(triple or binding.get_process_triple())
    except RuntimeError:
        raise OptionError(f"error: LLVM knows no target for '{triple}'") from None


def target_machine(level: int = 3) -> Any:
    """Return LLVM's code generator for this machine, with all its CPU's features."""
    target, binding = llvm_target(None), llvmlite()
    cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features()
    return target.create_target_machine(cpu, features.flatten(), level, "pic", "small")


def vector_bits(triple: str | None = None) -> int:
    """
    Return the vector width that kernels should use on the target. AArch64's registers
    have 128 bits, and are used in pairs.
    """
    binding = llvmlite()
    if (triple or binding.get_process_triple()).startswith(("aarch64", "arm64")):
        return 256
    features: dict[str, bool] = {} if triple else binding.get_host_cpu_features()
    if features.get("avx512f"):
        return 512
    return 256 if features.get("avx") else 128


def has_fma(triple: str | None = None) -> bool:
    """Whether the target has an instruction for a fused multiply-add."""
    binding = llvmlite()
    if (triple or binding.get_process_triple()).startswith(
        ("aarch64", "arm64", "riscv64")
    ):
        return True
    return triple is None and bool(binding.get_host_cpu_features().get("fma"))


def has_vnni() -> bool:
    """Whether this machine has dot products of bytes, on its widest vectors."""
    features = llvmlite().get_host_cpu_features()
    return bool(features.get("avx512vnni" if features.get("avx512f") else "avxvnni"))


def _mark_independent(module: Any, blocks: Iterable[Any]) -> None:
    """Tell LLVM that these one-block loops need no test for overlap to vectorize."""
    values = llvmlite("llvmlite.ir.values")

    class Distinct(values.MDValue):
        """A metadata node that is never merged with an equal one, as loop IDs need."""

        def descr(self, buf: list[str]) -> None:
            buf.append("distinct ")
            values.MDValue.descr(self, buf)

        __eq__, __hash__ = object.__eq__, object.__hash__

    for block in blocks:
        group: Any = Distinct(module, [], str(len(module.metadata)))
        fact = module.add_metadata(["llvm.loop.parallel_accesses", group])
        loop: Any = Distinct(module, [], str(len(module.metadata)))
        loop.operands = (loop, fact)
        callees = (each.callee for each in block.instructions if each.opname == "call")
        if any("alwaysinline" in getattr(each, "attributes", ()) for each in callees):
            # A polynomial is one long chain of dependent steps. Several chains side by
            # side keep the processor busy.
            count = llvmlite("llvmlite.ir").IntType(32)(_INTERLEAVED)
            loop.operands += (
                module.add_metadata(["llvm.loop.interleave.count", count]),
            )
        block.terminator.set_metadata("llvm.loop", loop)
        for instruction in block.instructions:
            if instruction.opname in ("load", "store"):
                instruction.set_metadata("llvm.access.group", group)


def _define_atomics(module: Any) -> None:
    """Give each libatomic function that the module calls a body with a `cmpxchg`."""
    for size in runtime.COMPARE_EXCHANGE:
        if function := module.globals.get(compare_exchange_name(size)):
            # On a core without atomics, LLVM makes `cmpxchg` a call of the old name.
            function.name = f"xb.compare_exchange.{size}"
            function.linkage = "internal"
            address, expected_at, new, *_ = function.args
            builder = llvmlite("llvmlite.ir").IRBuilder(function.append_basic_block())
            expected = builder.load(expected_at, typ=new.type)
            outcome = builder.cmpxchg(address, expected, new, "seq_cst")
            builder.store(builder.extract_value(outcome, 0), expected_at)
            builder.ret(builder.extract_value(outcome, 1))


def _take_tables(module: ModuleOp) -> dict[llvm.GlobalOp, tuple[bytes, int]]:
    """
    Remove the data from large globals, and return it.

    Each global gets a pattern of little-endian bytes, and how often that repeats.
    """
    tables: dict[llvm.GlobalOp, tuple[bytes, int]] = {}
    for op in module.ops:
        data = op.properties.get("value")
        if isinstance(op, llvm.GlobalOp) and isinstance(data, DenseIntOrFPElementsAttr):
            pattern, count = repeats_of(data.data) or (data.data.data, 1)
            if len(pattern) * count > LARGE_TABLE:
                tables[op] = pattern, count
                del op.properties["value"]
    return tables


def _complete_global(
    op: llvm.GlobalOp, variable: Any, table: tuple[bytes, int] | None
) -> None:
    """Give an emitted global its alignment, its linkage and the data of its table."""
    ir = llvmlite("llvmlite.ir")
    variable.align = op.alignment.value.data if op.alignment else None
    if table is not None:
        pattern, count = table
        variable.value_type = ir.ArrayType(ir.IntType(8), len(pattern) * count)
        # None becomes `zeroinitializer`, so zeros are not spelled out.
        data = bytearray(pattern * count) if any(pattern) else None
        variable.initializer = variable.value_type(data)
        variable.align = max(variable.align or 0, 16)
    if variable.linkage == "external":
        variable.linkage = ""


def _add_attributes(op: llvm.FuncOp, function: Any) -> None:
    """Give an emitted function its linkage and its attributes."""
    for name in (name for each in op.res_attrs or () for name in each.data):
        function.return_value.add_attribute(name.removeprefix("llvm."))
    if not op.body.blocks:
        if op.sym_name.data in C_MATH and op.function_type.output in (f32, f64):
            # LLVM would fold a call on constants, to other bits than libm gives.
            for name in ("nobuiltin", "nounwind", "readnone"):
                function.attributes.add(name)
        return
    function.attributes.add("nounwind")
    if op.linkage.linkage.data == "internal":
        function.linkage = "internal"
    if op.no_inline:
        function.attributes.add("noinline")
    if runtime.ALWAYS_INLINE in op.attributes:
        function.attributes.add("alwaysinline")


def _independent_loops(op: llvm.FuncOp, function: Any) -> list[Any]:
    """Return the emitted blocks that are whole loops with independent iterations."""
    return [
        emitted
        for block, emitted in zip(op.body.blocks, function.blocks, strict=True)
        if (last := block.last_op) is not None
        and runtime.INDEPENDENT in last.attributes
        and last.successors[0] is block
    ]


def emit(module: ModuleOp, machine: Any) -> Any:
    """
    Convert a module to llvmlite's IR. The module cannot be used afterwards.

    xDSL does the conversion. It drops alignments, linkage, attributes and the marks on
    loops, so those are added afterwards.
    """
    # A large table is far quicker to emit as bytes than as numbers.
    little_endian = str(machine.target_data).startswith("e")
    tables = _take_tables(module) if little_endian else {}
    made = llvmlite("xdsl.backend.llvm.convert").convert_module(
        module,
        fallback_target_triple=machine.triple,
        data_layout=str(machine.target_data),
    )
    loops: list[Any] = []
    for op in module.ops:
        if isinstance(op, llvm.GlobalOp) and (op.value is not None or op in tables):
            _complete_global(op, made.get_global(op.sym_name.data), tables.get(op))
        elif isinstance(op, llvm.FuncOp):
            function = made.get_global(op.sym_name.data)
            _add_attributes(op, function)
            loops += _independent_loops(op, function)
    _mark_independent(made, loops)
    _define_atomics(made)
    return made


def parsed(machine: Any, text: str, context: Any = None) -> Any:
    """Parse and verify the text of LLVM IR, as a module for this target."""
    binding = llvmlite()
    module = binding.parse_assembly(
        text, binding.create_context() if context is None else context
    )
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


@doing("optimizing with LLVM")
def optimize(module: Any, machine: Any, level: int, unroll: bool = False) -> None:
    """Run LLVM's standard pipeline on the module, at this optimization level."""
    binding = llvmlite()
    options = binding.PipelineTuningOptions(speed_level=level)
    options.slp_vectorization = level > 1
    # Unrolling comes before the vectorizer and takes short loops from it. That makes
    # most programs slower to run, and several times slower to compile.
    options.loop_unrolling = unroll
    with (
        options,
        binding.create_pass_builder(machine, options) as builder,
        builder.getModulePassManager() as passes,
    ):
        passes.run(module, builder)
