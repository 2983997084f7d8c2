"""
The semantics of arith, math, complex, index, affine and ub. Each function takes
scalars, or arrays of them.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import IntegerType, ShapedType, TensorType
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.float_conversions import rounding_mode
from xdsl_bufferize.dialects.index import IN_ARITH, Predicate

from ..attributes import attribute, constant, evaluate, sizes_of
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..memory import Buffer
from ..values import (
    DType,
    Tensor,
    Value,
    as_tensor,
    check_same_shape,
    dtype_of,
    is_float,
    narrowing,
    observe,
    parts,
    width_of,
)
from . import complex_numbers, numerics
from .numerics import signed, unsigned

Function: TypeAlias = Callable[..., Any]


def _same(x: Any) -> Any:
    return x


# These keep the type of their operands, and need no conversion on the way in or out.
_PLAIN: dict[str, Function] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": operator.neg,
    "arith.maximumf": numerics.maximum,
    "arith.minimumf": numerics.minimum,
    "arith.maximumnumf": numerics.maximum_number,
    "arith.minimumnumf": numerics.minimum_number,
    "arith.flush_denormals": numerics.flush_denormals,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "math.absf": np.abs,
    "math.clampf": numerics.clamp,
    "math.isnormal": numerics.is_normal,
    "math.powf": np.power,
    "math.roundeven": np.rint,
    "math.rsqrt": numerics.reciprocal_root,
    **{
        f"math.a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    **{
        f"math.{name}": getattr(np, name)
        for name in (
            *("sin", "cos", "tan", "sinh", "cosh", "tanh", "sqrt", "cbrt", "copysign"),
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
            *("ceil", "floor", "trunc", "isnan", "isinf", "isfinite"),
        )
    },
}
_SIGNED: dict[str, Function] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.divsi": numerics.truncated_quotient,
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": numerics.ceiling_quotient,
    "arith.remsi": np.fmod,
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "math.absi": np.abs,
    "math.erf": np.vectorize(math.erf, otypes=[float]),
    "math.erfc": np.vectorize(math.erfc, otypes=[float]),
    "math.fma": numerics.fused_multiply_add,
    "vector.fma": numerics.fused_multiply_add,
    "math.fpowi": numerics.float_power,
    "math.ipowi": numerics.integer_power,
    "math.round": numerics.round_away,
    "index.casts": _same,
    **{
        f"arith.{name}": _same
        for name in ("index_cast", "sitofp", "extsi", "trunci", "extf", "truncf")
    },
}
_UNSIGNED: dict[str, Function] = {
    "arith.divui": np.floor_divide,
    "arith.ceildivui": numerics.ceiling_quotient,
    "arith.remui": operator.mod,
    "arith.minui": np.minimum,
    "arith.maxui": np.maximum,
    "arith.shrui": np.right_shift,
    "index.castu": _same,
    **{f"arith.{name}": _same for name in ("index_castui", "uitofp", "extui")},
}
_TO_INTEGER = ("arith.fptosi", "arith.fptoui")
_SCALING: dict[str, Function] = {
    "arith.scaling_extf": operator.mul,
    "arith.scaling_truncf": np.divide,
}
_IN_ARITH = {kind.name: same.name for kind, same in IN_ARITH.items()}
_BIT_COUNTS: dict[str, Callable[[int, int], int]] = {
    "math.ctpop": lambda x, width: x.bit_count(),
    "math.ctlz": lambda x, width: width - x.bit_length(),
    "math.cttz": lambda x, width: (x & -x).bit_length() - 1 if x else width,
}
_DIVISIONS = frozenset(
    f"arith.{name}"
    for name in (
        "divsi",
        "divui",
        "remsi",
        "remui",
        "ceildivsi",
        "ceildivui",
        "floordivsi",
    )
)
_ORDERS: Sequence[Function] = (operator.lt, operator.le, operator.gt, operator.ge)
_INTEGER_PREDICATES: Sequence[Function] = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_FIRST_UNSIGNED_PREDICATE = 6
# Each predicate of cmpf has the outcomes for which it holds, among less, equal, greater
# and unordered.
_RELATIONS = ("=", ">", ">=", "<", "<=", "<>")
_FLOAT_PREDICATES = (
    "",
    *_RELATIONS,
    "<=>",
    *(f"{r}?" for r in _RELATIONS),
    "?",
    "<=>?",
)
_AFFINE: dict[str, Function] = {
    "affine.apply": np.minimum,
    "affine.min": np.minimum,
    "affine.max": np.maximum,
}
_COMPUTED = (
    *_PLAIN,
    *_SIGNED,
    *_UNSIGNED,
    *_BIT_COUNTS,
    *_AFFINE,
    *_TO_INTEGER,
    *_SCALING,
    *_IN_ARITH,
    *complex_numbers.FUNCTIONS,
    "complex.bitcast",
    "index.cmp",
    "arith.cmpi",
    "arith.cmpf",
    "arith.bitcast",
    "arith.convertf",
)
_CONSTANTS = (
    "arith.constant",
    "complex.constant",
    "index.constant",
    "index.bool.constant",
    "index.sizeof",
)

ELEMENTWISE = frozenset(
    (*_COMPUTED, *_CONSTANTS, "arith.select", "math.sincos", "ub.poison")
)
"""These ops may run on all the points of a loop nest at once."""


def _compare_floats(relation: str, a: Any, b: Any) -> Any:
    outcomes = {"<": a < b, "=": a == b, ">": a > b, "?": np.isnan(a) | np.isnan(b)}
    never = outcomes["<"] & False
    return functools.reduce(np.bitwise_or, [outcomes[mark] for mark in relation], never)


def _on_integers(core: Function, type: Attribute, is_signed: bool) -> Function:
    """
    Return a function that applies `core` to its operands, read as signed or unsigned
    integers of this type.
    """
    width = width_of(type)
    if not is_signed:
        return lambda *x: core(*[unsigned(item, width) for item in x])
    return (lambda *x: core(*map(signed, x))) if width == 1 else core


def _is_exotic(type: Attribute) -> bool:
    """Return whether the type is a float that NumPy has only through `ml_dtypes`."""
    dtype = dtype_of(type)
    return is_float(dtype) and not issubclass(dtype.type, np.floating)


def _rounding(type: Attribute) -> Function:
    narrow = narrowing(type)
    if not _is_exotic(type):
        return narrow
    # `ml_dtypes` converts by way of an f32, and would round twice.
    return lambda *x: narrow(numerics.to_odd_single(*x))


def _complex_dtype(type: Attribute) -> DType:
    if (dtype := dtype_of(type)).kind != "c":
        raise Fault(FaultKind.UNSUPPORTED, f"arithmetic on {type}")
    return dtype


@functools.lru_cache(maxsize=1024)
def arithmetic(name: str, operand: Attribute, result: Attribute) -> Function:
    """
    Return the function that the op of this name computes. `operand` is the type of its
    first operand.
    """
    core: Function
    narrow = _rounding(result)
    if name in _PLAIN:
        core = _PLAIN[name]
        if name == "math.isnormal" or not _is_exotic(operand):
            return core
        finish = narrow if operand == result else _same
        return lambda *x: finish(core(*[item.astype(np.float32) for item in x]))
    if name in complex_numbers.FUNCTIONS:
        _complex_dtype(result if name == "complex.create" else operand)
        core = complex_numbers.FUNCTIONS[name]
        if dtype_of(result) == np.bool_:
            return core
    elif name in _TO_INTEGER:
        core = functools.partial(
            numerics.to_integer,
            width=width_of(result),
            is_signed=name == "arith.fptosi",
        )
    elif name in _BIT_COUNTS:

        def count(x: Any) -> int:
            return _BIT_COUNTS[name](int(x), width_of(operand))

        core = _on_integers(np.vectorize(count, otypes=[int]), operand, False)
    else:
        core = _on_integers(
            _SIGNED.get(name) or _UNSIGNED[name], operand, name in _SIGNED
        )
    return lambda *x: narrow(core(*x))


def _convert_float(op: Operation, x: Any, *scale: Any) -> Any:
    nearest, mode = _rounding(op.results[0].type), rounding_mode(op)
    if scale:
        x = _SCALING[op.name](x.astype(np.float64), numerics.power_of_two(*scale))
    return (
        numerics.round_directed(x, nearest, mode.name.lower()) if mode else nearest(x)
    )


def _bitcast(source: Attribute, target: Attribute, x: Any) -> Any:
    dtype = dtype_of(target)
    if (
        is_float(dtype_of(source)) == is_float(dtype)
        or not width_of(source if is_float(dtype) else target) % 8
    ):
        return x.view(dtype)
    # The unused bits of a byte are zero in a float, and repeat the sign in an integer.
    if is_float(dtype):
        return unsigned(x, width_of(source)).view(dtype)
    return narrowing(target)(x.view(dtype))


@semantics("builtin.unrealized_conversion_cast")
def change_sign(machine: Machine, op: Operation, operands: list[Value]):
    """
    Run an unrealized cast. It keeps the bits between integers of one width, and has no
    meaning for any other types.
    """
    types: list[Attribute] = [*op.operand_types, *op.result_types]
    are_integers = len(operands) == len(op.results) == 1 and all(
        isa(t, IntegerType) for t in types
    )
    if not are_integers or width_of(types[0]) != width_of(types[1]):
        return machine.unknown(op, operands)
    value, dtype = as_tensor(operands[0]), dtype_of(types[1])
    if value.holes().any():
        return (Tensor.empty((), dtype),)
    bits = unsigned(value.data, width_of(types[0]))
    return (narrowing(types[1])(bits.astype(dtype))[()],)


def _affine(op: Operation, *x: Any) -> Any:
    map = attribute(op, "map").data
    results = [evaluate(expr, x, x[map.num_dims :]) for expr in map.results]
    return functools.reduce(_AFFINE[op.name], results)


def _function(machine: Machine, op: Operation) -> Function:
    """Return the function that an op applies to the numbers in its operands."""
    if op.name in _AFFINE:
        return functools.partial(_affine, op)
    operand, result = op.operands[0].type, op.results[0].type
    if op.name in ("arith.bitcast", "complex.bitcast"):
        return functools.partial(_bitcast, operand, result)
    if op.name in (*_SCALING, "arith.convertf") or rounding_mode(op):
        return functools.partial(_convert_float, op)
    if op.name == "index.cmp":
        predicate = list(Predicate).index(attribute(op, "pred").data)
    elif op.name in ("arith.cmpf", "arith.cmpi"):
        predicate = int(attribute(op, "predicate").value.data)
    else:
        return arithmetic(_IN_ARITH.get(op.name, op.name), operand, result)
    if op.name == "arith.cmpf":
        return functools.partial(_compare_floats, _FLOAT_PREDICATES[predicate])
    is_signed = predicate < _FIRST_UNSIGNED_PREDICATE
    return _on_integers(_INTEGER_PREDICATES[predicate], operand, is_signed)


def lifted(function: Function, operands: Sequence[Value]) -> Tensor:
    """Apply a function of numbers; a result is undefined where an operand is."""
    data: list[Any] = []
    undefined = None
    for operand in operands:
        numbers, holes = parts(operand)
        data.append(numbers)
        if holes is not None:
            undefined = holes if undefined is None else undefined | holes
    return Tensor(function(*data), undefined)


def _check_shapes(op: Operation, operands: Sequence[Value]) -> None:
    # NumPy would broadcast a dynamic size of one.
    if isinstance(op.results[0].type, TensorType):
        for operand in operands[1:]:
            check_same_shape(operands[0].shape, operand.shape)


@semantics(*_COMPUTED)
def elementwise(machine: Machine, op: Operation, operands: list[Value]):
    function = machine.once(op, _function)
    if _IN_ARITH.get(op.name, op.name) in _DIVISIONS:
        divisor, undefined = parts(operands[1])
        if np.any(divisor == 0 if undefined is None else (divisor == 0) & ~undefined):
            raise Fault(FaultKind.INVALID, "division by zero")
    for operand in operands:
        if isinstance(operand, Tensor):
            _check_shapes(op, operands)
            return (lifted(function, operands),)
    return (function(*operands),)


@semantics("math.sincos")
def sine_and_cosine(machine: Machine, op: Operation, operands: list[Value]):
    type = op.operands[0].type
    functions = [arithmetic(name, type, type) for name in ("math.sin", "math.cos")]
    if isinstance(operands[0], Tensor):
        return [lifted(function, operands) for function in functions]
    return [function(*operands) for function in functions]


@semantics("arith.addui_extended", "arith.mului_extended", "arith.mulsi_extended")
def extended(machine: Machine, op: Operation, operands: list[Value]):
    width = width_of(op.operands[0].type)

    def half(shift: int, narrow: Function) -> Tensor:
        def compute(*x: Any) -> Any:
            x = tuple(signed(v) if "si" in op.name else unsigned(v, width) for v in x)
            a, b = (np.asarray(v).astype(object) for v in x)
            whole = a + b if "add" in op.name else a * b
            return narrow(np.array((whole >> shift) % (1 << width), np.uint64))

        return lifted(compute, operands)

    narrow = narrowing(op.results[0].type)
    return half(0, narrow), half(width, np.bool_ if "add" in op.name else narrow)


@semantics("arith.subui_extended")
def borrowing(machine: Machine, op: Operation, operands: list[Value]):
    type = op.operands[0].type
    borrow = _on_integers(operator.lt, type, is_signed=False)
    return lifted(arithmetic("arith.subi", type, type), operands), lifted(
        borrow, operands
    )


def choose(condition: Value, if_true: Value, if_false: Value) -> Tensor:
    """Pick element by element. What is not picked may be undefined."""
    flag, a, b = as_tensor(condition), as_tensor(if_true), as_tensor(if_false)
    undefined = np.where(flag.data, a.holes(), b.holes()) | flag.holes()
    return Tensor(np.where(flag.data, a.data, b.data), undefined)


@semantics("arith.select")
def select(machine: Machine, op: Operation, operands: list[Value]):
    condition, if_true, if_false = operands
    if not isinstance(condition, Tensor):
        return (if_true if condition else if_false,)
    whole = isinstance(if_true, Buffer) or isinstance(op.results[0].type, TensorType)
    if whole and not isinstance(op.operands[0].type, ShapedType):
        return (if_true if observe(condition) else if_false,)
    _check_shapes(op, operands)
    return (choose(condition, if_true, if_false),)


def _literal(machine: Machine, op: Operation) -> Value:
    if op.name == "index.sizeof":
        return np.int64(64)
    if op.name == "complex.constant":
        re, im = (part.value.data for part in attribute(op, "value"))
        return _complex_dtype(op.results[0].type).type(complex(re, im))
    return constant(attribute(op, "value"), op.results[0].type)


@semantics(*_CONSTANTS)
def literal(machine: Machine, op: Operation, operands: list[Value]):
    return (machine.once(op, _literal),)


@semantics("ub.poison")
def poison(machine: Machine, op: Operation, operands: list[Value]):
    type = op.results[0].type
    shape = sizes_of(type) if isinstance(type, ShapedType) else ()
    return (Tensor.empty(shape, dtype_of(type)),)


@semantics("ub.unreachable")
def unreachable(machine: Machine, op: Operation, operands: list[Value]):
    raise Fault(FaultKind.INVALID, "it was reached")
