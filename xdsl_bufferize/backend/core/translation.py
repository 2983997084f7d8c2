"""
Rebuilds a function op by op, for lowerings that change the types of values.

Lowering complex numbers, for example, makes two values of one:

    func.func @f(%z: complex<f32>)  ->  func.func @f(%re: f32, %im: f32)

A subclass of `Translation` says which new values, or *parts*, carry an old one, and
translates the ops that compute on it. Calls, branches and yields only pass parts on, so
they are handled here.
"""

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
    """Return the error "cannot compile OP", followed by `what` if that is given."""
    message = f"cannot compile {op.name}"
    return BufferizationError(op, f"{message} {what}" if what else message)


class Translation(ABC, Generic[V]):
    """
    Builds a new body for one function.

    `values` maps each old value to a `V`, which is the subclass's own record of it. To
    cross a call, a branch or a yield, `send` turns that record into a list of new
    values, and `receive` turns the list into a record again.
    """

    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.values: dict[SSAValue, V] = {}
        self.blocks: dict[Block, Block] = {}
        self.builder = ScalarBuilder.at_end(Block(), function)
        self.op: Operation = function
        """The op that is being translated."""

    @abstractmethod
    def types(self, type_: Attribute) -> Sequence[Attribute]:
        """Return the types of the parts that carry a value of this type."""

    @abstractmethod
    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        """Return the parts that carry an old value."""

    @abstractmethod
    def receive(self, type_: Attribute, parts: Iterator[SSAValue]) -> V:
        """Consume the parts of one value of this type, and return its record."""

    @abstractmethod
    def translate(self, op: Operation) -> None:
        """Emit the new form of an op, and record its results in `values`."""

    def all_types(self, types: Iterable[Attribute]) -> list[Attribute]:
        return [part for type_ in types for part in self.types(type_)]

    def send_all(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [part for value in values for part in self.send(value)]

    def receive_all(self, values: Iterable[SSAValue], new: Iterable[SSAValue]) -> None:
        """Record the old values, given all their parts in one flat sequence."""
        parts = iter(new)
        for value in values:
            self.values[value] = self.receive(value.type, parts)

    def new_blocks(self, region: Region) -> list[Block]:
        """
        Make an empty new block for each reachable block of the region.

        Returns the old blocks, in an order that has each definition before its uses.
        """
        order = reverse_postorder(region)
        for block in order:
            self.blocks[block] = Block(arg_types=self.all_types(block.arg_types))
        return order

    def fill(self, order: Sequence[Block]) -> None:
        """Translate the ops of these old blocks into their new blocks."""
        outer = self.op
        for block in order:
            with self.builder.at(InsertPoint.at_end(self.blocks[block])):
                self.receive_all(block.args, self.blocks[block].args)
                for op in block.ops:
                    self.op, self.builder.location = op, op.location
                    self.translate(op)
        self.op, self.builder.location = outer, outer.location

    def region(self, region: Region) -> Region:
        """Return the translation of a region."""
        order = self.new_blocks(region)
        made = Region([self.blocks[block] for block in order])
        self.fill(order)
        return made

    def copy(self, op: Operation) -> None:
        """Emit the same op on the parts of its operands, and translate its regions."""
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
        self.receive_all(op.results, self.builder.insert(made).results)

    def signature(self) -> FunctionType:
        """Return the type of the new function."""
        old = self.function.function_type
        return FunctionType.from_lists(
            self.all_types(old.inputs), self.all_types(old.outputs)
        )

    def kept_attributes(
        self, given: Iterable[DictionaryAttr], types: Iterable[Attribute], count: int
    ) -> ArrayAttr[DictionaryAttr]:
        """
        Return the attributes of the `count` new arguments, or results.

        A value whose type has not changed keeps its attributes. All others get none.
        The list is cut or padded to `count`, since a subclass's `signature` may turn
        results into extra arguments.
        """
        kept, none = list[DictionaryAttr](), DictionaryAttr({})
        for attributes, type_ in zip(given, types, strict=True):
            parts = list(self.types(type_))
            kept += [attributes] if parts == [type_] else [none] * len(parts)
        padding = [none] * (count - len(kept))
        return ArrayAttr([*kept[:count], *padding])

    def rebuilt(self) -> Operation:
        """Translate the whole function, and return the new one."""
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
        """The entry block of the new function."""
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
    """A translation whose record of an old value is simply the list of its parts."""

    @abstractmethod
    def results(self, op: Operation) -> Sequence[SSAValue] | None:
        """
        Emit the op, and return the parts of all its results. Return None for an op that
        only passes values on, which is then copied.
        """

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
            self.values[op.result] = [
                self.builder.select(flag, *pair) for pair in pairs
            ]
        elif (parts := self.results(op)) is None:
            self.copy(op)
        else:
            self.receive_all(op.results, parts)


@dataclass
class RebuildFunctions(RewritePattern):
    """Replaces each function by the ops that `rebuild` returns, unless that is None."""

    rebuild: Callable[[func.FuncOp], Sequence[Operation] | None]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /):
        if (made := self.rebuild(op)) is not None:
            rewriter.replace(op, made)


def uses_type(function: func.FuncOp, is_wanted: Callable[[Attribute], bool]) -> bool:
    """Whether the function's signature or any of its ops has such a type."""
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
    """
    Translate each function that uses a type for which `is_wanted` holds.

    The new function remembers its former type, from which its C interface is made.
    """

    def rebuild(function: func.FuncOp) -> list[Operation] | None:
        if not uses_type(function, is_wanted):
            return None
        made = translation(function).rebuilt()
        made.attributes.setdefault(runtime.MEMREF_SIGNATURE, function.function_type)
        return [made]

    rewrite_once(module, RebuildFunctions(rebuild))
