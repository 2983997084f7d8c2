"""The error for a size that needs a bound, which names the arguments to bound."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.signature_marks import BOUND, argument_label
from xdsl_bufferize.prepare.sizes.bounds import is_count
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import is_ranked, shape_of

_OTHER_WAYS = (
    "give it a static shape, or bound its sizes with cf.assert, affine.min or "
    "arith.minsi"
)


def unbounded(
    op: Operation, option: str, value: SSAValue | None = None
) -> BufferizationError:
    """
    Makes the error for a buffer whose size `option` needs a bound on. That is `value`,
    which the op uses, or else the op's first result.
    """
    what = "the size of this" if value is None else "the size of the result"
    value = op.results[0] if value is None else value
    message = f"{option} needs a static bound on {what} {value.type}"
    axes: dict[tuple[FuncOp, BlockArgument], set[int | None]] = {}
    module = op.get_toplevel_object()
    if isinstance(module, ModuleOp):
        for function, argument, axis in _Causes(module).of(value, None, op):
            axes.setdefault((function, argument), set()).add(axis)
    notes: list[tuple[Operation, str]] = [
        (function, _remedy(function, argument, found))
        for (function, argument), found in axes.items()
    ]
    return BufferizationError(op, message, notes or [(op, _OTHER_WAYS)])


def _remedy(function: FuncOp, argument: BlockArgument, axes: set[int | None]) -> str:
    """Words how to bound these axes of an argument. None stands for an integer."""
    label = argument_label(function, argument.index)
    word = f"{function.sym_name.data}:{argument.index}:"
    if None in axes:
        return (
            f"the size depends on {label}; bound that with `--bound {word}N`, the "
            f"option `bounds`, or the mark `{BOUND} = N`"
        )
    numbers = sorted(axis for axis in axes if axis is not None)
    entries = ["N" if axis in axes else "?" for axis in range(numbers[-1] + 1)]
    word += "x".join(entries)
    mark = ", ".join(entries).replace("?", "-1")
    dimensions = "dimension" if len(numbers) == 1 else "dimensions"
    return (
        f"the size depends on {dimensions} {' and '.join(map(str, numbers))} of "
        f"{label}; bound that with `--bound {word}`, the option `bounds`, or the mark "
        f"`{BOUND} = array<i64: {mark}>`, or fix it with `--shape` or `shapes`"
    )


class _Causes:
    """Follows unbounded sizes back to the arguments of public functions."""

    def __init__(self, module: ModuleOp) -> None:
        self._graph = CallGraph(module)
        self._sizes: dict[FuncOp, SymbolicSizes] = {}
        self._seen: set[tuple[SSAValue, int | None]] = set()

    def of(
        self, value: SSAValue, axis: int | None, op: Operation
    ) -> Iterator[tuple[FuncOp, BlockArgument, int | None]]:
        """
        Yields each argument and axis that leaves a size of the value unbounded at `op`.
        With no `axis`, it follows an integer, or all the sizes of a shaped value.
        """
        function = op.parent_op()
        while function is not None and not isinstance(function, FuncOp):
            function = function.parent_op()
        if function is None:
            return
        if function not in self._sizes:
            self._sizes[function] = SymbolicSizes(Numbering(function)).with_assertions()
        sizes = self._sizes[function]
        forms: list[Linear] = [sizes.of(value)] if is_count(value.type) else []
        if is_ranked(value.type):
            axes = range(len(shape_of(value.type))) if axis is None else [axis]
            forms = [sizes.size(value, each) for each in axes]
        position = sizes.numbering.start.get(op, 0)
        for form in forms:
            for cause in sizes.unbounded_inputs(form, position):
                if cause not in self._seen:
                    self._seen.add(cause)
                    yield from self._behind(function, *cause)

    def _behind(
        self, function: FuncOp, value: SSAValue, axis: int | None
    ) -> Iterator[tuple[FuncOp, BlockArgument, int | None]]:
        """
        Follows a cause across calls: from a call's result to its operands, and from a
        private function's argument to its callers.
        """
        if isinstance(call := value.owner, CallOp):
            for operand in call.operands:
                yield from self.of(operand, None, call)
        elif isinstance(value, BlockArgument) and value in function.args:
            calls = self._graph.calls_to[function] if is_private(function) else []
            for call in calls:
                yield from self.of(call.operands[value.index], axis, call)
            if not calls:
                yield function, value, axis
