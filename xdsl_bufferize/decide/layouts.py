"""
Infers the memref type of each tensor's buffer, and the copies that layouts call for.

Types flow forward from allocations and arguments. Where two meet, the result keeps what
they agree on: a loop that starts from a `memref<4xf32>` and yields a slice at a dynamic
offset carries `memref<4xf32, strided<[1], offset: ?>>`. This repeats until nothing
changes. If an op needs a layout that its operand cannot be cast to, that operand gets a
copy, and the function is planned again.
"""

from __future__ import annotations

from functools import cached_property
from typing import cast

from xdsl.dialects.builtin import (
    MemRefLayoutAttr,
    MemRefType,
    StridedLayoutAttr,
    TensorType,
)
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.dialects.tensor import ExtractSliceOp
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from xdsl_bufferize.analysis.tensors.program import Node
from xdsl_bufferize.decide.answers import buffers_of
from xdsl_bufferize.decide.decisions import Cause, describe
from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.decide.summary import argument_attribute
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Carry,
    Effect,
    Forward,
    New,
    Part,
    Share,
    View,
    Write,
)
from xdsl_bufferize.interfaces.layouts import Layouts
from xdsl_bufferize.ir.queries import (
    Operand,
    defining_op,
    is_private,
    op_name,
    tensor_operands,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import (
    NO_SPACE,
    BufferType,
    can_cast,
    common_type,
    contiguous,
    fully_dynamic,
    has_identity_layout,
    has_strides,
    is_ranked,
    is_tensor,
    with_shape_of,
)

_MAX_STATIC_ROUNDS = 4
"""After this many rounds, a layout that is still changing becomes fully dynamic."""
_NO_STRIDES = Cause("a buffer whose layout has no strides has no views")


class LayoutInference(Layouts):
    """Finds the types for a plan, and adds to it the copies that they need."""

    def __init__(self, plan: ModulePlan) -> None:
        self.plan = plan
        self.settings = plan.settings
        self.required: dict[Operand, BufferType] = {}
        """The type to which an operand is cast."""
        self._types: dict[SSAValue, BufferType] = {}
        self._results: dict[FuncOp, dict[int, BufferType]] = {}
        self._widened: dict[SSAValue, BufferType] = {}
        """These loop and function arguments need a vaguer type than they start with."""
        self._detached: set[SSAValue] = set()
        self._changed = self._force_dynamic_layouts = False
        self._layout_copies: list[tuple[Operation, Operand, Cause]] = []
        self.gathered: set[SSAValue] = set()
        """
        These slices are copied out by their op, since their buffers have no strides.
        """
        self._state: State

    def solve(self) -> None:
        """Alternates planning and inference, until the types need no further copies."""
        while True:
            self.plan.decide()
            self._widened.clear()
            self._results.clear()
            self._detached = {t for s in self.plan.states.values() for t in s.detached}
            rounds = 0
            while not rounds or self._changed:
                self._changed = False
                self._force_dynamic_layouts = rounds >= _MAX_STATIC_ROUNDS
                self._infer_all()
                rounds += 1
            if not self._layout_copies and self.gathered <= self._detached:
                return
            for state in self.plan.states.values():
                for tensor in filter(state.storages.__contains__, self.gathered):
                    state.hints.detached[tensor] = _NO_STRIDES
            for unit, use, cause in self._layout_copies:
                self.plan.hints[unit].moved[use] = cause

    def of(self, tensor: SSAValue) -> BufferType:
        made = self.made(tensor)
        return contiguous(made, made.memory_space) if tensor in self._detached else made

    def made(self, tensor: SSAValue) -> BufferType:
        """
        Returns the type of the buffer that a tensor is defined in, before any copy.
        """
        return self._types.get(tensor) or self._foreign_type(tensor)

    def is_bufferized(self, tensor: SSAValue) -> bool:
        return tensor in self._types

    def operand(self, op: Operation, index: int) -> BufferType:
        return self.required.get(Operand(op, index)) or self.actual(op, index)

    def actual(self, op: Operation, index: int) -> BufferType:
        tensor = op.operands[index]
        if Operand(op, index) in self._state.copies:
            return contiguous(tensor.type, self.of(tensor).memory_space)
        return self.of(tensor)

    def memory_space(self, tensor: Attribute, op: Operation | None) -> Attribute:
        """Returns the memory space of a buffer for which nothing else decides it."""
        if self.settings.use_encoding_for_memory_space and is_ranked(tensor):
            return cast(TensorType, tensor).encoding
        if self.settings.must_infer_memory_space:
            raise BufferizationError(
                op,
                "could not infer the memory space",
                [(op, "give it one, or drop the option must-infer-memory-space")],
            )
        return NO_SPACE

    @property
    def reshapes_unranked(self) -> bool:
        return self._reshapes_unranked

    @cached_property
    def _reshapes_unranked(self) -> bool:
        return any(
            isinstance(effect, View)
            and effect.part is Part.RESHAPED
            and not is_ranked(node.op.operands[effect.operand].type)
            for state in self.plan.states.values()
            for node in state.facts.program.nodes
            for effect in node.effects
        )

    def callee(self, call: CallOp) -> FuncOp:
        return self.plan.graph.callee[call]

    def argument_type(self, function: FuncOp, index: int) -> BufferType:
        tensor = function.function_type.inputs.data[index]
        space = self.memory_space(tensor, function)
        if (layout := argument_attribute(function, index, "buffer_layout")) is not None:
            if not (isinstance(layout, MemRefLayoutAttr) and is_ranked(tensor)):
                message = (
                    "bufferization.buffer_layout must be a layout of a ranked tensor"
                )
                raise BufferizationError(function, message)
            return _with_layout(function, contiguous(tensor, space), layout)
        if self._infers_arguments(function):
            known = self._widened.get(function.body.blocks[0].args[index])
            return known or contiguous(tensor, space)
        return self._at_boundary(tensor, space)

    def result_type(self, function: FuncOp, index: int) -> BufferType:
        if known := self._results.get(function, {}).get(index):
            return known
        tensor = function.function_type.outputs.data[index]
        return self._at_boundary(tensor, self.memory_space(tensor, function))

    def pass_argument(
        self, function: FuncOp, index: int, actual: BufferType
    ) -> BufferType:
        expected = self.argument_type(function, index)
        fixed = argument_attribute(function, index, "buffer_layout") is not None
        if self._infers_arguments(function) and not fixed:
            if actual.memory_space == expected.memory_space:
                self._widen(function.body.blocks[0].args[index], expected, actual)
        return self.argument_type(function, index)

    def pass_result(
        self, function: FuncOp, index: int, actual: BufferType
    ) -> BufferType:
        inferred = self._infers_arguments(function) or (
            self.settings.function_boundary_type_conversion == "infer-layout-map"
        )
        if inferred and function not in self.plan.graph.recursive:
            results = self._results.setdefault(function, {})
            known = results.get(index, actual)
            results[index] = self._common(function, known, actual)
            self._changed |= results[index] != known
        return self.result_type(function, index)

    def _at_boundary(self, tensor: Attribute, space: Attribute) -> BufferType:
        if self.settings.function_boundary_type_conversion == "identity-layout-map":
            return contiguous(tensor, space)
        return fully_dynamic(tensor, space)

    def _infers_arguments(self, function: FuncOp) -> bool:
        private = is_private(function) and not function.is_declaration
        return private and self.settings.infer_private_layouts

    def _foreign_type(self, tensor: SSAValue) -> BufferType:
        """Returns the buffer type for a tensor whose op is not bufferized."""
        identity = self.settings.unknown_type_conversion == "identity-layout-map"
        space = self.memory_space(tensor.type, defining_op(tensor))
        return (contiguous if identity else fully_dynamic)(tensor.type, space)

    def _common(self, op: Operation | None, a: BufferType, b: BufferType) -> BufferType:
        """
        Returns a type that both buffers fit.

        A buffer in the default memory space is copied into the other one's space.
        """
        if a.memory_space == NO_SPACE != b.memory_space:
            a = contiguous(a, b.memory_space)
        elif b.memory_space == NO_SPACE != a.memory_space:
            b = contiguous(b, a.memory_space)
        elif a.memory_space != b.memory_space:
            raise _inconsistent(op, a, b)
        return common_type(a, b)

    def _widen(self, argument: SSAValue, known: BufferType, actual: BufferType) -> None:
        """
        Makes an argument's type vague enough for `actual`, from the next round on.
        """
        wider = self._common(defining_op(argument), known, actual)
        if wider != known:
            self._widened[argument] = wider
            self._changed = True

    def _infer_all(self) -> None:
        """Runs one round of inference over all functions."""
        self._types.clear()
        self._layout_copies.clear()
        self.gathered.clear()
        self.required.clear()
        if self._force_dynamic_layouts:
            self._make_arguments_dynamic()
        for unit, state in self.plan.states.items():
            self._state = state
            if isinstance(unit, FuncOp) and self.settings.bufferize_function_boundaries:
                for argument in unit.body.blocks[0].args:
                    if is_tensor(argument.type):
                        self._types[argument] = self.argument_type(unit, argument.index)
            edges: list[tuple[Operand, SSAValue]] = []
            for node in self._state.facts.program.nodes:
                if not node.opaque:
                    self._infer(node, edges)
            for use, target in edges:
                wanted = self.required[use] = self._types[target]
                if self.of(use.value).memory_space != wanted.memory_space:
                    if self._is_placed(use.value):
                        raise _inconsistent(
                            defining_op(target), self.of(use.value), wanted
                        )
                    self._require(use, wanted)

    def _is_placed(self, tensor: SSAValue) -> bool:
        """Whether the program says which memory space the tensor is in."""
        origins = (buffer.origin for buffer in buffers_of(self._state, tensor))
        return any(
            isinstance(origin, OpResult)
            and origin.op.get_attr_or_prop("memory_space") is not None
            for origin in origins
        )

    def _make_arguments_dynamic(self) -> None:
        for function in filter(self._infers_arguments, self.plan.graph.functions):
            for argument in function.body.blocks[0].args:
                if is_tensor(argument.type):
                    space = self.memory_space(argument.type, function)
                    self._widened[argument] = fully_dynamic(argument.type, space)

    def _infer(self, node: Node, edges: list[tuple[Operand, SSAValue]]) -> None:
        """
        Infers the types that an op defines, and adds what it passes on to `edges`.
        """
        op = node.op
        for index in tensor_operands(op):
            if node.model and (wanted := node.model.operand_type(op, index, self)):
                self._require(Operand(op, index), wanted)
        for effect in node.effects:
            self._apply(node, effect, edges)
        for closed in node.closes:
            if isinstance(closed, Carry):
                self._flow_back(closed.next, closed.argument)
                edges.append((closed.next, closed.argument))
                if closed.result is not None:
                    self._types[closed.result] = self._types[closed.argument]

    def _require(self, use: Operand, wanted: BufferType) -> None:
        """
        Records the type that an operand needs, and asks for a copy if no cast will do.
        """
        self.required[use] = wanted
        # A tensor that stays one can be turned into a buffer of any layout.
        if use not in self._state.copies and self.is_bufferized(use.value):
            if not can_cast(actual := self.of(use.value), wanted):
                cause = Cause(
                    f"{op_name(use.op)} needs {describe(use.value)} as {wanted}, "
                    f"but it is {actual}",
                    "use a contiguous tensor, or a fully dynamic layout",
                    value=use.value,
                )
                self._layout_copies.append((self._state.facts.program.unit, use, cause))

    def _apply(
        self, node: Node, effect: Effect, edges: list[tuple[Operand, SSAValue]]
    ) -> None:
        op, model = node.op, node.model
        match effect:
            case Write(operand, SSAValue() as result):
                self._types[result] = with_shape_of(
                    result.type, self.operand(op, operand)
                )
            case View(operand, result, part):
                source = self.operand(op, operand)
                usual = with_shape_of(result.type, source)
                if part is not Part.ALL:
                    usual = fully_dynamic(result.type, source.memory_space)
                found = model and model.result_type(op, result, self)
                self._types[result] = found or usual
                if type(op) is ExtractSliceOp and not has_strides(source):
                    self.gathered.add(result)
            case New(result) | Alias(result):
                found = model and model.result_type(op, result, self)
                self._types[result] = found or contiguous(
                    result.type, self.memory_space(result.type, op)
                )
            case Forward(source, target):
                edges.append((source, target))
                if self._state.facts.program.is_back_edge(effect):
                    self._flow_back(source, target)
                else:
                    self._flow(self.actual(*source), target)
            case Carry(init, argument):
                edges.append((Operand(op, init), argument))
                self._flow(self.actual(op, init), argument)
            case Share(init, argument, result):
                self._types[argument] = self.actual(op, init)
                self._types[result] = self._types[argument]
            case _:
                pass

    def _flow(self, incoming: BufferType, target: SSAValue) -> None:
        """Merges a type that arrives along a forward edge into the type of `target`."""
        incoming = with_shape_of(target.type, incoming)
        for known in filter(None, (self._types.get(target), self._widened.get(target))):
            incoming = self._common(defining_op(target), known, incoming)
        state = self._state
        moves = target in state.facts.program.headers and target not in state.unmoved
        if self._force_dynamic_layouts and moves:
            incoming = fully_dynamic(target.type, incoming.memory_space)
        self._types[target] = incoming

    def _flow_back(self, source: Operand, header: SSAValue) -> None:
        """Widens a loop's argument for the type that its back edge brings."""
        if header not in self._state.unmoved:
            self._widen(header, self._types[header], self.actual(*source))


def _inconsistent(op: Operation | None, *types: BufferType) -> BufferizationError:
    spaces = (type_.memory_space for type_ in types)
    names = " and ".join("the default" if s == NO_SPACE else str(s) for s in spaces)
    return BufferizationError(op, f"inconsistent memory spaces meet here: {names}")


def _with_layout(
    function: FuncOp, buffer: BufferType, layout: MemRefLayoutAttr
) -> BufferType:
    assert isinstance(buffer, MemRefType)
    strided = isinstance(layout, StridedLayoutAttr)
    rank = len(layout.strides) if strided else layout.get_affine_map().num_dims
    if rank != len(buffer.shape):
        message = (
            f"bufferization.buffer_layout {layout} is not of rank {len(buffer.shape)}"
        )
        raise BufferizationError(function, message)
    laid_out = MemRefType(
        buffer.element_type, buffer.shape, layout, buffer.memory_space
    )
    return buffer if has_identity_layout(laid_out) else laid_out
