"""arith, math, affine and ub. Each works alike on scalars and on arrays of them."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ShapedType, TensorType
from xdsl.ir import Operation

from ..attributes import attribute, constant, evaluate, sizes_of
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..memory import Buffer
from ..values import (
    Tensor,
    Value,
    as_tensor,
    check_same_shape,
    dtype_of,
    element_type,
    integer_width,
    observe,
    parts,
)

Function: TypeAlias = Callable[..., Any]


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.copysign(abs(x - whole) >= 0.5, x)


def _truncated_quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _ceiling_quotient(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _maximum(a: Any, b: Any) -> Any:
    # NumPy leaves the order of -0 and +0 open.
    larger = np.maximum(a, b)
    return np.copysign(larger, np.maximum(np.copysign(1, a), np.copysign(1, b)))


def _minimum(a: Any, b: Any) -> Any:
    return -_maximum(-a, -b)


def _reciprocal_root(x: Any) -> Any:
    return 1 / np.sqrt(x)


def _fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    return a.astype(np.longdouble) * b + c


def _integer_power(base: Any, power: Any) -> Any:
    return np.where((power < 0) & (abs(base) != 1), 0, base ** abs(power))


def _same(x: Any) -> Any:
    return x


def _to_integer(x: Any) -> Any:
    # Out of range it is poison; any answer will do that is always the same.
    return np.where(abs(x) < np.float64(2.0**63), x, 0).astype(np.int64)


# These keep the type of their operands, and need no conversion on the way in or out.
_PLAIN: dict[str, Function] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": operator.neg,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "math.absf": np.abs,
    "math.powf": np.power,
    "math.roundeven": np.rint,
    "math.rsqrt": _reciprocal_root,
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
    "arith.divsi": _truncated_quotient,
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": _ceiling_quotient,
    "arith.remsi": np.fmod,
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.fptosi": _to_integer,
    "arith.fptoui": _to_integer,
    "math.absi": np.abs,
    "math.erf": np.vectorize(math.erf, otypes=[float]),
    "math.erfc": np.vectorize(math.erfc, otypes=[float]),
    "math.fma": _fused_multiply_add,
    "vector.fma": _fused_multiply_add,
    "math.fpowi": np.power,
    "math.ipowi": _integer_power,
    "math.round": _round_away,
    **{
        f"arith.{name}": _same
        for name in ("index_cast", "sitofp", "extsi", "trunci", "extf", "truncf")
    },
}
_UNSIGNED: dict[str, Function] = {
    "arith.divui": np.floor_divide,
    "arith.ceildivui": _ceiling_quotient,
    "arith.remui": operator.mod,
    "arith.minui": np.minimum,
    "arith.maxui": np.maximum,
    "arith.shrui": np.right_shift,
    **{f"arith.{name}": _same for name in ("index_castui", "uitofp", "extui")},
}
_BIT_COUNTS: dict[str, Callable[[int, int], int]] = {
    "math.ctpop": lambda x, width: x.bit_count(),
    "math.ctlz": lambda x, width: width - x.bit_length(),
    "math.cttz": lambda x, width: (x & -x).bit_length() - 1 if x else width,
}
_DIVISIONS = frozenset(
    name for name in (*_SIGNED, *_UNSIGNED) if "div" in name or "rem" in name
)
_ORDERS: Sequence[Function] = (operator.lt, operator.le, operator.gt, operator.ge)
_INTEGER_PREDICATES: Sequence[Function] = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_FIRST_UNSIGNED_PREDICATE = 6
# For each predicate of cmpf, whether it holds when less, equal, greater, unordered.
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
    "arith.cmpi",
    "arith.cmpf",
    "arith.bitcast",
)

ELEMENTWISE = frozenset((*_COMPUTED, "arith.select", "arith.constant", "ub.poison"))
"""The ops that may run on all the points of a loop nest at once."""


def signed(x: Any) -> Any:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def unsigned(x: Any, width: int = 0) -> Any:
    x = x.astype(f"u{x.itemsize}")
    return x & x.dtype.type((1 << width) - 1) if 0 < width < 8 * x.itemsize else x


def _width(op: Operation) -> int:
    return integer_width(element_type(op.operands[0].type)) or 64


def _narrowing(op: Operation) -> Function:
    """Wrap numbers into the type of the op's first result."""
    type = op.results[0].type
    dtype, width = dtype_of(type), integer_width(element_type(type))
    spare = dtype.itemsize * 8 - width if width else 0

    def narrow(x: Any) -> Any:
        if width == 1:
            return x & 1 != 0
        if x.dtype != dtype:
            x = x.astype(dtype)
        return (x << spare >> spare if spare else x)[()]

    return narrow


def _compare_floats(relation: str, a: Any, b: Any) -> Any:
    outcomes = {"<": a < b, "=": a == b, ">": a > b, "?": np.isnan(a) | np.isnan(b)}
    never = outcomes["<"] & False
    return functools.reduce(np.bitwise_or, [outcomes[mark] for mark in relation], never)


def _function(machine: Machine, op: Operation) -> Function:
    """What an op computes from the numbers of its operands."""
    name = op.name
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _AFFINE:
        map = attribute(op, "map").data

        def affine(*x: Any) -> Any:
            results = [evaluate(e, x, x[map.num_dims :]) for e in map.results]
            return functools.reduce(_AFFINE[name], results)

        return affine
    if name == "arith.bitcast":
        return operator.methodcaller("view", dtype_of(op.results[0].type))
    if name == "arith.cmpf":
        relation = _FLOAT_PREDICATES[int(attribute(op, "predicate").value.data)]
        return functools.partial(_compare_floats, relation)
    width, narrow = _width(op), _narrowing(op)
    core: Function
    if name == "arith.cmpi":
        predicate = int(attribute(op, "predicate").value.data)
        core, narrow = _INTEGER_PREDICATES[predicate], _same
        is_signed = predicate < _FIRST_UNSIGNED_PREDICATE
    elif name in _BIT_COUNTS:

        def count(x: Any) -> int:
            return _BIT_COUNTS[name](int(x), width)

        core, is_signed = np.vectorize(count, otypes=[int]), False
    else:
        core, is_signed = (_SIGNED | _UNSIGNED)[name], name in _SIGNED

    def compute(*x: Any) -> Any:
        if is_signed:
            return narrow(core(*[signed(item) for item in x] if width == 1 else x))
        return narrow(core(*[unsigned(item, width) for item in x]))

    return compute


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
    if op.name in _DIVISIONS:
        divisor, undefined = parts(operands[1])
        if np.any(divisor == 0 if undefined is None else (divisor == 0) & ~undefined):
            raise Fault(FaultKind.INVALID, "division by zero")
    for operand in operands:
        if isinstance(operand, Tensor):
            _check_shapes(op, operands)
            return (lifted(function, operands),)
    return (function(*operands),)


@semantics("arith.addui_extended", "arith.mului_extended", "arith.mulsi_extended")
def extended(machine: Machine, op: Operation, operands: list[Value]):
    width = _width(op)

    def half(shift: int, narrow: Function) -> Tensor:
        def compute(*x: Any) -> Any:
            x = tuple(signed(v) if "si" in op.name else unsigned(v, width) for v in x)
            a, b = (np.asarray(v).astype(object) for v in x)
            whole = a + b if "add" in op.name else a * b
            return narrow(np.array((whole >> shift) % (1 << width), np.uint64))

        return lifted(compute, operands)

    narrow = _narrowing(op)
    return half(0, narrow), half(width, np.bool_ if "add" in op.name else narrow)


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
    return constant(attribute(op, "value"), op.results[0].type)


@semantics("arith.constant")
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
