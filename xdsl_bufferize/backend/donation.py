"""
Keeps a caller's tensors unchanged, unless the caller donates them.

To donate an argument is to let the function use its memory as scratch space. Every
other tensor argument is marked as not writable before bufferization.
"""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Block, SSAValue

from xdsl_bufferize.backend.core.program import public_functions
from xdsl_bufferize.backend.core.runtime import NO_HEAP
from xdsl_bufferize.backend.lowering.memrefs.spans import SpanBuilder
from xdsl_bufferize.driver.pipeline import (
    Pipeline,
    apply_passes,
    load_pipeline,
    single_steps,
)
from xdsl_bufferize.ir.build.constant_globals import SymbolNames
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.ir.signature_marks import DONATED_TO, donated_to, set_mark
from xdsl_bufferize.transforms.assign_static_memory import AssignStaticMemoryPass
from xdsl_bufferize.utils.options import suggestion
from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

Positions = int | Sequence[int]
Donated = Positions | Mapping[str, Positions]
"""
The positions of the donated arguments. They hold for all public functions, or are given
for each function by its name.
"""
Aliased = Mapping[int, int] | Mapping[str, Mapping[int, int]]
"""
Maps an argument's position to the result that is computed in it. The map holds for all
public functions, or is given for each function by its name.
"""


class DonationError(ValueError):
    """A donation names a function or an argument that does not exist."""


def _donations(
    functions: dict[str, func.FuncOp], wanted: Donated
) -> dict[str, set[int]]:
    """Return the positions of the donated arguments of each function."""

    def positions(given: Positions, count: int, owner: str) -> set[int]:
        """Return the positions as a set, after checking that all are below `count`."""
        numbers = set(given) if isinstance(given, Iterable) else {given}
        if wrong := numbers.difference(range(count)):
            message = f"{owner} has no argument {wrong.pop()!r}"
            raise DonationError(f"donate_argnums: {message}")
        return numbers

    if not isinstance(wanted, Mapping):
        counts = [len(function.args) for function in functions.values()]
        everywhere = positions(wanted, max(counts, default=0), "the module")
        return dict.fromkeys(functions, everywhere)
    for name in wanted:
        if name not in functions:
            message = (
                f"there is no public function @{name}{suggestion(name, functions)}"
            )
            raise DonationError(f"donate_argnums: {message}")
    return {
        name: positions(wanted.get(name, ()), len(function.args), f"@{name}")
        for name, function in functions.items()
    }


def alias_results(module: ModuleOp, wanted: Aliased) -> None:
    """Mark each aliased argument with the result to put in it, as JAX marks it."""
    functions = public_functions(module)
    for key, given in wanted.items():
        if isinstance(key, str) and isinstance(given, Mapping) and key in functions:
            chosen, pairs = [functions[key]], given
        elif isinstance(key, int) and isinstance(given, int):
            chosen, pairs = list(functions.values()), {key: given}
        else:
            message = f"{key!r} is neither a public function nor an argument's position"
            raise DonationError(f"input_output_aliases: {message}")
        for at, index in pairs.items():
            if not (fitting := [f for f in chosen if _can_hold(f, at, index)]):
                message = (
                    f"argument {at} and result {index} are not tensors of one type"
                )
                raise DonationError(f"input_output_aliases: {message}")
            for function in fitting:
                set_mark(function, at, DONATED_TO, index)


def _can_hold(function: func.FuncOp, at: int, index: int) -> bool:
    """Whether argument `at` and result `index` exist, and are tensors of one type."""
    inputs, outputs = function.function_type.inputs, function.function_type.outputs
    if at not in range(len(inputs)) or index not in range(len(outputs)):
        return False
    return is_tensor(inputs.data[at]) and inputs.data[at] == outputs.data[index]


def protect_arguments(module: ModuleOp, wanted: Donated) -> dict[str, set[int]]:
    """
    Forbid writes to the tensor arguments that are not donated.

    Returns the positions of the donated arguments of each public function.
    """
    functions = public_functions(module)
    donations = {
        name: given | donated_to(functions[name]).keys()
        for name, given in _donations(functions, wanted).items()
    }
    forbidden = {"bufferization.writable": BoolAttr.from_bool(False)}
    for name, function in functions.items():
        old = function.arg_attrs or [DictionaryAttr({})] * len(function.args)
        function.arg_attrs = ArrayAttr(
            DictionaryAttr({**attributes.data, **forbidden})
            if is_tensor(argument.type) and argument.index not in donations[name]
            else attributes
            for argument, attributes in zip(function.args, old, strict=True)
        )
    return donations


