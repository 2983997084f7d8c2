"""
Says what each of linalg's named ops computes: one line for each op.

A signature names the index of each dimension of each operand, as in an einsum. `h+H` is
a sliding window, `h * stride + H * dilation`. An empty operand is a scalar, and `*`
stands for all dimensions. The loops are the output's indices and then the others in
order of appearance, unless a list before a colon orders them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import f64, i32
from xdsl.ir import SSAValue

from xdsl_bufferize.dialects.linalg.scalars import Scalars

Formula = Callable[[Scalars, Sequence[SSAValue], SSAValue], SSAValue]
"""
A formula computes the new output element from the input elements and the old output
element.
"""


def convert(scalars: Scalars, inputs: Sequence[SSAValue], out: SSAValue) -> SSAValue:
    return scalars.cast(inputs[0], out.type)


def product(scalars: Scalars, inputs: Sequence[SSAValue], out: SSAValue) -> SSAValue:
    """Adds a product to the output. Any further inputs are the factors' zero points."""
    factors: list[SSAValue] = []
    for position, value in enumerate(inputs[:2]):
        factor = scalars.cast(value, out.type)
        if len(inputs) > 2:
            zero = scalars.cast(inputs[position + 2], out.type)
            factor = scalars.apply("sub", factor, zero)
        factors.append(factor)
    return scalars.apply("add", out, scalars.apply("mul", *factors))


def signed(scalars: Scalars, inputs: Sequence[SSAValue], out: SSAValue) -> SSAValue:
    """
    Add a product to the output and ignore `cast`, as MLIR 22's `batch_reduce_matmul`
    does.
    """
    scalars.unsigned = False
    return product(scalars, inputs, out)


def uniform(scalars: Scalars, inputs: Sequence[SSAValue], out: SSAValue) -> SSAValue:
    """
    Compute a random number between two bounds, with one step of C's `rand` for each
    index.
    """
    low, high, state = inputs
    for loop in range(2):
        state = scalars.apply("add", scalars.cast(scalars.index(loop), i32), state)
        state = scalars.apply("mul", state, scalars.constant(1103515245))
        state = scalars.apply("add", state, scalars.constant(12345))
    draw = scalars.apply("add", scalars.cast(state, f64), scalars.constant(2.0**31 - 1))
    span = scalars.apply("sub", high, low)
    step = scalars.apply("mul", span, scalars.constant(2.3283064e-10))
    drawn = scalars.apply("add", scalars.apply("mul", draw, step), low)
    return scalars.cast(drawn, out.type)


def pointwise(function: str) -> Formula:
    return lambda scalars, inputs, _: scalars.apply(function, *inputs)


def pool(function: str) -> Formula:
    def formula(scalars: Scalars, inputs: Sequence[SSAValue], out: SSAValue):
        scalars.unsigned = function.endswith("_unsigned")
        return scalars.apply(function, out, scalars.cast(inputs[0], out.type))

    return formula


@dataclass(frozen=True)
class Row:
    signature: str
    formula: Formula = product
    properties: tuple[str, ...] = ()
    """
    The op has these properties. An op with windows also has `strides` and `dilations`.
    """


ARITY = {
    **dict.fromkeys(("abs", "ceil", "erf", "exp", "floor", "log", "negf"), 1),
    **dict.fromkeys(("reciprocal", "round", "rsqrt", "sqrt", "square", "tanh"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "div_unsigned", "powf"), 2),
    **dict.fromkeys(("max_signed", "min_signed", "max_unsigned", "min_unsigned"), 2),
    "select": 3,
}
"""
This gives the number of inputs of each kind of `linalg.elementwise`. Most kinds are
also ops of their own.
"""


def elementwise(function: str) -> Row:
    return Row(", ".join("*" * ARITY[function]) + " -> *", pointwise(function))


_CAST = ("cast",)
_CAST_AND_MAPS = ("cast", "indexing_maps")
_SUM, _MAX, _MIN = pool("add"), pool("max_signed"), pool("min_signed")
_UMAX, _UMIN = pool("max_unsigned"), pool("min_unsigned")

