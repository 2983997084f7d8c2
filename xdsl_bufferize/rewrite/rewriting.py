"""
Carries out a plan: its copies become ops, and each op takes its memref form.

    %r = tensor.insert %x into %t[%i]

becomes a `memref.store` to the buffer of `%t`, which then stands for `%r`. If the plan
says to copy the operand, an allocation and a copy come first.
"""

from collections.abc import Sequence

from xdsl.dialects import arith, bufferization, memref
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.dialects.scf import YieldOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.tensors.program import Node
from xdsl_bufferize.decide.decisions import Action, Cause, Decision
from xdsl_bufferize.decide.layouts import LayoutInference
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.interfaces.builder import BufferBuilder, RewriteContext
from xdsl_bufferize.interfaces.effects import Carry
from xdsl_bufferize.ir.build.constant_globals import Globals
from xdsl_bufferize.ir.queries import Operand, point_after, tensor_operands
from xdsl_bufferize.models.insertion import anchor_of
from xdsl_bufferize.value_types.shaped import BufferType, is_tensor

_SPENT_ATTRIBUTES = ("bufferization.writable", "bufferization.buffer_layout")
"""These attributes only guide bufferization, and are dropped after it."""
_NEEDLESS_IF_UNUSED = (
    arith.ConstantOp,
    bufferization.ToBufferOp,
    memref.AllocOp,
    memref.CastOp,
    memref.CollapseShapeOp,
    memref.DimOp,
    memref.ExpandShapeOp,
    memref.GetGlobalOp,
    memref.SubviewOp,
)


