"""
The patterns that stock `canonicalize` gains. Each is imported on its first use. Until
we are asked for, only an op with tensors is offered to them.
"""

from functools import cache
from importlib import import_module

from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation
from xdsl.pattern_rewriter import RewritePattern

from xdsl_bufferize.compat.patching import add_canonicalization
from xdsl_bufferize.value_types.shaped import is_tensor

_ERASE_UNREAD = "unused.EraseUnreadValues"
_FORWARD = "carried.ForwardUnchangedValues"
_UNCAST = "memref.FoldCastIntoUser"

_PATTERNS = {
    "bufferization.alloc_tensor": [_ERASE_UNREAD],
    "bufferization.clone": [_ERASE_UNREAD],
    "bufferization.to_buffer": [
        "bufferization.FoldToTensorOfToBuffer",
        "bufferization.FoldToBufferOfToTensor",
        _ERASE_UNREAD,
    ],
    "bufferization.to_tensor": [_ERASE_UNREAD],
    "func.func": ["bufferization.TakeLateSnapshots", _ERASE_UNREAD],
    "memref.alloc": [_ERASE_UNREAD],
    "memref.alloca": [_ERASE_UNREAD],
    "memref.cast": ["memref.FoldNeedlessCast"],
    "memref.copy": ["memref.EraseSelfCopy", _UNCAST],
    "memref.dealloc": [_UNCAST],
    "memref.dim": [_UNCAST],
    "memref.load": [_UNCAST],
    "memref.store": [_UNCAST],
    "memref.subview": ["memref.ComposeSubviews", "memref.FoldWholeSubview"],
    "scf.execute_region": ["scf.InlineExecuteRegion"],
    "scf.for": [
        "scf.HoistConstants",
        "scf.FoldShortFor",
        _FORWARD,
        "carried.SinkLastSnapshots",
        _ERASE_UNREAD,
    ],
    "scf.forall": ["scf.FoldShortForall"],
    "scf.if": [_FORWARD, _ERASE_UNREAD],
    "scf.index_switch": [_FORWARD, _ERASE_UNREAD],
    "scf.parallel": ["scf.FoldShortParallel"],
    "scf.while": ["scf.FoldShortWhile", _FORWARD, _ERASE_UNREAD],
    "scf.yield": [_FORWARD],
    "tensor.cast": ["memref.FoldNeedlessCast"],
    "tensor.dim": [_UNCAST],
    "tensor.extract": [_UNCAST],
}


def _load(name: str) -> RewritePattern:
    module, _, pattern = name.partition(".")
    return getattr(import_module(f"{__name__}.{module}"), pattern)()


def _is_ours(op: Operation) -> bool:
    """
    Return whether it holds a tensor, or has a property that xDSL alone cannot read.
    """
    return not op.properties.keys().isdisjoint(("no_inline", "unsignedCmp")) or any(
        is_tensor(value.type)
        for inner in (op.walk() if op.name == "func.func" else (op,))
        for value in (*inner.operands, *inner.results)
    )


@cache
def attach_patterns(op: type[Operation]) -> None:
    if (names := _PATTERNS.get(op.name)) and issubclass(op, IRDLOperation):
        add_canonicalization(op, lambda: tuple(map(_load, names)), _is_ours)
