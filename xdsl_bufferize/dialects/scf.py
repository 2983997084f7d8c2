"""Ops that xDSL's scf dialect lacks."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    TensorType,
    i64,
)
from xdsl.dialects.utils import print_assignment
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Dialect,
    Operation,
    Region,
    SSAValue,
)
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)

from xdsl_bufferize.dialects.syntax import (
    join_indices,
    open_block,
    parse_assignments,
    parse_indices,
    parse_induction_variables,
    print_attributes,
    print_indices,
    print_result_types,
    split_indices,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import require
from xdsl_bufferize.value_types.slices import Index

_BOUNDS = "staticLowerBound", "staticUpperBound", "staticStep"


@irdl_op_definition
class InParallelOp(IRDLOperation):
    """Ends an `scf.forall`, and holds the iteration's writes to the shared outputs."""

    name = "scf.forall.in_parallel"

    region = region_def("single_block")

    traits = lazy_traits_def(
        lambda: (IsTerminator(), NoTerminator(), Pure(), HasParent(ForallOp))
    )

    def __init__(self, writes: Sequence[Operation] = ()):
        super().__init__(regions=[Region(Block(writes))])

    def verify_(self) -> None:
        loop = self.parent_op()
        if not isinstance(loop, ForallOp):
            return
        for write in self.region.ops:
            require(
                write.name != "tensor.parallel_insert_slice"
                or write.operands[1].owner is loop.body.block,
                "may only insert into a shared output of its loop",
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        region = parser.parse_region()
        if region.first_block is None:
            region.add_block(Block())
        attributes = parser.parse_optional_attr_dict()
        return cls.create(regions=[region], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.region, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ForallOp(IRDLOperation):
    """
    A loop nest whose iterations may run in any order, or at once. The body takes the
    induction variables and then the shared outputs.
    """

    name = "scf.forall"

    dynamic_lower_bound = var_operand_def(IndexType)
    dynamic_upper_bound = var_operand_def(IndexType)
    dynamic_step = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType)
    res = var_result_def()
    static_lower_bound = prop_def(DenseArrayBase.constr(i64), prop_name=_BOUNDS[0])
    static_upper_bound = prop_def(DenseArrayBase.constr(i64), prop_name=_BOUNDS[1])
    static_step = prop_def(DenseArrayBase.constr(i64), prop_name=_BOUNDS[2])
    mapping = opt_prop_def(ArrayAttr[Attribute])
    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(
        RecursiveMemoryEffect(), SingleBlockImplicitTerminator(InParallelOp)
    )

    def __init__(
        self,
        lower_bounds: Sequence[Index],
        upper_bounds: Sequence[Index],
        steps: Sequence[Index],
        outputs: Sequence[SSAValue],
        body: Region,
        mapping: ArrayAttr[Attribute] | None = None,
    ):
        lists = [split_indices(each) for each in (lower_bounds, upper_bounds, steps)]
        bounds = dict(zip(_BOUNDS, (static for static, _ in lists), strict=True))
        super().__init__(
            operands=[*(dynamic for _, dynamic in lists), outputs],
            result_types=[[output.type for output in outputs]],
            properties={**bounds, "mapping": mapping},
            regions=[body],
        )

    @property
    def lower_bounds(self) -> list[Index]:
        static = self.static_lower_bound.get_values()
        return join_indices(static, self.dynamic_lower_bound)

    @property
    def upper_bounds(self) -> list[Index]:
        static = self.static_upper_bound.get_values()
        return join_indices(static, self.dynamic_upper_bound)

    @property
    def steps(self) -> list[Index]:
        return join_indices(self.static_step.get_values(), self.dynamic_step)

    @property
    def rank(self) -> int:
        return len(self.static_step)

    @property
    def induction_variables(self) -> tuple[BlockArgument, ...]:
        return self.body.block.args[: self.rank]

    @property
    def shared_outputs(self) -> tuple[BlockArgument, ...]:
        """Return the block arguments that stand for `outputs` in the body."""
        return self.body.block.args[self.rank :]

    @property
    def terminator(self) -> InParallelOp:
        last = self.body.block.last_op
        assert isinstance(last, InParallelOp)
        return last

    def verify_(self) -> None:
        for static, dynamic in (
            (self.static_lower_bound, self.dynamic_lower_bound),
            (self.static_upper_bound, self.dynamic_upper_bound),
            (self.static_step, self.dynamic_step),
        ):
            require(
                len(static) == self.rank
                and static.get_values().count(DYNAMIC_INDEX) == len(dynamic),
                "expected a lower bound, an upper bound and a step for each loop",
            )
        require(
            all(step > 0 for step in self.steps if isinstance(step, int)),
            "expected positive steps",
        )
        types = self.outputs.types
        require(self.result_types == types, "expected one result for each output")
        require(
            self.body.block.arg_types == (IndexType(),) * self.rank + types,
            "expected the body to take an index for each loop, and then the outputs",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parentheses = parser.Delimiter.PAREN
        arguments = parse_induction_variables(parser)
        if parser.parse_optional_keyword("in"):
            upper = parse_indices(parser, parentheses)
            lower, steps = [0] * len(upper), [1] * len(upper)
        else:
            parser.parse_punctuation("=")
            lower = parse_indices(parser, parentheses)
            parser.parse_keyword("to")
            upper = parse_indices(parser, parentheses)
            parser.parse_keyword("step")
            steps = parse_indices(parser, parentheses)
        outputs: Sequence[SSAValue] = ()
        if parser.parse_optional_keyword("shared_outs"):
            shared, outputs = parse_assignments(parser)
            arguments += shared
        body = parser.parse_region(arguments)
        if block := open_block(body):
            block.add_op(InParallelOp())
        op = cls(lower, upper, steps, outputs, body)
        return with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_indices(printer, self.induction_variables, "()")
        if self.lower_bounds == [0] * self.rank and self.steps == [1] * self.rank:
            parts = {"in": self.upper_bounds}
        else:
            parts = {
                "=": self.lower_bounds,
                "to": self.upper_bounds,
                "step": self.steps,
            }
        for word, indices in parts.items():
            printer.print_string(f" {word} ")
            print_indices(printer, indices, "()")
        if self.outputs:
            printer.print_string(" shared_outs")
            with printer.in_parens():
                printer.print_list(
                    zip(self.shared_outputs, self.outputs, strict=True),
                    lambda pair: print_assignment(printer, *pair),
                )
        print_result_types(printer, self.result_types, parentheses=True)
        printer.print_string(" ")
        printer.print_region(
            self.body,
            print_entry_block_args=False,
            print_block_terminators=bool(self.outputs),
        )
        print_attributes(printer, self, *_BOUNDS)


ADDITIONS = Dialect("scf", [ForallOp, InParallelOp])