class BufferizeOps(RewritePattern):
    """
    Rewrites each op as a solved plan says. It must meet every op once, and after
    those that define its operands, as `rewrite` arranges.
    """

    def __init__(self, layouts: LayoutInference) -> None:
        self.layouts = layouts
        self.nodes: dict[Operation, Node] = {}
        self._context = RewriteContext(
            layouts.settings,
            layouts.made,
            lambda op: self.nodes[op].effects,
            Globals(layouts.plan.module, layouts.settings.buffer_alignment),
        )
        self._decisions: dict[Operand, Decision] = {}
        self._detached: dict[SSAValue, tuple[Cause, bool]] = {}
        self._unmoved: set[SSAValue] = set()
        for state in layouts.plan.states.values():
            self.nodes.update((node.op, node) for node in state.facts.program.nodes)
            self._context.redundant |= state.redundant
            self._decisions.update(state.decisions)
            self._unmoved |= state.unmoved
            for tensor, cause in state.detached.items():
                self._detached[tensor] = cause, state.facts.liveness.is_read(tensor)
        self._tensors = {
            op: [(i, op.operands[i].type) for i in tensor_operands(op)]
            for op in self.nodes
        }
        self._yielded: dict[SSAValue, SSAValue] = {}
        self._spent: list[Operation] = []
        """These ops are rewritten, but an `scf.yield` still uses their old results."""
        self._arguments: dict[SSAValue, SSAValue] = {}
        self._foreign: dict[tuple[SSAValue, BufferType], SSAValue] = {}

    def rewrite(self, rewriter: PatternRewriter) -> None:
        """Rewrites the module, and then erases what it made needlessly."""
        module = self.layouts.plan.module
        rewrite_once(module, self, within=rewriter)
        for op in self._spent:
            rewriter.erase(op)
        used: set[str] = set()
        for op in reversed(self._context.made):
            if isinstance(op, _NEEDLESS_IF_UNUSED) and op.results[0].first_use is None:
                rewriter.erase(op)
            elif isinstance(op, memref.GetGlobalOp):
                used.add(op.name_.root_reference.data)
        if needed := [
            op for name, op in self._context.globals.ops.items() if name in used
        ]:
            rewriter.insert(needed, InsertPoint.at_start(module.body.block))

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, FuncOp):
            self._rewrite_function(op, rewriter)
        elif isinstance(op, YieldOp):
            op.operands = [self._yielded.get(value, value) for value in op.operands]
        if (node := self.nodes.get(op)) is None:
            return
        builder = BufferBuilder(
            self._context, rewriter, op, InsertPoint.before(anchor_of(op))
        )
        self._retype_arguments(op, rewriter)
        if tensors := self._tensors[op]:
            self._prepare_operands(node, tensors, builder)
        if not node.opaque and (tensors or any(is_tensor(r.type) for r in op.results)):
            self._rewrite_op(node, builder)

    def _rewrite_function(self, function: FuncOp, rewriter: PatternRewriter) -> None:
        """Gives a function the memref types that the plan has for its signature."""
        layouts = self.layouts
        if function not in layouts.plan.summaries:
            return
        if layouts.settings.bufferize_function_boundaries:
            inputs = [
                layouts.argument_type(function, i) if is_tensor(type_) else type_
                for i, type_ in enumerate(function.function_type.inputs)
            ]
            outputs = [
                layouts.result_type(function, i) if is_tensor(type_) else type_
                for i, type_ in enumerate(function.function_type.outputs)
            ]
            function.function_type = FunctionType.from_lists(inputs, outputs)
            _drop_spent_attributes(function)
        self._retype_arguments(function, rewriter)

    def _retype_arguments(self, op: Operation, rewriter: PatternRewriter) -> None:
        for block in (block for region in op.regions for block in region.blocks):
            for argument in block.args:
                if self.layouts.is_bufferized(argument):
                    self._arguments[argument] = self._retype(op, argument, rewriter)

    def _retype(
        self, op: Operation, tensor: SSAValue, rewriter: PatternRewriter
    ) -> SSAValue:
        """
        Changes a value's type to a memref in place, and copies it if the plan says so.
        """
        buffer = rewriter.replace_value_with_new_type(tensor, self.layouts.made(tensor))
        if tensor in self._detached:
            uses = set(buffer.uses)
            builder = BufferBuilder(self._context, rewriter, op, point_after(buffer))
            copy = self._detach(tensor, buffer, builder)
            rewriter.replace_uses_with_if(buffer, copy, uses.__contains__)
        return buffer

    def _detach(
        self, tensor: SSAValue, buffer: SSAValue, builder: BufferBuilder
    ) -> SSAValue:
        """
        Gives a tensor a buffer of its own, with the contents only if they are read.
        """
        cause, is_read = self._detached[tensor]
        return builder.duplicate(buffer, None, is_read, cause.reason())

    def _prepare_operands(
        self,
        node: Node,
        tensors: Sequence[tuple[int, Attribute]],
        builder: BufferBuilder,
    ) -> None:
        """
        Gives the op a buffer for each tensor operand, or a tensor if the op is opaque.
        """
        op = node.op
        operands = list(op.operands)
        unmoved = {
            closed.next.number: self._arguments[closed.argument]
            for closed in node.closes
            if isinstance(closed, Carry)
            and closed.argument in self._unmoved
            and closed.argument.owner is op.parent
        }
        for index, tensor_type in tensors:
            if not node.opaque:
                buffer = unmoved.get(index)
                operands[index] = buffer or self._buffer_for(
                    Operand(op, index), builder
                )
            elif not is_tensor(operands[index].type):
                operands[index] = builder.value(
                    bufferization.ToTensorOp.create(
                        operands=[operands[index]], result_types=[tensor_type]
                    )
                )
        op.operands = operands

    def _buffer_for(self, use: Operand, builder: BufferBuilder) -> SSAValue:
        """Returns an operand's buffer, copied and cast as the plan says."""
        buffer, wanted = use.value, self.layouts.required.get(use)
        decision = self._decisions.get(use)
        if is_tensor(buffer.type):
            if decision is None and wanted is not None:
                type_ = wanted
            else:
                type_ = self.layouts.made(buffer)
            buffer = self._foreign_buffer(buffer, type_, builder)
        if decision is not None and decision.cause is not None:
            contents = decision.action is Action.COPY
            buffer = builder.duplicate(
                buffer, wanted, contents, decision.cause.reason()
            )
        return buffer if wanted is None else builder.cast(buffer, wanted)

    def _foreign_buffer(
        self, tensor: SSAValue, type_: BufferType, builder: BufferBuilder
    ) -> SSAValue:
        """Returns a read-only buffer for a tensor whose op is not bufferized."""
        if (buffer := self._foreign.get((tensor, type_))) is None:
            point, builder.point = builder.point, point_after(tensor)
            buffer = self._foreign[tensor, type_] = builder.value(
                bufferization.ToBufferOp.create(
                    operands=[tensor],
                    result_types=[type_],
                    properties={"read_only": UnitAttr()},
                )
            )
            builder.point = point
        return buffer

    def _rewrite_op(self, node: Node, builder: BufferBuilder) -> None:
        """Lets the op's model rewrite it, and replaces its results by their buffers."""
        op, rewriter = node.op, builder.rewriter
        new = node.model.rewrite(op, builder) if node.model else None
        if new is None:
            for result in op.results:
                if is_tensor(result.type):
                    self._retype(op, result, rewriter)
            return
        for result, value in zip(op.results, new, strict=True):
            if is_tensor(result.type):
                value = builder.cast(value, self.layouts.made(result))
                if result in self._detached and result not in self.layouts.gathered:
                    value = self._detach(result, value, builder)
            # xDSL takes linear time to change one operand, and a yield may have many.
            if not op.regions and isinstance(result.get_user_of_unique_use(), YieldOp):
                self._yielded[result] = value
                value.name_hint = value.name_hint or result.name_hint
            else:
                rewriter.replace_all_uses_with(result, value)
        if self._yielded.keys().isdisjoint(op.results):
            rewriter.erase(op)
        else:
            self._spent.append(op)


def _drop_spent_attributes(function: FuncOp) -> None:
    if function.arg_attrs is not None:
        kept = [
            DictionaryAttr(
                {k: v for k, v in each.data.items() if k not in _SPENT_ATTRIBUTES}
            )
            for each in function.arg_attrs
        ]
        function.arg_attrs = (
            ArrayAttr(kept) if any(each.data for each in kept) else None
        )
