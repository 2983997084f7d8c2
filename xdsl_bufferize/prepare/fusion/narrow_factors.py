"""
Decides which ops a contraction may absorb and still have a fast kernel.

ONNX's quantized matmul arrives as three ops on `i32` tensors:

    %wide = extui(%x)
    %centred = %wide - extui(%zero_point)
    matmul(%centred, ...)

The back end widens a factor as it reads it, so fusing the first two saves their memory
and lets it use dot products of bytes.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import bf16, f16, f32, i8
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import OpResult, SSAValue

from xdsl_bufferize.analysis.contractions import Contraction, conversions_of
from xdsl_bufferize.analysis.size_guesses import guessed_iterations
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.prepare.footprints import is_always_there
from xdsl_bufferize.prepare.fusion.recipes import Nest
from xdsl_bufferize.value_types.shaped import element_of

_EXTENSIONS = (arith.ExtSIOp, arith.ExtUIOp)


def _holds_bytes(value: SSAValue, may_subtract: bool) -> bool:
    """
    Whether a tensor has 8-bit integers, or is only made by widening such a tensor and
    subtracting at most one zero point of 8 bits.
    """
    if element_of(value.type) == i8:
        return True
    view = structured(value.op) if isinstance(value, OpResult) else None
    if view is None or len(view.outputs) != 1 or not value.has_one_use():
        return False
    if view.indexing_maps[0] != view.indexing_maps[-1] or not view.inputs:
        return False
    element, ops = conversions_of(terminator(view.body).operands[0], view)
    if element is not view.body.args[0]:
        return False
    for op in reversed(ops):
        if isinstance(op, arith.SubiOp) and may_subtract and op.rhs.type != i8:
            zero_point, widening = conversions_of(op.rhs, view)
            inputs = zip(view.body.args, view.indexing_maps, strict=False)
            varies = any(arg is zero_point and map_.results for arg, map_ in inputs)
            is_byte = zero_point.type == i8 and len(widening) == 1
            if varies or not (is_byte or type(zero_point.owner) is arith.ConstantOp):
                return False
            may_subtract = False
        elif not isinstance(op, _EXTENSIONS):
            return False
    return _holds_bytes(view.inputs[0], may_subtract)


def _widens_weights(nest: Nest) -> bool:
    """Whether the op only converts a narrow constant or argument to `f32`."""
    # The body must have one op besides constants, and read only the first operand.
    if len(nest.work) != 1 or nest.operands != [0] or not nest.view.inputs:
        return False
    op, source = nest.work[0], nest.view.inputs[0]
    return (
        isinstance(op, arith.ExtFOp | arith.SIToFPOp | arith.UIToFPOp)
        and op.operands[0] is nest.view.body.args[0]
        and op.operand_types[0] in (i8, f16, bf16)
        and op.result_types[0] == f32
        and is_always_there(source)
    )


def _is_narrow_weight(value: SSAValue) -> bool:
    """Whether a tensor is a narrow constant or argument, or a conversion of one."""
    view = structured(value.op) if isinstance(value, OpResult) else None
    if view is not None and len(view.inputs) == 1 and value.has_one_use():
        element, _ = conversions_of(terminator(view.body).operands[0], view)
        if element is view.body.args[0]:
            value = view.inputs[0]
    return element_of(value.type) in (i8, f16, bf16) and is_always_there(value)


def _scales_weights_read_once(reader: Contraction, nest: Nest) -> bool:
    """
    Whether the op scales narrow weights, of which the product reads each only once.

    Such a product reuses nothing, so it loses nothing by running as plain loops.
    """
    sizes, weights = reader.view.loop_sizes() or [None], nest.view.inputs[:1]
    return (
        None not in sizes
        and guessed_iterations(sizes) == guessed_iterations(nest.sizes)
        and nest.is_cheap
        and any(map(_is_narrow_weight, weights))
    )


def may_absorb(reader: Contraction, nest: Nest) -> bool:
    """
    Whether the contraction can run the op of `nest` on each element as it reads it.

    A sum of `f32` absorbs the widening of narrow weights, or their scaling if it reads
    each only once. Any other sum absorbs only steps that widen bytes or subtract a zero
    point. All its factors must come from bytes in that way, and its own body may do no
    more to them than extend their signs.
    """
    if not reader.has_tiled_kernel:
        return False
    if reader.sum_type == f32:
        return _widens_weights(nest) or _scales_weights_read_once(reader, nest)
    # Only a matrix product of two tensors of bytes has a kernel for any zero points.
    is_matmul = list(reader.view.iterator_types).count(IteratorType.REDUCTION) == 1
    factors = [reader.view.inputs[factor.operand] for factor in reader.factors]
    ops = (op for factor in reader.factors for op in factor.prologue)
    return (
        all(isinstance(op, arith.ExtSIOp) for op in ops)
        and all(_holds_bytes(factor, may_subtract=is_matmul) for factor in factors)
        and all(isinstance(op, (*_EXTENSIONS, arith.SubiOp)) for op in nest.work)
        and element_of(nest.op.results[0].type) != i8
    )
