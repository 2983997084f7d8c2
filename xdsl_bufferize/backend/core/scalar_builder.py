"""A builder of scalar code: arithmetic, addresses, loops and calls of the runtime."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Self

from xdsl.builder import Builder
from xdsl.dialects import arith, func, memref, ptr, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerType,
    MemRefType,
    Signedness,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.size_rules import Dimension, size_rule
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.dialects.arith import IndexCastUIOp
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import constant_of
from xdsl_bufferize.value_types.shaped import (
    has_identity_layout,
    shape_of,
    strides_and_offset,
)
from xdsl_bufferize.value_types.slices import Index


def known(value: Index) -> Index:
    """Return the Python number that an integer constant holds, or else the value."""
    number = value if isinstance(value, int) else constant_of(value)
    return value if number is None else number


def width_of(type_: Attribute, index_bits: int = 64) -> int:
    """Return the width in bits of an integer, index or float type."""
    if isinstance(type_, IndexType):
        return index_bits
    assert isinstance(type_, IntegerType | AnyFloat)
    return type_.bitwidth


def is_unsigned(type_: Attribute) -> bool:
    return type_ == IntegerType(width_of(type_), Signedness.UNSIGNED)


class ScalarBuilder(MemrefBuilder, IndexBuilder):
    """
    Inserts scalar ops, and folds index arithmetic on numbers that are known.

    An `Index` is an SSA value or a Python number. So `add(2, 3)` is 5 and inserts
    nothing, while `add(%i, 3)` inserts a constant and an `arith.addi`.
    """

    @classmethod
    def at_end(cls, block: Block, like: Operation) -> Self:
        """Return a builder that appends to the block, with the location of `like`."""
        point = InsertPoint.at_end(block)
        return cls(Builder(point), point, like.location)

    def convert(
        self, kind: type[Operation], value: SSAValue, type_: Attribute
    ) -> SSAValue:
        """Cast a value to a type with an op of this kind, unless it has that type."""
        if value.type == type_:
            return value
        return self.value(kind.create(operands=[value], result_types=[type_]))

    def resize(self, integer: SSAValue, type_: Attribute, signed: bool) -> SSAValue:
        """Convert an integer between `index` and signless types of any widths."""
        if INDEX in (integer.type, type_):
            kind = arith.IndexCastOp if signed else IndexCastUIOp
        elif width_of(type_) < width_of(integer.type):
            kind = arith.TruncIOp
        else:
            kind = arith.ExtSIOp if signed else arith.ExtUIOp
        return self.convert(kind, integer, type_)

    def as_index(self, integer: SSAValue) -> SSAValue:
        return self.resize(integer, INDEX, signed=True)

    def subtract(self, a: Index, b: Index) -> Index:
        # RISC-V can add an immediate, but cannot subtract one.
        return self.add(a, -b) if isinstance(b, int) else super().subtract(a, b)

    def multiply(self, a: Index, b: Index) -> Index:
        return 0 if a == 0 or b == 0 else super().multiply(a, b)

    def product(self, factors: Iterable[Index]) -> Index:
        return reduce(self.multiply, factors, 1)

    def dot(self, left: Iterable[Index], right: Iterable[Index], start: Index) -> Index:
        """Return `start + left[0] * right[0] + left[1] * right[1] + ...`."""
        return reduce(self.add, map(self.multiply, left, right), start)

    def pointer_add(self, pointer: SSAValue, distance: Index) -> SSAValue:
        """Return the address that lies `distance` bytes after the pointer."""
        if distance == 0:
            return pointer
        return self.value(ptr.PtrAddOp(pointer, self.index(distance)))

    def row_major(self, sizes: Sequence[Index]) -> list[Index]:
        """Return the strides of a contiguous array: [12, 4, 1] for [2, 3, 4]."""
        strides: list[Index] = [1] if sizes else []
        for size in sizes[:0:-1]:
            strides.append(self.multiply(strides[-1], size))
        return strides[::-1]

    def size(self, buffer: SSAValue, dimension: int) -> Index:
        """Look through reshapes too, so that the ops around one share their sizes."""
        is_reshape = type(buffer.owner) in (
            memref.CollapseShapeOp,
            memref.ExpandShapeOp,
        )
        if not is_reshape or shape_of(buffer.type)[dimension] is not None:
            return super().size(buffer, dimension)
        rule = size_rule(buffer, dimension)
        assert rule is not None
        (factors,) = rule
        return self.product(
            self.size(*each) if isinstance(each, Dimension) else each
            for each in factors
        )

    def strides(self, buffer: SSAValue) -> Sequence[Index]:
        """Return a memref's strides in elements, as numbers where they are static."""
        assert isa(buffer.type, MemRefType)
        if has_identity_layout(buffer.type):
            return self.row_major(self.sizes(buffer))
        static, _ = strides_and_offset(buffer.type) or ((), None)
        if None not in static:
            return [stride or 0 for stride in static]
        actual = self.insert(memref.ExtractStridedMetaDataOp(buffer)).strides
        return [a if s is None else s for s, a in zip(static, actual, strict=True)]

    def compare(self, predicate: str, a: Index, b: Index) -> Flag:
        """Compare, and also fold constant ops that hold natural numbers."""
        x, y = known(a), known(b)
        if isinstance(x, int) and isinstance(y, int) and min(x, y) >= 0:
            return super().compare(predicate, x, y)
        return self.compare_values(predicate, *self.typed(a, b))

    def select(self, flag: Flag, a: Index, b: Index) -> SSAValue:
        """Choose as `IndexBuilder` does, but always return an SSA value."""
        return self.index(super().select(flag, *self.typed(a, b)))

    def rounded_quotient(self, a: Index, b: Index, up: bool) -> SSAValue:
        """Divide signed integers, rounding up or down instead of towards zero."""
        quotient = self.apply(arith.DivSIOp, a, b)
        rest = self.apply(arith.RemSIOp, a, b)
        signs = self.apply(arith.XOrIOp, rest, b)
        # Division has rounded a positive quotient down, and a negative one up.
        went_wrong_way = self.compare("sge" if up else "slt", signs, 0)
        corrected = self.apply(arith.AddiOp, quotient, 1 if up else -1)
        is_inexact = self.compare("ne", rest, 0)
        return self.select(self.both(is_inexact, went_wrong_way), corrected, quotient)

    def affine(self, expr: AffineExpr, dims: Sequence[Index], symbols: int) -> Index:
        """
        Evaluate an affine expression. `dims` holds the values of its dimensions, and
        from position `symbols` on those of its symbols.
        """
        match expr:
            case AffineDimExpr(position):
                return dims[position]
            case AffineSymExpr(position):
                return dims[symbols + position]
            case AffineConstantExpr(number):
                return number
            case _:
                assert isinstance(expr, AffineBinaryOpExpr)
        a, b = (self.affine(side, dims, symbols) for side in (expr.lhs, expr.rhs))
        if expr.kind is AffineBinaryOpKind.Add:
            return self.add(a, b)
        if expr.kind is AffineBinaryOpKind.Mul:
            return self.multiply(a, b)
        quotient = self.rounded_quotient(a, b, expr.kind is AffineBinaryOpKind.CeilDiv)
        if expr.kind is AffineBinaryOpKind.Mod:
            return self.subtract(a, self.multiply(quotient, b))
        return quotient

    def evaluate_map(self, map_: AffineMap, operands: Sequence[Index]) -> list[Index]:
        """Evaluate each result of an affine map on these dimensions and symbols."""
        return [self.affine(expr, operands, map_.num_dims) for expr in map_.results]

    def extreme(self, kind: Callable[..., Operation], of: Sequence[Index]) -> SSAValue:
        """Return the minimum or the maximum of the values, as the op `kind` says."""
        return self.index(reduce(lambda a, b: self.apply(kind, a, b), of))

    def call(self, name: str, *operands: Index) -> Operation:
        """Call a function of the runtime."""
        results = runtime.SIGNATURES[name].outputs.data
        return self.insert(func.CallOp(name, list(map(self.index, operands)), results))

    def require(self, flag: Flag, failure: Failure, message: str) -> None:
        """Stop the program with this message unless the flag holds."""
        require(self, flag, failure, message)

    @contextmanager
    def loop(
        self, start: Index, end: Index, step: Index = 1, independent: bool = False
    ) -> Generator[SSAValue]:
        """
        Within this, ops go into the body of a new `scf.for`. It yields the index.

        `independent` marks the loop with `runtime.INDEPENDENT`.
        """
        body = Block([last := scf.YieldOp()], arg_types=[INDEX])
        start, end, step = map(self.index, (start, end, step))
        loop = self.insert(scf.ForOp(start, end, step, (), body))
        if independent:
            loop.attributes[runtime.INDEPENDENT] = UnitAttr()
        with self.at(InsertPoint.before(last)):
            yield body.args[0]

    @contextmanager
    def loops(
        self, sizes: Sequence[Index], independent: bool = False
    ) -> Generator[list[Index]]:
        """
        Within this, ops go into a nest of loops over a shape. It yields the indices.

        A size that is the number 1 gets no loop. `independent` marks the innermost
        loop.
        """
        last = max((d for d, size in enumerate(sizes) if size != 1), default=None)
        with ExitStack() as nest:
            indices: list[Index] = []
            for dim, size in enumerate(sizes):
                if size == 1:
                    indices.append(0)
                else:
                    loop = self.loop(0, size, 1, independent and dim == last)
                    indices.append(nest.enter_context(loop))
            yield indices

    def carrying_loops(
        self,
        bounds: Sequence[tuple[Index, Index, Index]],
        initial: Sequence[SSAValue],
        iteration: Callable[[list[Index], Sequence[SSAValue]], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """
        Build a nest of loops that carry values, and return their final values.

        `bounds` has the start, the end and the step of each loop. `iteration` builds
        the innermost body: it takes the indices and the carried values, and returns the
        next ones.
        """

        def level(point: list[Index], carried: Sequence[SSAValue]):
            """Build the loops inside those whose indices are in `point`."""
            if len(point) == len(bounds):
                return iteration(point, carried)
            body = Block(arg_types=[INDEX, *(value.type for value in carried)])
            with self.at(InsertPoint.at_end(body)):
                self.insert(scf.YieldOp(*level([*point, body.args[0]], body.args[1:])))
            start, end, step = map(self.index, bounds[len(point)])
            loop = self.insert(scf.ForOp(start, end, step, carried, body))
            return list[SSAValue](loop.results)

        return level([], initial)

    def inline(self, block: Block, arguments: Sequence[Index]) -> Sequence[SSAValue]:
        """
        Move a block's ops here, with these values for its arguments, and return what
        its terminator yields.
        """
        for argument, value in zip(block.args, arguments, strict=True):
            if argument.first_use is not None:
                argument.replace_all_uses_with(self.index(value))
        *ops, terminator = block.ops
        for op in ops:
            op.detach()
            self.builder.insert(op, self.point)
        return tuple(terminator.operands)
