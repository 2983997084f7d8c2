"""Rebuilding a function op by op, for lowerings that change the types of values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from xdsl.dialects import arith, cf, func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.queries import reverse_postorder
from xdsl_bufferize.utils.diagnostics import BufferizationError

V = TypeVar("V")


def unsupported(op: Operation, what: str = "") -> BufferizationError:
    return BufferizationError(op, f"cannot compile {op.name}{what and ' '}{what}")


class Translation(ABC, Generic[V]):
    """
    Builds a new body for one function. Each old value stands for a `V`, which
    crosses calls, branches and yields as any number of new values.
    """

    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.values: dict[SSAValue, V] = {}
        self.blocks: dict[Block, Block] = {}
        self.code = ScalarBuilder.at_end(Block(), function)
        self.op: Operation = function
        """The op that is being translated."""

    @abstractmethod
    def types(self, type_: Attribute) -> Sequence[Attribute]:
        """The types of the values that carry a value of this type."""

    @abstractmethod
    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        """The new values that carry an old one."""

    @abstractmethod
    def receive(self, type_: Attribute, parts: Iterator[SSAValue]) -> V:
        """Take from `parts` what `send` gives for a value of this type."""

    @abstractmethod
    def translate(self, op: Operation) -> None:
        """Emit what stands for an op, and record its results in `values`."""

    def all_types(self, types: Iterable[Attribute]) -> list[Attribute]:
        return [part for type_ in types for part in self.types(type_)]

    def send_all(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [part for value in values for part in self.send(value)]

    def receive_all(self, values: Iterable[SSAValue], new: Iterable[SSAValue]) -> None:
        parts = iter(new)
        for value in values:
            self.values[value] = self.receive(value.type, parts)

    def new_blocks(self, region: Region) -> list[Block]:
        """Make an empty block for each reachable one, and give the old ones."""
        order = reverse_postorder(region)
        for block in order:
            self.blocks[block] = Block(arg_types=self.all_types(block.arg_types))
        return order

    def fill(self, order: Sequence[Block]) -> None:
        outer = self.op
        for block in order:
            with self.code.at(InsertPoint.at_end(self.blocks[block])):
                self.receive_all(block.args, self.blocks[block].args)
                for op in block.ops:
                    self.op, self.code.location = op, op.location
                    self.translate(op)
        self.op, self.code.location = outer, outer.location

    def region(self, region: Region) -> Region:
        order = self.new_blocks(region)
        made = Region([self.blocks[block] for block in order])
        self.fill(order)
        return made

    def copy(self, op: Operation) -> None:
        """The same op, on the values that carry its operands."""
        if isinstance(op, cf.ConditionalBranchOp):
            made = cf.ConditionalBranchOp(
                self.send(op.cond)[0],
                self.blocks[op.then_block],
                self.send_all(op.then_arguments),
                self.blocks[op.else_block],
                self.send_all(op.else_arguments),
            )
        else:
            made = op.create(
                operands=self.send_all(op.operands),
                result_types=self.all_types(op.result_types),
                properties=op.properties,
                attributes=op.attributes,
                successors=[self.blocks[block] for block in op.successors],
                regions=[self.region(region) for region in op.regions],
            )
        self.receive_all(op.results, self.code.insert(made).results)

    def signature(self) -> FunctionType:
        old = self.function.function_type
        return FunctionType.from_lists(
            self.all_types(old.inputs), self.all_types(old.outputs)
        )

    def kept_attributes(
        self, given: Iterable[DictionaryAttr], types: Iterable[Attribute], count: int
    ) -> ArrayAttr[DictionaryAttr]:
        """Those of the arguments, or results, whose type stays."""
        kept, none = list[DictionaryAttr](), DictionaryAttr({})
        for attributes, type_ in zip(given, types, strict=True):
            parts = list(self.types(type_))
            kept += [attributes] if parts == [type_] else [none] * len(parts)
        return ArrayAttr([*kept, *[none] * count][:count])

    def rebuilt(self) -> Operation:
        """The new function."""
        old = self.function
        signature = self.signature()
        properties = {**old.properties, "function_type": signature}
        if signature != (was := old.function_type):
            for name, given, types, new in (
                ("arg_attrs", old.arg_attrs, was.inputs, signature.inputs),
                ("res_attrs", old.res_attrs, was.outputs, signature.outputs),
            ):
                if given is not None:
                    properties[name] = self.kept_attributes(given, types, len(new))
        made = func.FuncOp.create(
            properties=properties,
            attributes=old.attributes,
            regions=[self.region(old.body)],
        )
        made.location = old.location
        return made

    @property
    def entry(self) -> Block:
        return self.blocks[self.function.body.blocks[0]]


class OneToOne(Translation[SSAValue]):
    """A translation in which one new value stands for each old one."""

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return (type_,)

    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        return (self.values[value],)

    def receive(self, type_: Attribute, parts: Iterator[SSAValue]) -> SSAValue:
        return next(parts)


class OneToMany(Translation[Sequence[SSAValue]]):
    """A translation in which each old value stands for the values that carry it."""

    @abstractmethod
    def results(self, op: Operation) -> Sequence[SSAValue] | None:
        """The parts of all the op's results, or None if it only passes values on."""

    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        return self.values[value]

    def receive(
        self, type_: Attribute, parts: Iterator[SSAValue]
    ) -> Sequence[SSAValue]:
        return list(islice(parts, len(self.types(type_))))

    def translate(self, op: Operation) -> None:
        if isinstance(op, arith.SelectOp):
            (flag,) = self.values[op.cond]
            pairs = zip(self.values[op.lhs], self.values[op.rhs], strict=True)
            self.values[op.result] = [self.code.select(flag, *pair) for pair in pairs]
        elif (parts := self.results(op)) is None:
            self.copy(op)
        else:
            self.receive_all(op.results, parts)


@dataclass
class RebuildFunctions(RewritePattern):
    """Replaces each function by what `rebuild` makes of it, if that is anything."""

    rebuild: Callable[[func.FuncOp], Sequence[Operation] | None]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /):
        if (made := self.rebuild(op)) is not None:
            rewriter.replace(op, made)


def uses_type(function: func.FuncOp, is_wanted: Callable[[Attribute], bool]) -> bool:
    signature = function.function_type
    return any(map(is_wanted, (*signature.inputs, *signature.outputs))) or any(
        is_wanted(value.type)
        for op in function.walk()
        for value in (*op.operands, *op.results)
    )


def rebuild_functions_with(
    module: ModuleOp,
    is_wanted: Callable[[Attribute], bool],
    translation: Callable[[func.FuncOp], Translation[V]],
) -> None:
    """Translate the functions that use such a type. Each keeps its former signature."""

    def rebuild(function: func.FuncOp) -> list[Operation] | None:
        if not uses_type(function, is_wanted):
            return None
        made = translation(function).rebuilt()
        made.attributes.setdefault(runtime.MEMREF_SIGNATURE, function.function_type)
        return [made]

    rewrite_once(module, RebuildFunctions(rebuild))
