import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, ptr, ub
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    TensorType,
    UnrealizedConversionCastOp,
    i8,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend import runtime
from xdsl_bufferize.backend.code import known, width_of
from xdsl_bufferize.backend.descriptors import (
    Descriptor,
    Layout,
    dense_of,
    element_bytes,
    filled,
    groups_of,
    is_in_frame,
    storage_type,
)
from xdsl_bufferize.backend.translation import (
    RebuildFunctions,
    Translation,
    rewrite_once,
    unsupported,
)
from xdsl_bufferize.buffer_types import element_of, is_buffer, kept_dimensions, shape_of
from xdsl_bufferize.dialects.memref import ReshapeOp
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.effects import Index
from xdsl_bufferize.emitter import INDEX
from xdsl_bufferize.options import OptionError
from xdsl_bufferize.passes import CheckedPass

POINTER = ptr.PtrType()
_KEPT_DIALECTS = ("arith", "cf", "func", "math", "scf", "ub")
_LEAST_ALIGNMENT = 16


def _flat_type(op: Operation, type_: Attribute, index_bits: int) -> MemRefType:
    """The type of a global once it is a plain list of stored elements."""
    if not Layout.of(op, type_).identity:
        raise unsupported(op, "with a layout")
    stored = storage_type(op, element_of(type_), index_bits)
    return MemRefType(stored, [cast(MemRefType, type_).element_count()])


