"""Defines the printing functions of MLIR's runner library, such as `printMemrefF32`."""

from collections.abc import Sequence

from xdsl.dialects import arith, complex, func, memref, vector
from xdsl.dialects.builtin import (
    IntegerType,
    ModuleOp,
    StringAttr,
    UnrankedMemRefType,
    UnrealizedConversionCastOp,
    i32,
)
from xdsl.ir import Block, SSAValue

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    is_unranked,
    padded_type,
)
from xdsl_bufferize.dialects.runner_utils import PUNCTUATION, Printing, printing_of
from xdsl_bufferize.dialects.vector import Punctuation, PunctuationAttr
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.value_types.shaped import element_of, is_complex
from xdsl_bufferize.value_types.slices import Index


class _Printer(ScalarBuilder):
    """Builds code that prints in the format of MLIR's runner library."""

    def write(self, *items: str | SSAValue) -> None:
        """Print strings and numbers, with nothing between them."""
        for item in items:
            if isinstance(item, str):
                properties = {"stringLiteral": StringAttr(item)}
                self.insert(vector.PrintOp.create(properties=properties))
            elif is_complex(item.type):
                re, im = (
                    self.convert(kind, item, item.type.element_type)
                    for kind in (complex.ReOp, complex.ImOp)
                )
                self.write("(", re, ",", im, ")")
            else:
                mark = {"punctuation": PunctuationAttr(Punctuation.NO_PUNCTUATION)}
                self.insert(vector.PrintOp.create(operands=[item], properties=mark))

    def signed(self, number: SSAValue) -> SSAValue:
        """Cast to `i64`, since an `index` would print as unsigned."""
        return self.resize(number, IntegerType(64), signed=True)

    def repeat(self, text: str, times: Index) -> None:
        with self.loop(0, times):
            self.write(text)

    def hexadecimal(self, number: SSAValue) -> None:
        """Print a number in hexadecimal, without leading zeros."""
        wide = self.resize(number, IntegerType(64), signed=False)
        with self.loop(0, 16) as position:
            shift = self.index(self.multiply(self.subtract(15, position), 4))
            rest = self.apply(arith.ShRUIOp, wide, self.signed(shift))
            digit = self.resize(self.apply(arith.AndIOp, rest, 15), i32, signed=False)
            letters = self.apply(arith.AddiOp, digit, ord("a") - 10)
            digits = self.apply(arith.AddiOp, digit, ord("0"))
            with self.when(self.compare("ne", rest, 0)):
                self.call(
                    runtime.PRINT_BYTE,
                    self.select(self.compare("ult", digit, 10), digits, letters),
                )

    def listed(self, numbers: Sequence[SSAValue], rank: SSAValue) -> None:
        """Print the last `rank` of the numbers, with commas between them."""
        for position, number in enumerate(numbers):
            with self.when(self.compare("uge", rank, len(numbers) - position)):
                separator = ", " if position + 1 < len(numbers) else ""
                self.write(self.signed(number), separator)

    def elements(self, buffer: SSAValue, rank: SSAValue) -> None:
        """Print the elements in nested brackets, with one row on each line."""
        sizes, depth = self.sizes(buffer), self.apply(arith.MaxSIOp, rank, 1)
        self.repeat("[", depth)
        with self.loops(sizes) as point:
            # Count the innermost dimensions whose index is 0 at this element. That many
            # brackets close and open again before it.
            is_first: Flag = True
            restarted: Index = 0
            for index in reversed(point):
                is_first = self.both(is_first, self.compare("eq", index, 0))
                restarted = self.add(restarted, self.select(is_first, 1, 0))
            with self.when(self.negate(is_first)):
                self.repeat("]", restarted)
                self.write(", ")
                with self.when(self.compare("ne", restarted, 0)):
                    self.write("\n")
                self.repeat(" ", self.subtract(rank, restarted))
                self.repeat("[", restarted)
            element = self.load(buffer, point)
            self.write(self.signed(element) if element.type == INDEX else element)
        self.repeat("]", depth)

    def memref(self, buffer: SSAValue, with_data: bool) -> None:
        """
        Print a memref's address, rank, offset, sizes and strides, and maybe its data.
        """
        if is_unranked(buffer.type):
            self.write("Unranked ")
        self.write("Memref base@ = 0x")
        buffer = self.cast(
            buffer, UnrankedMemRefType.from_type(element_of(buffer.type))
        )
        rank = self.convert(memref.RankOp, buffer, INDEX)
        buffer = self.convert(
            UnrealizedConversionCastOp, buffer, padded_type(buffer.type)
        )
        parts = self.insert(memref.ExtractStridedMetaDataOp(buffer))
        self.hexadecimal(
            self.convert(memref.ExtractAlignedPointerAsIndexOp, buffer, INDEX)
        )
        self.write(
            " rank = ", rank, " offset = ", self.signed(parts.offset), " sizes = ["
        )
        self.listed(parts.sizes, rank)
        self.write("] strides = [")
        self.listed(parts.strides, rank)
        self.write("]")
        if with_data:
            self.write(" data = \n")
            self.elements(buffer, rank)
        self.write("\n")


def define_runner_utils(module: ModuleOp) -> None:
    """Give a body to each printing function that the module only declares."""
    for function in module.ops:
        if not isinstance(function, func.FuncOp) or not (kind := printing_of(function)):
            continue
        function.body.add_block(body := Block(arg_types=function.function_type.inputs))
        builder = _Printer.at_end(body, function)
        if kind is Printing.PUNCTUATION:
            builder.write(PUNCTUATION[function.sym_name.data])
        elif kind is Printing.NUMBER:
            builder.write(body.args[0])
        elif kind is Printing.UNSIGNED:
            builder.call(runtime.PRINT_UNSIGNED, body.args[0])
        else:
            builder.memref(body.args[0], with_data=kind is Printing.MEMREF)
        builder.insert(func.ReturnOp())
