"""Checks that a module is valid, in time linear in its size."""

import sys
from collections.abc import Iterator
from typing import cast

from xdsl.dialects.builtin import ModuleOp, NoneAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import ForwardDeclaredValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator

from xdsl_bufferize.ir.dominance import dominator_tree
from xdsl_bufferize.ir.queries import successors
from xdsl_bufferize.ir.read.strict_verifiers import verify_strictly
from xdsl_bufferize.utils.diagnostics import BufferizationError

MAX_NESTING = 200
TOO_DEEP = f"regions are nested more than {MAX_NESTING} deep, which is the limit"
SPARSE = "sparse tensors are not bufferized; drop the encoding, or lower them first"

_FRAMES_PER_REGION = 40


def allow_nesting() -> None:
    """Make room on Python's stack for xDSL's recursion over nested regions."""
    sys.setrecursionlimit(
        max(sys.getrecursionlimit(), MAX_NESTING * _FRAMES_PER_REGION)
    )


def validate(module: ModuleOp) -> None:
    """Raise a `BufferizationError` at the first op that MLIR would refuse."""
    if not isinstance(cast(object, module), ModuleOp):
        raise TypeError(f"expected a ModuleOp, not {type(module).__name__}")
    allow_nesting()
    _check_op(module, set(), 0)


def _check_op(op: Operation, visible: set[SSAValue], depth: int) -> None:
    for position, operand in enumerate(op.operands):
        if operand not in visible:
            raise _undefined(op, position, operand)
    for result in op.results:
        _refuse_sparse(op, result.type)
    if isinstance(op, FuncOp):
        for type_ in (*op.function_type.inputs, *op.function_type.outputs):
            _refuse_sparse(op, type_)
    if op.regions:
        if depth >= MAX_NESTING:
            raise BufferizationError(op, TOO_DEEP)
        isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
        for region in op.regions:
            _check_region(op, region, set() if isolated else visible, depth + 1)
    try:
        op.verify_()
        verify_strictly(op)
    except Exception as error:
        # Stock verifiers also refuse by assertions and by plain exceptions.
        cause = " ".join(str(error).split()) or "it is malformed"
        raise BufferizationError(op, f"invalid {op.name}: {cause}") from error


def _refuse_sparse(op: Operation, type_: Attribute) -> None:
    encoding = getattr(type_, "encoding", None)
    if encoding is not None and type(encoding) is not NoneAttr:
        if str(encoding).startswith("#sparse_tensor"):
            raise BufferizationError(op, SPARSE)


def _undefined(op: Operation, position: int, value: SSAValue) -> BufferizationError:
    name = f"%{value.name_hint}" if value.name_hint else f"operand #{position}"
    message = f"{name} is used before its definition, or outside its scope"
    if isinstance(value, ForwardDeclaredValue):
        # The parser leaves a forward declaration behind if the op's own region defines
        # the name.
        return BufferizationError(op, message)
    owner = value.owner
    definition = owner if isinstance(owner, Operation) else owner.parent_op()
    return BufferizationError(op, message, [(definition, "it is defined here")])


def _check_region(
    owner: Operation, region: Region, visible: set[SSAValue], depth: int
) -> None:
    entry = region.first_block
    if entry is None:
        return
    for block in region.blocks:
        if any(target.parent is not region for target in successors(block)):
            raise BufferizationError(block.last_op, "a branch cannot leave its region")
    several = entry.next_block is not None
    children = dominator_tree(region) if several else {}
    if several and any(use.operation.parent for use in entry.uses):
        raise BufferizationError(owner, "a branch leads to the region's entry block")
    # Each block is visited twice: to check it, and to forget what it defines.
    stack = [(entry, True)]
    while stack:
        block, entering = stack.pop()
        if not entering:
            visible.difference_update(_defined_in(block))
            continue
        _check_block(owner, block, visible, depth)
        stack.append((block, False))
        stack.extend((child, True) for child in reversed(children.get(block, ())))
    if unreachable := [b for b in region.blocks if several and b not in children]:
        # Dominance does not constrain an unreachable block, so it may use any value of
        # the region.
        values = [value for block in region.blocks for value in _defined_in(block)]
        visible.update(values)
        for block in unreachable:
            _check_block(owner, block, visible, depth)
        visible.difference_update(values)


def _defined_in(block: Block) -> Iterator[SSAValue]:
    yield from block.args
    for op in block.ops:
        yield from op.results


def _check_block(
    owner: Operation, block: Block, visible: set[SSAValue], depth: int
) -> None:
    # `Operation.verify` makes these checks too, but counts the region's blocks each
    # time.
    last = block.last_op
    is_alone = block.prev_block is None and block.next_block is None
    needs_terminator = not is_alone or not owner.has_trait(NoTerminator)
    if needs_terminator and (last is None or not last.has_trait(IsTerminator)):
        message = f"a block of {owner.name} ends without a terminator"
        raise BufferizationError(last or owner, message)
    for argument in block.args:
        _refuse_sparse(owner, argument.type)
    visible.update(block.args)
    for op in block.ops:
        if op.successors and op is not last:
            raise BufferizationError(op, "a branch must end its block")
        _check_op(op, visible, depth)
        visible.update(op.results)
