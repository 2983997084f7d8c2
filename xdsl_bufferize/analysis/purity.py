"""Ops that do nothing but compute their results."""

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import IsTerminator, is_side_effect_free

from xdsl_bufferize.ir.queries import has_buffers
from xdsl_bufferize.ir.walking import rewrite_once

# xDSL knows nothing of the effects of these ops; on tensors they have none.
_PURE_ON_TENSORS = (
    "linalg.",
    "tensor.",
    "vector.transfer_",
    "vector.mask",
    "scf.",
    "bufferization.alloc_tensor",
)


def is_pure(op: Operation) -> bool:
    """Whether the op may be moved or dropped: it touches no memory, and it ends."""
    return all(map(_is_pure_itself, op.walk())) if op.regions else _is_pure_itself(op)


def _is_pure_itself(op: Operation) -> bool:
    if isinstance(op, scf.WhileOp | func.FuncOp) or op.successors:
        return False
    if has_buffers(op):
        return False
    return op.name.startswith(_PURE_ON_TENSORS) or (
        not op.regions and is_side_effect_free(op)
    )


def may_trap(op: Operation) -> bool:
    """Whether a scalar op must stay behind whatever guards it."""
    return op.name.startswith("arith.") and ("div" in op.name or "rem" in op.name)


def may_stop(op: Operation) -> bool:
    """Whether the op may end the program, and so guard what comes after it."""
    if op.name.startswith(("memref.", "vector.", "linalg.", "scf.", "bufferization.")):
        return False
    return not op.regions and not _is_pure_itself(op)


def is_unused(op: Operation) -> bool:
    return (
        bool(op.results)
        and all(result.first_use is None for result in op.results)
        and not op.has_trait(IsTerminator)
        and is_pure(op)
    )


class EraseUnused(RewritePattern):
    """One walk in reverse erases whole chains of unused ops."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if is_unused(op):
            rewriter.erase(op)


def erase_unused(module: ModuleOp) -> None:
    rewrite_once(module, EraseUnused(), reverse=True)
