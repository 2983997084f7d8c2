"""
Converts an argument or a result among its three forms. For `memref<?xf32>` they are:

    lowered    allocated, aligned, size
    fields     allocated, aligned, offset, size, stride
    whole      { allocated, aligned, offset, [size], [stride] }

Our own functions take the lowered form. MLIR's C convention passes the fields one by
one, and returns the whole value or points at it.
"""

from collections.abc import Iterator, Sequence

from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import IntegerType, bf16, f16, i8, i16
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.backend.llvm import libc
from xdsl_bufferize.backend.llvm.builder import POINTER, LLVMBuilder, llvm_type
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    MAX_RANK,
    Layout,
    is_unranked,
)
from xdsl_bufferize.backend.lowering.numbers.float_formats import carrier_of
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.utils.diagnostics import place
from xdsl_bufferize.value_types.shaped import is_buffer, is_complex

Values = Sequence[SSAValue]


class CValue:
    """
    The three forms of one type. This base class serves scalars, whose forms are all the
    same.
    """

    by_pointer = False
    """Whether `_mlir_ciface_` functions take the value by its address."""

    def __init__(self, type_: Attribute) -> None:
        self.type, self.field_types, self.lowered_count = type_, [type_], 1

    def lowered(
        self, builder: LLVMBuilder, fields: Values, owned: bool = False
    ) -> Values:
        """
        Convert the fields to the lowered form.

        `owned` is true for a result, whose descriptor the caller has to free.
        """
        return fields

    def fields(
        self, builder: LLVMBuilder, lowered: Iterator[SSAValue], owned: bool = False
    ) -> Values:
        """
        Consume this value's lowered form from the iterator, and return its fields.
        """
        return [next(lowered)]

    def joined(self, builder: LLVMBuilder, fields: Values) -> SSAValue:
        """Convert the fields to the whole value."""
        return fields[0]

    def split(self, builder: LLVMBuilder, whole: SSAValue) -> Values:
        """Convert the whole value to its fields."""
        return [whole]


class _BrainFloat(CValue):
    """
    A `bf16`, which is lowered to an `i16`. xDSL cannot emit LLVM's `bfloat`, so C sees
    a `half`, which travels in the same registers.
    """

    def lowered(
        self, builder: LLVMBuilder, fields: Values, owned: bool = False
    ) -> Values:
        return [builder.value(llvm.BitcastOp(fields[0], i16))]

    def fields(
        self, builder: LLVMBuilder, lowered: Iterator[SSAValue], owned: bool = False
    ) -> Values:
        return [builder.value(llvm.BitcastOp(next(lowered), f16))]


class _Complex(CValue):
    """
    A complex number, which C sees as one struct and which is lowered to two parts.
    """

    def __init__(self, part: CValue) -> None:
        super().__init__(llvm.LLVMStructType.from_type_list([part.type] * 2))
        self.part, self.lowered_count = part, 2

    def lowered(
        self, builder: LLVMBuilder, fields: Values, owned: bool = False
    ) -> Values:
        return [
            self.part.lowered(builder, [each])[0] for each in builder.fields(fields[0])
        ]

    def fields(
        self, builder: LLVMBuilder, lowered: Iterator[SSAValue], owned: bool = False
    ) -> Values:
        parts = [self.part.fields(builder, lowered)[0] for _ in range(2)]
        return [builder.aggregate(self.type, parts)]


class _Ranked(CValue):
    """A ranked memref. Its lowered form leaves out the numbers that its type gives."""

    by_pointer = True

    def __init__(self, layout: Layout, word: IntegerType) -> None:
        lists = (
            [llvm.LLVMArrayType(len(layout.sizes), word)] * 2 if layout.sizes else []
        )
        self.type = llvm.LLVMStructType.from_type_list([POINTER, POINTER, word, *lists])
        self.field_types = [POINTER, POINTER, *[word] * len(layout.numbers)]
        self.layout, self.lowered_count = layout, 2 + len(layout.carried)

    def lowered(
        self, builder: LLVMBuilder, fields: Values, owned: bool = False
    ) -> Values:
        return [*fields[:2], *(fields[2 + n] for n in self.layout.carried)]

    def fields(
        self, builder: LLVMBuilder, lowered: Iterator[SSAValue], owned: bool = False
    ) -> Values:
        layout = self.layout
        fields, rank = [next(lowered), next(lowered)], len(layout.sizes)
        given = {position: next(lowered) for position in layout.carried}
        for position, number in reversed(list(enumerate(layout.numbers))):
            if number is not None:
                given[position] = builder.constant(number)
        # The strides that are still missing are those of the identity layout. Each
        # is the next stride times the next size.
        for position in range(2 * rank, rank, -1):
            if position not in given:
                stride, size = given[position + 1], given[position + 1 - rank]
                given[position] = builder.value(llvm.MulOp(stride, size))
        return fields + [given[position] for position in sorted(given)]

    def joined(self, builder: LLVMBuilder, fields: Values) -> SSAValue:
        members, rank = list(fields[:3]), len(self.layout.sizes)
        if rank:
            sizes, strides = fields[3 : 3 + rank], fields[3 + rank :]
            array = llvm.LLVMArrayType(rank, builder.word)
            members += [
                builder.aggregate(array, sizes),
                builder.aggregate(array, strides),
            ]
        return builder.aggregate(self.type, members)

    def split(self, builder: LLVMBuilder, whole: SSAValue) -> Values:
        members = builder.fields(whole)
        return members[:3] + [
            each for part in members[3:] for each in builder.fields(part)
        ]


