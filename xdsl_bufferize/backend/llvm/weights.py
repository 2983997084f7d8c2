"""Large globals of code that runs in this process. LLVM sees only their names."""

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import llvm
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.backend.llvm.native import take_tables
from xdsl_bufferize.backend.lowering.memref_makers import LEAST_ALIGNMENT


def _aligned_copy(data: NDArray[np.uint8], alignment: int) -> NDArray[np.uint8]:
    room = np.empty(data.size + alignment, np.uint8)
    copy = room[-room.ctypes.data % alignment :][: data.size]
    copy[:] = data
    return copy


def take_weights(
    module: ModuleOp, shows_addresses: bool
) -> dict[str, NDArray[np.uint8]]:
    """
    Leave only declarations of these, and give each one's memory. A constant is used
    where it lies, unless the program could tell that it is less aligned than it asked.
    """
    weights: dict[str, NDArray[np.uint8]] = {}
    for op, table in take_tables(module).items():
        data = np.frombuffer(table, np.uint8)
        alignment = max(op.alignment.value.data if op.alignment else 0, LEAST_ALIGNMENT)
        needed = alignment if shows_addresses else LEAST_ALIGNMENT
        if op.constant is None or data.ctypes.data % needed:
            data = _aligned_copy(data, alignment)
        op.linkage = llvm.LinkageAttr("external")
        weights[op.sym_name.data] = data
    return weights