# fmt: off
TABLE: dict[str, Row] = {
    **{name: elementwise(name) for name in ARITY if name[:4] not in ("max_", "min_")},
    "max": elementwise("max_signed"),
    "min": elementwise("min_signed"),
    "copy": Row("* -> *", convert, _CAST),
    "fill": Row(" -> *", convert),
    "fill_rng_2d": Row(", , -> m n", uniform),

    "dot": Row("k, k -> "),
    "matvec": Row("m k, k -> m"),
    "vecmat": Row("k, k n -> n"),
    "matmul": Row("m k, k n -> m n", product, _CAST_AND_MAPS),
    "quantized_matmul": Row("m k, k n, , -> m n"),
    "mmt4d": Row("m n k M N K: m k M K, n k N K -> m n M N"),
    "batch_matvec": Row("b m k, b k -> b m"),
    "batch_vecmat": Row("b k, b k n -> b n"),
    "batch_matmul": Row("b m k, b k n -> b m n", product, _CAST_AND_MAPS),
    "quantized_batch_matmul": Row("b m k, b k n, , -> b m n"),
    "batch_mmt4d": Row("b m n k M N K: b m k M K, b n k N K -> b m n M N"),
    "batch_reduce_matmul": Row("b m n k: b m k, b k n -> m n", signed, _CAST_AND_MAPS),

    "conv_1d": Row("w+W, W -> w"),
    "conv_2d": Row("h+H w+W, H W -> h w"),
    "conv_3d": Row("d+D h+H w+W, D H W -> d h w"),
    "conv_1d_ncw_fcw": Row("n c w+W, f c W -> n f w"),
    "conv_1d_nwc_wcf": Row("n w+W c, W c f -> n w f"),
    "conv_2d_nchw_fchw": Row("n c h+H w+W, f c H W -> n f h w"),
    "conv_2d_nchw_fchw_q": Row("n c h+H w+W, f c H W, , -> n f h w"),
    "conv_2d_ngchw_fgchw": Row("n g c h+H w+W, f g c H W -> n g f h w"),
    "conv_2d_ngchw_gfchw": Row("n g c h+H w+W, g f c H W -> n g f h w"),
    "conv_2d_ngchw_gfchw_q": Row("n g c h+H w+W, g f c H W, , -> n g f h w"),
    "conv_2d_nhwc_fhwc": Row("n h+H w+W c, f H W c -> n h w f"),
    "conv_2d_nhwc_fhwc_q": Row("n h+H w+W c, f H W c, , -> n h w f"),
    "conv_2d_nhwc_hwcf": Row("n h+H w+W c, H W c f -> n h w f"),
    "conv_2d_nhwc_hwcf_q": Row("n h+H w+W c, H W c f, , -> n h w f"),
    "conv_2d_nhwgc_gfhwc": Row("n h+H w+W g c, g f H W c -> n h w g f"),
    "conv_2d_nhwgc_gfhwc_q": Row("n h+H w+W g c, g f H W c, , -> n h w g f"),
    "conv_3d_ncdhw_fcdhw": Row("n c d+D h+H w+W, f c D H W -> n f d h w"),
    "conv_3d_ndhwc_dhwcf": Row("n d+D h+H w+W c, D H W c f -> n d h w f"),
    "conv_3d_ndhwc_dhwcf_q": Row("n d+D h+H w+W c, D H W c f, , -> n d h w f"),

    "depthwise_conv_1d_ncw_cw": Row("n w c W: n c w+W, c W -> n c w"),
    "depthwise_conv_1d_nwc_wc": Row("n w+W c, W c -> n w c"),
    "depthwise_conv_1d_nwc_wcm": Row("n w+W c, W c m -> n w c m"),
    "depthwise_conv_2d_nchw_chw": Row("n h w c H W: n c h+H w+W, c H W -> n c h w"),
    "depthwise_conv_2d_nhwc_hwc": Row("n h+H w+W c, H W c -> n h w c"),
    "depthwise_conv_2d_nhwc_hwc_q": Row("n h+H w+W c, H W c, , -> n h w c"),
    "depthwise_conv_2d_nhwc_hwcm": Row("n h+H w+W c, H W c m -> n h w c m"),
    "depthwise_conv_2d_nhwc_hwcm_q": Row("n h+H w+W c, H W c m, , -> n h w c m"),
    "depthwise_conv_3d_ncdhw_cdhw":
        Row("n d h w D H W c: n c d+D h+H w+W, c D H W -> n c d h w"),
    "depthwise_conv_3d_ndhwc_dhwc":
        Row("n d h w D H W c: n d+D h+H w+W c, D H W c -> n d h w c"),
    "depthwise_conv_3d_ndhwc_dhwcm":
        Row("n d h w m D H W c: n d+D h+H w+W c, D H W c m -> n d h w c m"),

    "pooling_ncw_max": Row("n c w+W, W -> n c w", _MAX),
    "pooling_ncw_sum": Row("n c w+W, W -> n c w", _SUM),
    "pooling_nwc_max": Row("n w+W c, W -> n w c", _MAX),
    "pooling_nwc_max_unsigned": Row("n w+W c, W -> n w c", _UMAX),
    "pooling_nwc_min": Row("n w+W c, W -> n w c", _MIN),
    "pooling_nwc_min_unsigned": Row("n w+W c, W -> n w c", _UMIN),
    "pooling_nwc_sum": Row("n w+W c, W -> n w c", _SUM),
    "pooling_nchw_max": Row("n c h+H w+W, H W -> n c h w", _MAX),
    "pooling_nchw_sum": Row("n c h+H w+W, H W -> n c h w", _SUM),
    "pooling_nhwc_max": Row("n h+H w+W c, H W -> n h w c", _MAX),
    "pooling_nhwc_max_unsigned": Row("n h+H w+W c, H W -> n h w c", _UMAX),
    "pooling_nhwc_min": Row("n h+H w+W c, H W -> n h w c", _MIN),
    "pooling_nhwc_min_unsigned": Row("n h+H w+W c, H W -> n h w c", _UMIN),
    "pooling_nhwc_sum": Row("n h+H w+W c, H W -> n h w c", _SUM),
    "pooling_ndhwc_max": Row("n d+D h+H w+W c, D H W -> n d h w c", _MAX),
    "pooling_ndhwc_min": Row("n d+D h+H w+W c, D H W -> n d h w c", _MIN),
    "pooling_ndhwc_sum": Row("n d+D h+H w+W c, D H W -> n d h w c", _SUM),
}
# fmt: on
