"""Keeps the data of globals in NumPy arrays, so that LLVM sees only their names."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    ModuleOp,
    UnitAttr,
)

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.program import external_uses, is_defined
from xdsl_bufferize.backend.llvm.native import LARGE_TABLE
from xdsl_bufferize.backend.lowering.memrefs.descriptors import item_bytes
from xdsl_bufferize.backend.lowering.memrefs.literals import (
    flat_type,
    literal_of,
    stored_bytes,
)
from xdsl_bufferize.backend.lowering.memrefs.memref_makers import MIN_ALIGNMENT
from xdsl_bufferize.dialects.dense import dense_from_bytes, held_bytes
from xdsl_bufferize.utils.diagnostics import BufferizationError


@dataclass(frozen=True)
class Weight:
    """A large constant, or a global that the program may change."""

    data: NDArray[np.uint8]
    alignment: int
    mutable: bool

    @staticmethod
    def of(pattern: bytes, size: int, alignment: int, mutable: bool) -> "Weight":
        """
        Make a weight of `size` bytes that repeat the pattern. A constant that is
        already whole and aligned is not copied.
        """
        data = np.frombuffer(pattern, np.uint8)
        if mutable or data.size != size or data.ctypes.data % alignment:
            room = np.zeros(size + alignment, np.uint8)
            given, data = data, room[-room.ctypes.data % alignment :][:size]
            if size and given.any():
                data.reshape(-1, given.size)[:] = given
        return Weight(data, alignment, mutable)


def take_weights(module: ModuleOp) -> dict[str, Weight]:
    """
    Take the data out of large or mutable globals, and mark those as imported.

    A weight gets the alignment that it asks for only if the program can see addresses,
    since aligning it may take a copy.
    """
    shows_addresses = any(external_uses(module)) or any(
        isinstance(op, memref.ExtractAlignedPointerAsIndexOp) for op in module.walk()
    )
    weights: dict[str, Weight] = {}
    for op in module.ops:
        if not isinstance(op, memref.GlobalOp) or not is_defined(op):
            continue
        flat, mutable = flat_type(op, op.type, 64), op.constant is None
        size = flat.element_count() * item_bytes(op, flat, 64)
        if size <= LARGE_TABLE and not mutable:
            continue
        literal, pattern = literal_of(op), b""
        if isinstance(literal, DenseIntOrFPElementsAttr):
            dense = cast(DenseIntOrFPElementsAttr, literal)
            pattern = stored_bytes(dense, flat.element_type)
        asked = op.alignment.value.data if op.alignment else 0
        alignment = max(asked if shows_addresses else 0, MIN_ALIGNMENT)
        try:
            weights[op.sym_name.data] = Weight.of(pattern, size, alignment, mutable)
        except (MemoryError, ValueError):
            raise BufferizationError(op, f"out of memory: {size} bytes") from None
        op.properties["initial_value"] = op.attributes[runtime.IMPORTED] = UnitAttr()
        op.properties.pop("alignment", None)
    return weights


def inline_resources(module: ModuleOp) -> None:
    """
    Turn each remaining `dense_resource` into a `dense`, so that the module's text holds
    its data.
    """
    for op in module.walk():
        if isinstance(op, memref.GlobalOp):
            if (literal := literal_of(op)) is not None:
                op.properties["initial_value"] = literal
        elif isinstance(op, arith.ConstantOp) and isinstance(
            op.value, DenseResourceAttr
        ):
            data = held_bytes(cast(DenseIntOrFPElementsAttr, literal_of(op)))
            op.properties["value"] = dense_from_bytes(cast(Any, op.result.type), data)
