"""Builds kernels: private functions that work on raw addresses and indices."""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, func, ptr, scf
from xdsl.dialects.builtin import FunctionType, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.kernels.size_bounds import is_below
from xdsl_bufferize.ir.build.constant_globals import SymbolNames
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.ir.queries import constant_of, trip_count
from xdsl_bufferize.value_types.slices import Index

_WORD = 8
"""An entry of a table of indices takes this many bytes."""
_MIN_SHARED_CYCLES = 1 << 15
"""The runtime gives no part of a call that takes fewer cycles to another thread."""
_MAX_ANNOUNCED_CYCLES = 1 << 30
"""This is enough work for any number of threads, and it fits in every `index`."""


class KernelBuilder(ScalarBuilder):
    constants: dict[tuple[Block, int], SSAValue] | None = None
    """
    If this cache is set, each block gets each index constant only once. That matters
    because a model's calls pass thousands of numbers.
    """

    def index(self, index: Index) -> SSAValue:
        if self.constants is None or not isinstance(index, int):
            return super().index(index)
        if (key := (self.point.block, index)) not in self.constants:
            with self.at(InsertPoint.at_start(self.point.block)):
                self.constants[key] = super().index(index)
        return self.constants[key]

    def word(self, table: SSAValue, position: Index) -> SSAValue:
        """Loads an entry of a table of indices."""
        return self.value(ptr.LoadOp(self.entry_of(table, position), INDEX))

    def set_word(self, table: SSAValue, position: Index, value: Index) -> None:
        """Stores an entry of a table of indices."""
        self.insert(ptr.StoreOp(self.entry_of(table, position), self.index(value)))

    def entry_of(self, table: SSAValue, position: Index) -> SSAValue:
        """Returns the address of an entry of a table of indices."""
        return self.pointer_add(table, self.multiply(position, _WORD))

    def rounded_up(self, count: Index, size: Index) -> Index:
        return self.multiply(self.ceil_div(count, size), size)

    def unraveled(self, flat: Index, sizes: Sequence[Index]) -> list[Index]:
        """The indices of a position in row-major order."""
        point: list[Index] = []
        for size in sizes[:0:-1]:
            point.insert(0, self.apply(arith.RemUIOp, flat, size))
            flat = self.quotient(flat, size)
        return [flat, *point][: len(sizes)]

    def invoke(self, name: str, *operands: Index) -> Operation:
        """Calls a kernel that has no results."""
        return self.insert(func.CallOp(name, list(map(self.index, operands)), ()))

    def invoke_on_range(
        self, name: str, count: Index, cycles: Index, operands: Sequence[Index]
    ) -> None:
        """
        Calls a kernel on the tasks from 0 to `count`, which take `cycles` in all.

        If the work may be worth sharing among threads, the call is marked with
        `runtime.PARALLEL`.
        """
        call = self.invoke(name, 0, count, cycles, *operands)
        if count != 1 and not is_below(cycles, _MIN_SHARED_CYCLES):
            call.attributes[runtime.PARALLEL] = UnitAttr()


class Kernels:
    """Collects the kernels that a pass adds to a module, one for each distinct key."""

    def __init__(self, module: ModuleOp) -> None:
        self._module, self._names = module, SymbolNames(module)
        self._by_key: dict[Hashable, str] = {}
        self._functions: list[func.FuncOp] = []
        self.constants: dict[tuple[Block, int], SSAValue] = {}

    def get(
        self,
        key: Hashable,
        source: Operation,
        inputs: Sequence[Attribute],
        fill: Callable[[KernelBuilder, Sequence[SSAValue]], Sequence[SSAValue] | None],
        inline: bool = False,
    ) -> str:
        """
        Returns the name of the kernel for `key`, and builds it on first use.

        `fill` emits the body: it is given the arguments, and returns the results. The
        kernel takes the location of `source`.
        """
        if key not in self._by_key:
            name = self._by_key[key] = self._names.fresh("__kernel")
            body = Block(arg_types=inputs)
            builder = KernelBuilder.at_end(body, source)
            builder.constants = self.constants
            end = builder.insert(func.ReturnOp(*fill(builder, body.args) or ()))
            signature = FunctionType.from_lists(inputs, end.operand_types)
            made = func.FuncOp(name, signature, Region(body), "private")
            made.location = source.location
            if inline:
                made.attributes[runtime.ALWAYS_INLINE] = UnitAttr()
            else:
                made.properties["no_inline"] = UnitAttr()
            self._functions.append(made)
        return self._by_key[key]

    @contextmanager
    def added(self) -> Generator["Kernels"]:
        """
        Adds the kernels to the module on exit, so that the pass never visits them.
        """
        yield self
        self._announce_work_in_loops()
        self._module.body.block.add_ops(self._functions)
        runtime.declare_runtime(self._module)

    def _announce_work_in_loops(self) -> None:
        """
        Tells the runtime, ahead of each loop, the cycles of its later iterations.

        The runtime starts threads once the calls so far add up to enough cycles. An op
        that was tiled would therefore run its first tiles alone, where the whole op was
        shared at once. A call on an empty range adds its cycles, and runs nothing.
        """
        names, coming = set(self._by_key.values()), dict[scf.ForOp, int]()
        for op in self._module.walk():
            if not isinstance(op, func.CallOp) or runtime.PARALLEL not in op.attributes:
                continue
            # The calls of an earlier pass have been announced already.
            if op.callee.string_value() not in names:
                continue
            loop, repeats = _counted_loops_around(op)
            if loop and (cycles := constant_of(op.operands[2])):
                coming[loop] = coming.get(loop, 0) + cycles * (repeats - 1)
        for loop, cycles in coming.items():
            idle = self.get("idle", loop, [INDEX] * 3, lambda _, __: None, inline=True)
            announced = min(cycles, _MAX_ANNOUNCED_CYCLES)
            builder = KernelBuilder.before(loop, PatternRewriter(loop))
            builder.invoke_on_range(idle, 0, announced, ())


def _counted_loops_around(op: Operation) -> tuple[scf.ForOp | None, int]:
    """
    Returns the outermost loop around `op` that is known to run several times, and the
    product of the trip counts of all such loops.
    """
    outermost, repeats, parent = None, 1, op.parent_op()
    while parent is not None:
        if isinstance(parent, scf.ForOp) and (trips := trip_count(parent) or 0) > 1:
            outermost, repeats = parent, repeats * trips
        parent = parent.parent_op()
    return outermost, repeats