class _Pointers(Translation[SSAValue | Descriptor]):
    def __init__(self, function: func.FuncOp, index_bits: int) -> None:
        super().__init__(function)
        self.index_bits = index_bits
        self.layout = cache(self._layout)

    def _layout(self, type_: Attribute) -> Layout:
        return Layout.of(self.op, type_)

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        if not is_buffer(type_):
            return (type_,)
        return [POINTER, POINTER, *[INDEX] * len(self.layout(type_).carried)]

    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        new = self.values[value]
        if not isinstance(new, Descriptor):
            return (new,)
        numbers = [new.offset, *new.sizes, *new.strides]
        carried = [self.code.index(numbers[n]) for n in self.layout(value.type).carried]
        return [new.allocated, new.aligned, *carried]

    def receive(self, type_: Attribute, parts: Iterator[SSAValue]):
        if not is_buffer(type_):
            return next(parts)
        layout, allocated, aligned = self.layout(type_), next(parts), next(parts)
        offset, *sizes = filled([layout.offset, *layout.sizes], parts)
        if layout.identity:
            return Descriptor(allocated, aligned, 0, sizes, self.code.row_major(sizes))
        strides = filled(layout.strides, parts)
        return Descriptor(allocated, aligned, offset, sizes, strides)

    def buffer(self, value: SSAValue) -> Descriptor:
        return cast(Descriptor, self.values[value])

    def number(self, value: Index) -> Index:
        return value if isinstance(value, int) else known(self.send(value)[0])

    def numbers(self, values: Sequence[Index]) -> list[Index]:
        return list(map(self.number, values))

    def fitted(self, buffer: Descriptor, type_: Attribute) -> Descriptor:
        """The same buffer, with the numbers that its type knows."""
        layout = self.layout(type_)

        def best(static: Sequence[int | None], actual: Sequence[Index]) -> list[Index]:
            return [a if s is None else s for s, a in zip(static, actual, strict=True)]

        return replace(
            buffer,
            offset=buffer.offset if layout.offset is None else layout.offset,
            sizes=best(layout.sizes, buffer.sizes),
            strides=best(layout.strides, buffer.strides),
        )

    def item_bytes(self, buffer: SSAValue) -> int:
        return element_bytes(self.op, buffer.type, self.index_bits)

    def moved(self, pointer: SSAValue, distance: Index) -> SSAValue:
        if distance == 0:
            return pointer
        return self.code.value(ptr.PtrAddOp(pointer, self.code.index(distance)))

    def address(self, buffer: SSAValue, indices: Sequence[Index]) -> SSAValue:
        code, parts = self.code, self.buffer(buffer)
        position = code.dot(self.numbers(indices), parts.strides, parts.offset)
        return self.moved(parts.aligned, code.mul(position, self.item_bytes(buffer)))

    def stored_as(self, element: Attribute) -> Attribute:
        stored = storage_type(self.op, element, self.index_bits)
        if element.name == IntegerType.name and width_of(stored) > width_of(element):
            return stored
        return element

    def load(self, buffer: SSAValue, indices: Sequence[Index]) -> SSAValue:
        code, element = self.code, element_of(buffer.type)
        stored = self.stored_as(element)
        value = code.value(ptr.LoadOp(self.address(buffer, indices), stored))
        if stored == element:
            return value
        if width_of(element) == 1:
            return code.flag(code.compare("ne", value, 0))
        return code.value(arith.TruncIOp(value, cast(IntegerType, element)))

    def store(self, op: memref.StoreOp) -> None:
        (value,) = self.send(op.value)
        if (stored := self.stored_as(value.type)) != value.type:
            extend = arith.ExtUIOp if width_of(value.type) == 1 else arith.ExtSIOp
            value = self.code.value(extend(value, cast(IntegerType, stored)))
        self.code.insert(ptr.StoreOp(self.address(op.memref, op.indices), value))

    def allocate(self, op: memref.AllocOp | memref.AllocaOp) -> Descriptor:
        code, layout = self.code, self.layout(op.memref.type)
        sizes = filled(layout.sizes, iter(self.numbers(op.dynamic_sizes)))
        if layout.identity:
            strides, count = code.row_major(sizes), code.product(sizes)
        elif None in (layout.offset, *layout.strides) or op.symbol_operands:
            raise unsupported(op, "with a dynamic layout")
        else:
            strides = [stride or 0 for stride in layout.strides]
            count = code.dot(sizes, strides, 1 + (layout.offset or 0))
        size = code.mul(count, self.item_bytes(op.memref))
        if isinstance(size, int) and not 0 <= size < 1 << self.index_bits - 1:
            raise unsupported(op, f"of {size} bytes")
        alignment = max(
            _LEAST_ALIGNMENT, op.alignment.value.data if op.alignment else 0
        )
        if isinstance(op, memref.AllocOp):
            start = code.call(runtime.ALLOC, size, alignment).results[0]
        else:
            shape = [size if isinstance(size, int) else DYNAMIC_INDEX]
            dynamic = [] if isinstance(size, int) else [size]
            aligned = IntegerAttr(alignment, i64)
            space = memref.AllocaOp.get(i8, aligned, shape, dynamic)
            with code.at(
                InsertPoint.at_start(self.entry) if is_in_frame(op) else code.point
            ):
                code.insert(space)
            start = code.value(ptr.ToPtrOp(space.memref))
        return Descriptor(start, start, layout.offset or 0, sizes, strides)

    def slice_of(self, op: memref.SubviewOp | memref.ReinterpretCastOp):
        return [
            self.numbers(join_indices(static.get_values(), dynamic))
            for static, dynamic in (
                (op.static_offsets, op.offsets),
                (op.static_sizes, op.sizes),
                (op.static_strides, op.strides),
            )
        ]

    def subview(self, op: memref.SubviewOp) -> Descriptor:
        code, source = self.code, self.buffer(op.source)
        starts, sizes, steps = self.slice_of(op)
        static = [
            None if n == DYNAMIC_INDEX else n for n in op.static_sizes.get_values()
        ]
        kept = kept_dimensions(static, shape_of(op.result.type))
        return replace(
            source,
            offset=code.dot(starts, source.strides, source.offset),
            sizes=[sizes[dim] for dim in kept],
            strides=[code.mul(steps[dim], source.strides[dim]) for dim in kept],
        )

    def collapse(self, op: memref.CollapseShapeOp) -> Descriptor:
        code, source = self.code, self.buffer(op.src)
        sizes = [code.product(source.sizes[d] for d in dims) for dims in groups_of(op)]
        strides: list[Index] = []
        for first, *others in groups_of(op):
            # The stride of a dimension of size one can be anything.
            stride = source.strides[first]
            for dim in others:
                unit, inner = (
                    code.compare("eq", source.sizes[dim], 1),
                    source.strides[dim],
                )
                if isinstance(unit, bool):
                    stride = stride if unit else inner
                else:
                    stride = code.select(unit, code.index(stride), code.index(inner))
            strides.append(stride)
        return replace(source, sizes=sizes, strides=strides)

    def expand(self, op: memref.ExpandShapeOp) -> Descriptor:
        code, source = self.code, self.buffer(op.src)
        static = op.static_output_shape.get_values()
        sizes = self.numbers(join_indices(static, op.output_shape))
        strides = [
            code.mul(outer, inner)
            for outer, group in zip(source.strides, groups_of(op), strict=True)
            for inner in code.row_major([sizes[dim] for dim in group])
        ]
        return replace(source, sizes=sizes, strides=strides or [1] * len(sizes))

    def reshape(self, op: ReshapeOp) -> Descriptor:
        code, sizes = self.code, list[Index]()
        for dim, static in enumerate(self.layout(op.result.type).sizes):
            size = self.load(op.shape, [dim]) if static is None else static
            if not isinstance(size, int) and not isinstance(size.type, IndexType):
                size = code.value(arith.IndexCastOp(size, INDEX))
            sizes.append(size)
        return replace(
            self.buffer(op.source), sizes=sizes, strides=code.row_major(sizes)
        )

    def view(self, op: Operation) -> Descriptor | None:
        """The buffer that an op gives, if that is all it does."""
        code = self.code
        match op:
            case memref.AllocOp() | memref.AllocaOp():
                return self.allocate(op)
            case memref.GetGlobalOp():
                flat = _flat_type(op, op.memref.type, self.index_bits)
                whole = code.value(memref.GetGlobalOp(op.name_, flat))
                start = code.value(ptr.ToPtrOp(whole))
                sizes = op.memref.type.get_shape()
                return Descriptor(start, start, 0, sizes, code.row_major(sizes))
            case memref.SubviewOp():
                return self.subview(op)
            case (
                memref.CastOp()
                | memref.MemorySpaceCastOp()
                | memref.AssumeAlignmentOp()
            ):
                return self.buffer(op.operands[0])
            case memref.ReinterpretCastOp():
                (offset,), sizes, strides = self.slice_of(op)
                source = self.buffer(op.source)
                return replace(source, offset=offset, sizes=sizes, strides=strides)
            case memref.ViewOp():
                source, shift = self.buffer(op.source), self.number(op.byte_shift)
                start = self.moved(source.aligned, code.add(source.offset, shift))
                sizes = filled(shape_of(op.result.type), iter(self.numbers(op.sizes)))
                return Descriptor(
                    source.allocated, start, 0, sizes, code.row_major(sizes)
                )
            case memref.CollapseShapeOp():
                return self.collapse(op)
            case memref.ExpandShapeOp():
                return self.expand(op)
            case ReshapeOp():
                return self.reshape(op)
            case _:
                return None

    def results(self, op: Operation) -> Sequence[Index | Descriptor]:
        code = self.code
        match op:
            case memref.LoadOp():
                return [self.load(op.memref, op.indices)]
            case memref.StoreOp():
                self.store(op)
                return ()
            case memref.DeallocOp():
                code.call(runtime.FREE, self.buffer(op.memref).allocated)
                return ()
            case memref.DimOp():
                sizes, dim = self.buffer(op.source).sizes, self.number(op.index)
                if isinstance(dim, int):
                    return [sizes[dim] if 0 <= dim < len(sizes) else 0]
                found = code.index(0)
                for number, size in enumerate(map(code.index, sizes)):
                    found = code.select(code.compare("eq", dim, number), size, found)
                return [found]
            case memref.RankOp():
                return [len(self.buffer(op.source).sizes)]
            case memref.ExtractStridedMetaDataOp():
                parts = self.buffer(op.source)
                base = replace(parts, offset=0, sizes=(), strides=())
                return [base, parts.offset, *parts.sizes, *parts.strides]
            case memref.ExtractAlignedPointerAsIndexOp():
                start = self.buffer(op.source).aligned
                return [code.value(UnrealizedConversionCastOp.get([start], [INDEX]))]
            case ub.PoisonOp():
                with code.at(InsertPoint.at_start(self.entry)):
                    space = code.value(memref.AllocaOp.get(i8, _LEAST_ALIGNMENT, [1]))
                start = code.value(ptr.ToPtrOp(space))
                parts = itertools.chain([start, start], itertools.repeat(code.index(0)))
                return [self.receive(op.result_types[0], parts)]
            case arith.SelectOp():
                (flag,), type_ = self.send(op.cond), op.result.type
                pairs = zip(self.send(op.lhs), self.send(op.rhs), strict=True)
                return [self.receive(type_, (code.select(flag, *p) for p in pairs))]
            case _:
                if (buffer := self.view(op)) is None:
                    raise unsupported(op)
                return [self.fitted(buffer, op.result_types[0])]

    def translate(self, op: Operation) -> None:
        on_buffers = any(map(is_buffer, (*op.operand_types, *op.result_types)))
        if op.dialect_name() in _KEPT_DIALECTS:
            if not on_buffers or op.dialect_name() not in ("arith", "ub"):
                return self.copy(op)
        elif isinstance(op, UnrealizedConversionCastOp) and not on_buffers:
            return self.copy(op)
        for old, new in zip(op.results, self.results(op), strict=True):
            self.values[old] = self.code.index(new) if isinstance(new, int) else new


