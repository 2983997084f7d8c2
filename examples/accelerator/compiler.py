"""
A compiler for a made-up accelerator with no heap. Its matrix unit works only on tiles
in a 3 KiB scratchpad, "L1", which a DMA engine fills and empties.

    python examples/accelerator/compiler.py
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, ModuleOp, NoneAttr, StringAttr, TensorType
from xdsl.ir import Dialect, Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, opt_result_def

from xdsl_bufferize import (
    Allocator,
    Layouts,
    Model,
    bufferize,
    new_context,
    parse_module,
    register_model,
)
from xdsl_bufferize.effects import Effect, Read, Write
from xdsl_bufferize.interpreter import Machine, Value, destination, interpret, semantics

L1 = StringAttr("L1")
L1_BYTES = 3 * 1024


@irdl_op_definition
class MatmulOp(IRDLOperation):
    """`c + a * b`. On memrefs it has no result, and updates `c`."""

    name = "npu.matmul"
    a = operand_def(TensorType | MemRefType)
    b = operand_def(TensorType | MemRefType)
    c = operand_def(TensorType | MemRefType)
    result = opt_result_def(TensorType)
    assembly_format = "operands attr-dict `:` type(operands) (`->` type($result)^)?"


@irdl_op_definition
class DmaOp(IRDLOperation):
    name = "npu.dma"
    source = operand_def(MemRefType)
    target = operand_def(MemRefType)
    assembly_format = "$source `to` $target attr-dict `:` type(operands)"


class Matmul(Model[MatmulOp]):
    def effects(self, op: MatmulOp) -> Iterable[Effect]:
        return [Read(0), Read(1), Write(2, op.result, reads=True)]

    def operand_type(self, op: MatmulOp, index: int, layouts: Layouts) -> MemRefType:
        """A tile that is anywhere else gets copied into the scratchpad."""
        tile = op.operands[index].type
        return MemRefType(tile.element_type, tile.shape, NoneAttr(), L1)


class Dma(Allocator):
    def copy(self, op: memref.CopyOp) -> Sequence[Operation] | None:
        """Copies within one memory stay as they are."""
        if op.source.type.memory_space == op.destination.type.memory_space:
            return None
        return [DmaOp(operands=[op.source, op.destination])]


@semantics("npu.matmul")
def matmul(machine: Machine, op: Operation, operands: list[Value]) -> Sequence[Value]:
    a, b, c = (operand.read().data for operand in operands)
    out = destination(operands[2])
    out.write(..., c + a @ b)
    return [out] if op.results else []


@semantics("npu.dma")
def dma(machine: Machine, op: Operation, operands: list[Value]) -> Sequence[Value]:
    source, target = operands
    target.write(..., source.read())
    return []


register_model(MatmulOp, Matmul())


def compile_program(path: Path, scratchpad_bytes: int = L1_BYTES) -> ModuleOp:
    ctx = new_context()
    ctx.load_dialect(Dialect("npu", [MatmulOp, DmaOp]))
    module = parse_module(path.read_text(), name=path.name, ctx=ctx)
    limit = (f"L1:{scratchpad_bytes}",)
    bufferize(module, static_memory=True, memory_limit=limit, allocator=Dma())
    return module


def main() -> None:
    module = compile_program(Path(__file__).with_name("program.mlir"))
    print(module)
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 64, 64)).astype(np.float32)
    run = interpret(module, "matmul", [a, b])
    np.testing.assert_array_equal(run.results[0].data, a @ b)
    print(f"// It gives NumPy's numbers, with {run.counts.allocations} allocations.")


if __name__ == "__main__":
    main()
