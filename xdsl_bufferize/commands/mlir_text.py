"""The text that callers of `mlir-opt` send, and the text that they expect back."""

from typing import Any

from xdsl.dialects.bufferization import ToBufferOp
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.printer import Printer

from xdsl_bufferize.compat.patching import assign
from xdsl_bufferize.ir.read.source import SourceParser

_TO_MEMREF = "bufferization.to_memref"


class CallerParser(SourceParser):
    """Also reads `to_memref`, which is the only name that xDSL before 0.55 knows."""

    has_seen_to_memref = False

    def _get_op_by_name(self, name: str) -> type[Operation]:
        if name == _TO_MEMREF:
            self.has_seen_to_memref, name = True, ToBufferOp.name
        return super()._get_op_by_name(name)


def rename_to_memref(module: ModuleOp) -> None:
    """
    Give each `to_buffer` its older name. After this the module can only be printed.
    """
    for op in module.walk():
        if isinstance(op, ToBufferOp):
            assign(op, "name", _TO_MEMREF)


class NumberingPrinter(Printer):
    """
    Prints the generic form with the names that MLIR gives. Those are unique in the
    module: all values of a region are numbered first, and then its inner regions, from
    the last to the first. The results of one op share a number, as `%7#0` and `%7#1`.
    """

    def __init__(self, module: ModuleOp, **options: Any) -> None:
        super().__init__(print_generic_format=True, **options)
        self._values = self._arguments = 0
        self._labels: dict[Block, str] = {}
        waiting = list(module.regions)
        while waiting:
            region = waiting.pop()
            self._number(region)
            waiting += (r for b in region.blocks for op in b.ops for r in op.regions)

    def _number(self, region: Region) -> None:
        for position, block in enumerate(region.blocks):
            self._labels[block] = f"bb{position}"
            for argument in block.args:
                if position == 0:
                    self._ssa_values[argument] = f"arg{self._arguments}"
                    self._arguments += 1
                else:
                    self._name_together([argument])
            for op in block.ops:
                if op.results:
                    self._name_together(list(op.results))

    def _name_together(self, values: list[SSAValue]) -> None:
        for index, value in enumerate(values):
            suffix = f"#{index}" if len(values) > 1 else ""
            self._ssa_values[value] = f"{self._values}{suffix}"
        self._values += 1

    def _get_block_name(self, block: Block) -> str:
        return self._labels[block]

    def _print_results(self, op: Operation) -> None:
        if len(op.results) > 1:
            number = self._ssa_values[op.results[0]].partition("#")[0]
            self.print_string(f"%{number}:{len(op.results)} = ")
        else:
            super()._print_results(op)