@dataclass
class FlattenGlobals(RewritePattern):
    index_bits: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.GlobalOp, rewriter: PatternRewriter, /):
        flat = _flat_type(op, op.type, self.index_bits)
        initial = op.properties.get("initial_value")
        op.properties["type"] = flat
        if isinstance(initial, DenseIntOrFPElementsAttr):
            dense = cast(DenseIntOrFPElementsAttr, initial)
            old = element_of(dense.type)
            if old == flat.element_type:
                dense = dense_of(old, flat.get_shape(), dense.data.data)
            else:
                bits = width_of(flat.element_type)
                mask = 1 if old == IntegerType(1) else (1 << bits) - 1
                numbers = [n & mask for n in cast(Sequence[int], dense.get_values())]
                dense = DenseIntOrFPElementsAttr.from_list(
                    TensorType(IntegerType(bits), flat.get_shape()), numbers
                )
            op.properties["initial_value"] = dense
        rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class LowerMemrefsToPointersPass(CheckedPass):
    """
    Takes each memref apart into two pointers and its dynamic offset, sizes and
    strides, and turns loads, stores and views into arithmetic on addresses, in the
    `ptr_xdsl` dialect. The heap is reached through calls of the runtime. A function
    keeps its former type in the attribute `memref_signature`.
    """

    name = "lower-memrefs-to-pointers"

    index_bits: int = 64

    def __post_init__(self) -> None:
        if self.index_bits not in (32, 64):
            raise OptionError(f"{self.name}: index-bits must be 32 or 64")

    def rebuild(self, function: func.FuncOp) -> list[Operation]:
        made = _Pointers(function, self.index_bits).rebuilt()
        made.attributes.setdefault(runtime.MEMREF_SIGNATURE, function.function_type)
        return [made]

    def run(self, ctx: Context, module: ModuleOp) -> None:
        for op in module.ops:
            if not isinstance(op, func.FuncOp | memref.GlobalOp):
                raise unsupported(op, "outside a function")
        rewrite_once(module, RebuildFunctions(self.rebuild))
        rewrite_once(module, FlattenGlobals(self.index_bits))
        runtime.declare_runtime(module)
