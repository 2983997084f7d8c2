"""
Holds what the ops of torch-mlir's `tm_tensor` and IREE's `iree_linalg_ext` share. Each
takes inputs and then destinations, which are all tensors or all memrefs.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS, CmpfOp
from xdsl.dialects.builtin import (
    AnyFloat,
    BoolAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.syntax import (
    parse_named_integers,
    parse_operand_group,
    parse_result_types,
    parse_types,
    print_attributes,
    print_indices,
    print_operand_group,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import (
    compatible,
    compatible_shapes,
    dimensions_of,
    require,
    scalar_of,
    verify_results,
)
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, is_tensor

_ORDERS = ("oge", "ogt", "ole", "olt")
_INTEGERS = (IntegerType, IndexType)


class YieldOperation(IRDLOperation):
    arguments = var_operand_def()

    traits = traits_def(IsTerminator(), Pure())


class FrontEndOperation(IRDLOperation):
    """
    An op that is written `name {attributes} clause(value) ins(...) outs(...) { body }
    -> types`.
    """

    CLAUSES: ClassVar[tuple[str, ...]] = ()
    """These properties are written as clauses, in this order."""
    ARROW: ClassVar[str] = "->"

    arguments = var_operand_def()
    res = var_result_def(TensorType)
    bodies = var_region_def("single_block")
    segments = opt_prop_def(DenseArrayBase, prop_name="operandSegmentSizes")
    workspace_count = opt_prop_def(IntegerAttr)
    """
    This many memrefs follow the outputs, as workspace for the op. The front ends do not
    have this property.
    """

    traits = traits_def(ReadsMemRefs(), WritesMemRefs(), RecursiveMemoryEffect())

    def output_count(self) -> int:
        return 1

    def segment_sizes(self) -> Sequence[int] | None:
        """
        Return the operand segment sizes of the front end's generic form, or None if
        that form has none.
        """
        return len(self.inputs), len(self.outputs)

    @property
    def data_operands(self) -> Sequence[SSAValue]:
        """Return the inputs and the outputs, without the workspace."""
        count = self.workspace_count.value.data if self.workspace_count else 0
        return self.operands[: len(self.operands) - count]

    @property
    def workspace(self) -> Sequence[SSAValue]:
        return self.operands[len(self.data_operands) :]

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.data_operands[: -self.output_count()]

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.data_operands[-self.output_count() :]

    @property
    def body(self) -> Block:
        return self.bodies[0].block

    def verify_operands(self, *input_counts: int, scalar: int | None = None) -> None:
        require(
            len(self.data_operands) - self.output_count() in input_counts,
            f"expected {' or '.join(map(str, input_counts))} input(s) "
            f"and {self.output_count()} output(s)",
        )
        types = [t for index, t in enumerate(self.operand_types) if index != scalar]
        require(all(map(is_ranked, types)), "expected ranked tensors or memrefs")
        require(len({*map(is_tensor, types)}) == 1, "it mixes tensors and memrefs")
        verify_results(self, self.outputs)
        ranks = [len(dimensions_of(each.type)) for each in self.workspace]
        require(
            not ranks or (not self.results and self.takes_workspace(ranks)),
            "its workspace operands do not fit",
        )

    def takes_workspace(self, ranks: Sequence[int]) -> bool:
        return False

    def verify_body(self, takes: Sequence[Attribute], gives: Attribute) -> None:
        require(len(self.bodies) == 1, "expected one region")
        last = self.body.last_op
        require(
            self.body.arg_types == tuple(takes)
            and isinstance(last, YieldOperation)
            and last.operand_types == (gives,),
            f"expected the body to take {', '.join(map(str, takes))} and yield {gives}",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_property() -> tuple[str, Attribute]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, parser.parse_attribute()

        angle, position = parser.Delimiter.ANGLE, parser.pos
        properties = dict(
            parser.parse_optional_comma_separated_list(angle, parse_property) or ()
        )
        attributes = parser.parse_optional_attr_dict()
        attributes.pop("operandSegmentSizes", None)
        for name in cls.CLAUSES:
            if name == "dimension_map":
                properties[name] = parse_named_integers(parser, name)
            elif parser.parse_optional_keyword(name):
                with parser.in_parens():
                    flag = parser.parse_optional_boolean()
                    properties[name] = (
                        IntegerAttr(parser.parse_integer(), i64)
                        if flag is None
                        else BoolAttr.from_bool(flag)
                    )
        inputs = parse_operand_group(parser, "ins")
        outputs = parse_operand_group(parser, "outs")
        if workspace := parse_operand_group(parser, "workspace"):
            properties["workspace_count"] = IntegerAttr(len(workspace), i64)
        body = parser.parse_optional_region()
        has_colon = parser.parse_optional_punctuation(":")
        op = cls.create(
            operands=[*inputs, *outputs, *workspace],
            result_types=(parse_types if has_colon else parse_result_types)(parser),
            properties=properties,
            regions=[body] if body else [],
        )
        if len(outputs) != op.output_count():
            parser.raise_error(f"expected {op.output_count()} output(s)", position)
        if sizes := op.segment_sizes():
            op.segments = DenseArrayBase.from_list(i32, sizes)
        return with_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        print_attributes(printer, self, *self.CLAUSES, "workspace_count")
        self.print_after_attributes(printer)

    def print_after_attributes(self, printer: Printer) -> None:
        for name in self.CLAUSES:
            match self.properties.get(name):
                case DenseArrayBase() if isinstance(self, Scatter):
                    printer.print_string(f" {name} = ")
                    print_indices(printer, self.dimension_map.get_values())
                case IntegerAttr(value=value) if name == "dimension":
                    printer.print_string(f" {name}({value.data})")
                case IntegerAttr(value=value):
                    printer.print_string(f" {name}({str(bool(value.data)).lower()})")
                case _:
                    pass
        print_operand_group(printer, "ins", self.inputs)
        print_operand_group(printer, "outs", self.outputs)
        print_operand_group(printer, "workspace", self.workspace)
        for body in self.bodies:
            printer.print_string(" ")
            printer.print_region(body)
        if self.results:
            printer.print_string(f" {self.ARROW} ")
            printer.print_list(self.result_types, printer.print_attribute)


class RowOperation(FrontEndOperation):
    """Treats each row along `dimension` by itself."""

    dimension = prop_def(IntegerAttr)

    @property
    def axis(self) -> int:
        return self.dimension.value.data

    def across(self, value: SSAValue) -> list[int]:
        """Return the sizes of all dimensions but `dimension`."""
        sizes = dimensions_of(value.type)
        require(0 <= self.axis < len(sizes), "no such dimension")
        return [*sizes[: self.axis], *sizes[self.axis + 1 :]]


class Scan(RowOperation):
    """
    Computes running totals, with `body(total, element)`. An exclusive scan starts from
    the second output. That output receives the last total that the body computed, if
    there is one.
    """

    CLAUSES: ClassVar[tuple[str, ...]] = ("dimension", "inclusive")

    inclusive = prop_def(BoolAttr)

    def output_count(self) -> int:
        return 2

    def verify_(self) -> None:
        self.verify_operands(1)
        source, totals, last = self.operands
        element = element_of(source.type)
        require(
            compatible(source.type, totals.type)
            and element_of(last.type) == element
            and compatible_shapes(self.across(source), dimensions_of(last.type)),
            "expected an output like the input, and one without the dimension",
        )
        self.verify_body([element] * 2, element)


class Ranking(RowOperation):
    """Orders elements with its body. Equal elements keep their order."""

    SIGNED_NANS: ClassVar[bool] = False
    """
    If true, a negative NaN is the least float, as in JAX. Otherwise it is the greatest.
    """

    @property
    def ranks_nans(self) -> bool:
        """
        Return whether the body is a single `<` or `>` of floats. Such a comparison does
        not order NaNs, so we put them beyond the infinities, as the frameworks do.
        """
        test, last = self.body.first_op, self.body.last_op
        return (
            isinstance(test, CmpfOp)
            and CMPF_COMPARISON_OPERATIONS[test.predicate.value.data] in _ORDERS
            and {*test.operands} == {*self.body.args[:2]}
            and test.result.get_user_of_unique_use() is last
        )


class Sort(Ranking):
    """
    Sorts its inputs into its outputs, or else its outputs themselves, all in one order.
    The body takes two elements of each, and says whether the first goes first.
    """

    def output_count(self) -> int:
        blocks = [block for region in self.regions for block in region.blocks]
        return max(1, len(blocks[0].args) // 2) if blocks else 1

    def takes_workspace(self, ranks: Sequence[int]) -> bool:
        return ranks == [1] * self.output_count()

    def verify_(self) -> None:
        self.verify_operands(0, self.output_count())
        self.across(self.outputs[0])
        shapes = [dimensions_of(each.type) for each in self.data_operands]
        require(
            all(compatible_shapes(a, b) for a in shapes for b in shapes),
            "expected operands of one shape",
        )
        elements = [element_of(output.type) for output in self.outputs]
        require(
            [element_of(each.type) for each in self.inputs] in ([], elements),
            "expected each input to have its output's element type",
        )
        self.verify_body([each for each in elements for _ in range(2)], i1)


class TopK(Ranking):
    """
    Merges values, and their indices, into two sorted outputs. The body says whether its
    first argument beats its second. The greatest index marks a place as still free.
    """

    CLAUSES: ClassVar[tuple[str, ...]] = ("dimension",)

    def output_count(self) -> int:
        return 2

    def verify_(self) -> None:
        self.verify_operands(1, 2)
        (values, *given), (best, places) = self.inputs, self.outputs
        element, index = element_of(values.type), element_of(places.type)
        pairs = [(best, places), *((values, each) for each in given)]
        require(
            compatible_shapes(self.across(values), self.across(best))
            and all(
                compatible_shapes(dimensions_of(a.type), dimensions_of(b.type))
                for a, b in pairs
            ),
            "expected shapes that differ only in the dimension",
        )
        require(
            element_of(best.type) == element
            and isinstance(index, _INTEGERS)
            and all(element_of(each.type) == index for each in given),
            "expected values of one type, and indices of one integer type",
        )
        self.verify_body([element] * 2, i1)


class Scatter(FrontEndOperation):
    """
    Combines windows of updates into the output, in order, by `body(update, old)`. The
    inputs are the updates, where each window starts, and maybe which windows count.

    The leading dimensions of the updates number the windows, and the others are the
    output's last ones. Coordinate `i` of a start is in dimension `dimension_map[i]`.
    """

    SKIPS_OUTSIDE: ClassVar[bool] = False
    """If true, a window that leaves the output is dropped. Otherwise it is an error."""
    WRAPS_NEGATIVE: ClassVar[bool] = False
    """If true, a negative coordinate counts from the end of its dimension."""

    dimension_map = prop_def(DenseArrayBase[IntegerType])
    unique_indices = opt_prop_def(BoolAttr)

    @property
    def batch_rank(self) -> int:
        """Return how many leading dimensions of the updates number the windows."""
        updates, starts, *masks = (dimensions_of(each.type) for each in self.inputs)
        if masks:
            return len(masks[0])
        rank = len(dimensions_of(self.outputs[0].type))
        lists_coordinates = starts[-1:] == (len(self.dimension_map),)
        # The last dimension of the starts lists the coordinates of one start. It may
        # be left out if a start has only one coordinate.
        if lists_coordinates and len(updates) - len(starts) < rank:
            return len(starts) - 1
        return len(starts)

    def verify_(self) -> None:
        self.verify_operands(2, 3)
        (updates, starts, *masks), (target,) = self.inputs, self.outputs
        batch, rank = self.batch_rank, len(dimensions_of(target.type))
        sizes, indexed = dimensions_of(updates.type), self.dimension_map.get_values()
        require(
            (dimensions_of(starts.type)[batch:] or (1,)) == (len(indexed),)
            and isinstance(element_of(starts.type), _INTEGERS),
            "expected an integer coordinate for each entry of dimension_map",
        )
        require(
            all(
                compatible_shapes(dimensions_of(each.type)[:batch], sizes[:batch])
                for each in self.inputs
            )
            and all(element_of(mask.type) == i1 for mask in masks),
            "expected a start for each window of updates, and an i1 if there is a mask",
        )
        first = rank - (len(sizes) - batch)
        require(
            len({*indexed}) == len(indexed)
            and {*indexed, *range(first, rank)} == {*range(rank)},
            "expected the coordinates and the window to cover the output's dimensions",
        )
        element = element_of(target.type)
        require(element_of(updates.type) == element, f"expected updates of {element}")
        self.verify_body([element] * 2, element)


class Indexed(NamedTuple):
    """An operand, and the loop that runs over each of its dimensions."""

    value: SSAValue
    loops: tuple[int, ...]


class Attention(FrontEndOperation):
    """
    Computes `softmax(body(scale * query . key) + mask) . value`. An `i1` mask says
    which scores count, and a row in which none counts gives zeros.
    """

    def indexed(self) -> list[Indexed]:
        """
        Return the query, the key, the value, the mask if there is one, and the output.
        """
        raise NotImplementedError

    def factor(self) -> SSAValue | float | None:
        """
        Return the scale. None stands for one over the square root of a query's length.
        """
        raise NotImplementedError

    def takes_workspace(self, ranks: Sequence[int]) -> bool:
        return len(ranks) == 4

    def verify_loops(self) -> None:
        operands, sizes = self.indexed(), dict[int, list[int]]()
        for value, loops in operands:
            shape = dimensions_of(value.type)
            require(len(shape) == len(loops) == len({*loops}), "its ranks do not fit")
            for loop, size in zip(loops, shape, strict=True):
                sizes.setdefault(loop, []).append(size)
        require(
            all(len({s for s in each if s >= 0}) <= 1 for each in sizes.values()),
            "its operands' sizes do not fit together",
        )
        query, key, value, *masks, output = ({*each.loops} for each in operands)
        scores = (query | key) & (value | output)
        require(
            output <= scores | value
            and value - output <= key - query
            and all(mask <= scores for mask in masks),
            "its indexing maps are not those of attention",
        )
        elements = [scalar_of(each.value.type) for each in operands]
        if masks and elements[3] == i1:
            del elements[3]
        require(all(isinstance(e, AnyFloat) for e in elements), "expected floats")


def loops_of(indexing: AffineMap) -> tuple[int, ...]:
    loops = [r.position for r in indexing.results if isinstance(r, AffineDimExpr)]
    require(len(loops) == len(indexing.results), "expected maps of plain dimensions")
    return tuple(loops)
