"""Cuts a failing program down, for failures that Hypothesis did not draw."""

import time

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
)
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from xdsl_bufferize.utils.diagnostics import BufferizationError

from . import parse


def _has_effects(op):
    return op.name == "func.call" or not (op.results or op.has_trait(IsTerminator))


def _sweep(module):
    """Erase what has no use and shows nothing."""
    called = {
        op.callee.string_value() for op in module.walk() if op.name == "func.call"
    }
    for op in reversed(list(module.walk())):
        if op.name == "func.func":
            if op.sym_visibility and op.sym_name.data not in called:
                Rewriter.erase_op(op)
        elif op.results and not any(result.first_use for result in op.results):
            if not any(map(_has_effects, op.walk())):
                Rewriter.erase_op(op)


def _constant(value, before):
    type = value.type
    if isinstance(type, TensorType):
        shape = [4 if size < 0 else size for size in type.get_shape()]
        static = TensorType(type.element_type, shape)
        ops = [arith.ConstantOp(DenseIntOrFPElementsAttr.from_list(static, [5]))]
        ops += [tensor.CastOp(ops[0], type)] if static != type else []
    elif isinstance(type, IndexType | IntegerType):
        ops = [arith.ConstantOp(IntegerAttr(1, type))]
    elif isinstance(type, AnyFloat):
        ops = [arith.ConstantOp(FloatAttr(1.0, type))]
    else:
        raise TypeError(f"{type} has no constants")
    Rewriter.insert_op(ops, InsertPoint.before(before))
    return ops[-1].results[0]


def _bypass(op, choice):
    """Replace each result with an operand of its type, or else with a constant."""
    for number, result in enumerate(op.results):
        alike = [value for value in op.operands if value.type == result.type]
        if alike and choice is not None:
            result.replace_all_uses_with(alike[(number + choice) % len(alike)])
        elif result.first_use:
            result.replace_all_uses_with(_constant(result, op))
    Rewriter.erase_op(op)


def _unwrap(op, region):
    """Replace an op with one run of one of its regions."""
    block = op.regions[region].block
    arguments = [op.operands[0], *op.operands[3:]] if op.name == "scf.for" else []
    terminator = block.last_op
    Rewriter.inline_block(block, InsertPoint.before(op), arguments)
    Rewriter.replace_op(op, [], list(terminator.operands))
    Rewriter.erase_op(terminator)


def _drop_slot(op, slot):
    """Take an iter_arg out of an scf.for."""
    block, init = op.body.block, op.operands[3 + slot]
    block.args[1 + slot].replace_all_uses_with(init)
    block.erase_arg(block.args[1 + slot])
    block.last_op.operands = [
        v for n, v in enumerate(block.last_op.operands) if n != slot
    ]
    inits = [value for n, value in enumerate(op.iter_args) if n != slot]
    loop = type(op)(op.lb, op.ub, op.step, inits, op.detach_region(op.body))
    Rewriter.replace_op(op, loop, [*loop.results[:slot], init, *loop.results[slot:]])


def _edits(op):
    if op.name == "func.func":
        return [] if op.sym_name.data == "main" else [(_bypass, None)]
    if op.has_trait(IsTerminator) or op.name in ("arith.constant", "builtin.module"):
        return []
    alike = sum(value.type in op.result_types for value in op.operands)
    edits = [(_bypass, choice) for choice in range(min(alike, 3))] + [(_bypass, None)]
    if op.name in ("scf.for", "scf.if", "scf.index_switch", "scf.execute_region"):
        edits += [(_unwrap, n) for n, r in enumerate(op.regions) if len(r.blocks) == 1]
    if op.name == "scf.for":
        edits += [(_drop_slot, slot) for slot in range(len(op.results))]
    return edits


def shrink(text, still_fails, seconds=60):
    """The shortest variant found for which `still_fails(module)`."""
    deadline = time.monotonic() + seconds
    best, position, progress = parse(text), -1, False
    while time.monotonic() < deadline:
        ops = list(best.walk())
        if -position > len(ops):
            if not progress:
                break
            position, progress = -1, False
        for edit, choice in _edits(ops[position]):
            module = best.clone()
            try:
                edit(list(module.walk())[position], choice)
                _sweep(module)
                if sum(1 for _ in module.walk()) < len(ops) + (
                    edit is _drop_slot
                ) and still_fails(module):
                    best, progress = module, True
                    break
            except (BufferizationError, ValueError, TypeError, AttributeError):
                continue  # This edit does not suit this op.
        position -= 1
    return f"{best!s}\n"