def _overlap_wrapper(
    function: func.FuncOp,
    inner: str,
    tensors: set[int],
    written: set[int],
    index_bits: int,
    may_allocate: bool,
) -> func.FuncOp:
    """
    Build a wrapper that calls `inner` on arguments that do not overlap.

    `tensors` and `written` are the positions of the arguments that were tensors, and of
    those that may be written. If argument 0 was a tensor and argument 1 is written, the
    wrapper does this:

        copy = a if apart(a, b) else clone(a)
        results = inner(copy, b)
        free the copy, if one was made and is not returned

    If the wrapper may not allocate, an overlap stops the run instead.
    """
    outer = function.clone_without_regions()
    outer.body.add_block(body := Block(arg_types=function.function_type.inputs))
    builder = SpanBuilder.at_end(body, function)
    spans = {
        n: builder.span(function, body.args[n], index_bits)
        for n in sorted(tensors | written)
    }
    arguments, apart = list[SSAValue](body.args), dict[int, Flag]()
    for n in sorted(tensors):
        is_apart = builder.all(
            builder.spans_are_apart(spans[n], spans[other])
            for other in sorted(written - {n})
        )
        if may_allocate:
            apart[n] = is_apart
            arguments[n] = builder.clone(arguments[n], unless=is_apart)
        else:
            message = f"argument {n} overlaps one that is written"
            builder.require(is_apart, Failure.ASSERTION, message)
    call = func.CallOp(inner, arguments, function.function_type.outputs.data)
    results = builder.insert(call).results
    returned = [builder.address(result) for result in results if is_buffer(result.type)]
    for n, not_copied in apart.items():
        # Without a deallocation pass, a result may be the copy itself.
        same = (builder.equal(builder.address(arguments[n]), each) for each in returned)
        builder.free(arguments[n], builder.negate(builder.any([not_copied, *same])))
    builder.insert(func.ReturnOp(*results))
    return outer


def bufferize_for_c(
    ctx: Context,
    module: ModuleOp,
    pipeline: Pipeline,
    wanted: Donated,
    index_bits: int,
    checks: bool = False,
) -> dict[str, set[int]]:
    """
    Run the pipeline, for callers that may pass one array as several arguments.

    Bufferization assumes that a tensor argument overlaps nothing that is written, so
    each public function gets a wrapper that copies such an argument. Static memory has
    no room for a copy. There the caller must keep written arguments apart from all
    others, and with `checks` the wrapper tests that.

    Returns the positions of the arguments that each public function leaves unchanged.
    """
    pipeline = load_pipeline(pipeline)
    is_static = any(
        isinstance(step, AssignStaticMemoryPass) for step, _ in single_steps(pipeline)
    )
    donations = protect_arguments(module, wanted)
    were_tensors = {
        name: {argument.index for argument in function.args if is_tensor(argument.type)}
        for name, function in public_functions(module).items()
    }
    unchanged = {name: were_tensors[name] - donations[name] for name in donations}
    apply_passes(module, pipeline, ctx=ctx)
    if is_static:
        module.attributes[NO_HEAP] = UnitAttr()
        if not checks:
            return unchanged
    names, renamed = SymbolNames(module), dict[str, str]()
    for name, function in public_functions(module).items():
        buffers = {arg.index for arg in function.args if is_buffer(arg.type)}
        tensors = buffers & were_tensors.get(name, set())
        read_only = tensors - donations.get(name, set())
        written = buffers - read_only
        if tensors and written and len(buffers) > 1:
            inner = renamed[name] = names.fresh(f"{name}.apart")
            outer = _overlap_wrapper(
                function, inner, tensors, written, index_bits, not is_static
            )
            module.body.block.insert_op_before(outer, function)
            function.sym_name = StringAttr(inner)
            function.sym_visibility = StringAttr("private")
    if not renamed:
        return unchanged
    # Calls within the module skip the wrappers, since the analysis has already kept
    # their arguments apart.
    for op in module.walk():
        if isinstance(op, func.CallOp) and op.callee.string_value() in renamed:
            op.callee = SymbolRefAttr(renamed[op.callee.string_value()])
    return unchanged