class _Unranked(CValue):
    """
    An unranked memref. C sees a rank and the address of a ranked memref's struct. The
    lowered form is the rank and a memref that is padded to `MAX_RANK` dimensions.
    """

    by_pointer = True
    _HEAD = 3
    """The two pointers and the offset come before the sizes."""
    _WORDS = _HEAD + 2 * MAX_RANK

    def __init__(self, word: IntegerType) -> None:
        self.field_types = [word, POINTER]
        self.type = llvm.LLVMStructType.from_type_list(self.field_types)
        self.lowered_count = 1 + self._WORDS

    def _words(
        self, builder: LLVMBuilder, rank: SSAValue, struct: SSAValue
    ) -> list[tuple[SSAValue, SSAValue | None]]:
        """
        Return the address in the struct of each lowered value after the rank.

        A size or a stride comes with a flag that is false if its dimension is only
        padding. Its address is then that of the struct's first word.
        """

        def address(word: SSAValue) -> SSAValue:
            return builder.value(
                llvm.GEPOp(struct, [llvm.GEP_USE_SSA_VAL], builder.word, [word])
            )

        head = builder.constant(self._HEAD)
        words: list[tuple[SSAValue, SSAValue | None]] = [
            (address(builder.constant(n)), None) for n in range(self._HEAD)
        ]
        end = head
        for _ in ("sizes", "strides"):
            end = builder.value(llvm.AddOp(end, rank))
            for back in map(builder.constant, range(MAX_RANK, 0, -1)):
                exists = builder.compare("ule", back, rank)
                word = builder.value(llvm.SubOp(end, back))
                word = builder.value(llvm.SelectOp(exists, word, builder.constant(0)))
                words.append((address(word), exists))
        return words

    def lowered(
        self, builder: LLVMBuilder, fields: Values, owned: bool = False
    ) -> Values:
        rank, struct = fields
        message = f"an unranked memref has at most {MAX_RANK} dimensions"
        fits = builder.compare("ule", rank, builder.constant(MAX_RANK))
        libc.require(
            builder, fits, Failure.SIZE, f"{place(builder.source)}: error: {message}"
        )
        types, values = [POINTER, POINTER, *[builder.word] * (1 + 2 * MAX_RANK)], [rank]
        for type_, (address, exists) in zip(
            types, self._words(builder, rank, struct), strict=True
        ):
            value = builder.value(llvm.LoadOp(address, type_))
            if exists is not None:
                value = builder.value(llvm.SelectOp(exists, value, builder.constant(1)))
            values.append(value)
        if owned:
            builder.library("free", [struct])
        return values

    def fields(
        self, builder: LLVMBuilder, lowered: Iterator[SSAValue], owned: bool = False
    ) -> Values:
        rank, size = next(lowered), builder.constant(8 * self._WORDS)
        if owned:
            struct = libc.allocate(
                builder, size, builder.constant(8), place(builder.source)
            )
        else:
            struct = builder.opaque(llvm.AllocaOp(size, i8, 8))
        stores = [
            llvm.StoreOp(next(lowered), at)
            for at, _ in self._words(builder, rank, struct)
        ]
        # Padding is stored to the first word, so that word's own value is stored last.
        for store in reversed(stores):
            builder.insert(store)
        return [rank, struct]

    def joined(self, builder: LLVMBuilder, fields: Values) -> SSAValue:
        return builder.aggregate(self.type, fields)

    def split(self, builder: LLVMBuilder, whole: SSAValue) -> Values:
        return builder.fields(whole)


def c_value(function: func.FuncOp, type_: Attribute, word: IntegerType) -> CValue:
    """Return the converter for one argument or result type of the function."""
    if is_unranked(type_):
        return _Unranked(word)
    if is_buffer(type_):
        return _Ranked(Layout.of(function, type_), word)
    if is_complex(type_):
        return _Complex(c_value(function, type_.element_type, word))
    if type_ == bf16:
        return _BrainFloat(f16)
    return CValue(llvm_type(function, carrier_of(type_), word))
