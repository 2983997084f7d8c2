"""
Fixes sizes of arguments, and makes every size static that then is a constant.

With `%x` fixed to 4 rows,

    %n = tensor.dim %x, %c0
    %e = tensor.empty(%n) : tensor<?x8xf32>
    %y = linalg.exp ins(%x) outs(%e) -> tensor<?x8xf32>

becomes

    %e = tensor.empty() : tensor<4x8xf32>
    %y = linalg.exp ins(%x) outs(%e) -> tensor<4x8xf32>

Each value that gets a new type is cast back to its old one, so the program is valid at
every step. An op that can take static operands looks through those casts, and one that
cannot, such as a user's own op, keeps them.
"""

from collections.abc import Sequence

from xdsl.dialects import cf, memref, scf, tensor
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.dialects.syntax import join_indices, split_indices
from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import (
    Operand,
    constant_of,
    padding,
    point_after,
    slice_of,
)
from xdsl_bufferize.ir.read.strict_verifiers import verify_strictly
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.ir.signature_marks import argument_label
from xdsl_bufferize.ir.slots import region_successors, set_operand
from xdsl_bufferize.models.insertion import anchor_of
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.prepare.sizes.options import (
    SizeRequest,
    requested_arguments,
    sizes_by_axis,
)
from xdsl_bufferize.prepare.sizes.simplifying import simplify_sizes
from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import (
    Static,
    all_sizes,
    dimensions,
    is_static,
    is_tensor,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index

_DIALECTS = (
    "arith",
    "iree_linalg_ext",
    "linalg",
    "math",
    "tensor",
    "tm_tensor",
    "vector",
)
"""An op of these dialects means the same on static types as on open ones."""


class FixShapes(ModulePattern):
    def __init__(self, requests: Sequence[SizeRequest]) -> None:
        self._requests = requests

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        graph = CallGraph(module)
        for function in fix_arguments(module, self._requests, rewriter):
            # A branch that the fixed sizes decide may hide further sizes.
            for _ in range(2):
                simplify_sizes(function, Motion(module), rewriter)
                erase_unused(module)
            _refuse_certain_failure(function)
            _Refiner(function, rewriter).run()
            _refine_results(function, graph, rewriter)
        erase_unused(module)


def fix_arguments(
    module: ModuleOp, requests: Sequence[SizeRequest], rewriter: PatternRewriter
) -> list[FuncOp]:
    """
    Gives arguments their requested sizes, and returns the functions that were named.
    Their bodies still see the old types, through casts.
    """
    graph, functions = CallGraph(module), dict[FuncOp, None]()
    for request in requests:
        for function, argument in requested_arguments(module, request):
            sizes = sizes_by_axis(function, argument, request.sizes, request.option)
            for axis, static in enumerate(shape_of(argument.type)):
                if static is not None and sizes[axis] not in (None, static):
                    label = argument_label(function, argument.index)
                    message = f"dimension {axis} of {label} is {static} already"
                    raise BufferizationError(function, f"{request.option}: {message}")
            if not graph.is_only_called(function):
                message = "the type of a function that is used as a value cannot change"
                raise BufferizationError(function, f"{request.option}: {message}")
            type_, index = _with_sizes(argument.type, sizes), argument.index
            _retype(argument, type_, function, rewriter)
            function.function_type = FunctionType.from_lists(
                function.body.blocks[0].arg_types, function.function_type.outputs.data
            )
            for call in graph.calls_to[function]:
                _pass_as(Operand(call, index), type_, rewriter)
            functions[function] = None
    return list(functions)


def _refuse_certain_failure(function: FuncOp) -> None:
    """Raises an error if the fixed sizes make an assertion of the entry block false."""
    for op in function.body.blocks[0].ops:
        if type(op) is cf.AssertOp and constant_of(op.arg) == 0:
            message = f"with these shapes, every call would fail: {op.msg.data}"
            raise BufferizationError(op, message)


def _with_sizes(type_: Attribute, sizes: Sequence[Static]) -> Attribute:
    """Fills in those of the type's open sizes that are known."""
    pairs = zip(shape_of(type_), sizes, strict=True)
    shape = dimensions(new if old is None else old for old, new in pairs)
    if isa(type_, MemRefType):
        return MemRefType(type_.element_type, shape, type_.layout, type_.memory_space)
    assert isa(type_, TensorType)
    return TensorType(type_.element_type, shape, type_.encoding)


def _cast(builder: FoldingBuilder, value: SSAValue, type_: Attribute) -> SSAValue:
    if value.type == type_:
        return value
    if type(value.owner) is tensor.CastOp and value.owner.source.type == type_:
        return value.owner.source
    return _new_cast(builder, value, type_)


def _new_cast(builder: FoldingBuilder, value: SSAValue, type_: Attribute) -> SSAValue:
    kind = tensor.CastOp if is_tensor(type_) else memref.CastOp
    return builder.value(kind.create(operands=[value], result_types=[type_]))


def _pass_as(use: Operand, type_: Attribute, rewriter: PatternRewriter) -> None:
    """Casts one operand to this type, just before its op."""
    builder = FoldingBuilder.before(use.op, rewriter)
    set_operand(use, _cast(builder, use.value, type_), rewriter)


def _retype(
    value: SSAValue, type_: Attribute, op: Operation, rewriter: PatternRewriter
) -> None:
    """Gives a value of `op` a new type, and its users a cast to the old one."""
    if (old_type := value.type) == type_:
        return
    new = rewriter.replace_value_with_new_type(value, type_)
    uses = list(new.uses)
    builder = FoldingBuilder(rewriter, point_after(new), plain_location(op))
    as_before = _cast(builder, new, old_type)
    for use in uses:
        set_operand(Operand(use.operation, use.index), as_before, rewriter)


def _narrowest(value: SSAValue) -> SSAValue:
    """Looks through casts that only forget sizes."""
    while type(cast := value.owner) is tensor.CastOp:
        source, result = cast.source.type, value.type
        if not (isa(source, TensorType) and isa(result, TensorType)):
            break
        if _with_sizes(source, shape_of(result)) != source:
            break
        value = cast.source
    return value


def _refine_results(
    function: FuncOp, graph: CallGraph, rewriter: PatternRewriter
) -> None:
    """Gives each result the static type on which all returns agree."""
    returns, outputs = returns_of(function), list(function.function_type.outputs)
    for index in range(len(outputs)):
        types = {_narrowest(op.operands[index]).type for op in returns}
        if len(types) == 1:
            outputs[index] = type_ = types.pop()
            for op in returns:
                set_operand(
                    Operand(op, index), _narrowest(op.operands[index]), rewriter
                )
            for call in graph.calls_to[function]:
                _retype(call.results[index], type_, call, rewriter)
    inputs = function.function_type.inputs.data
    function.function_type = FunctionType.from_lists(inputs, outputs)
    rewriter.notify_op_modified(function)


class _Refiner:
    """
    Makes the constant sizes of one function's tensors static. It finds all the new
    types before it changes any, since a change outdates the analysis of sizes.
    """

    def __init__(self, function: FuncOp, rewriter: PatternRewriter) -> None:
        self._function, self._rewriter = function, rewriter
        self._sizes = SymbolicSizes(Numbering(function)).with_assertions()

    def _type_at(self, value: SSAValue, op: Operation) -> Attribute:
        """Returns the value's type, with each size that is constant at `op` static."""
        if not isa(value.type, TensorType) or is_static(value.type):
            return value.type
        sizes, position = self._sizes, self._sizes.numbering.start[op]
        known = (sizes.at(form, position).value for form in sizes.shape(value))
        natural = [size if size is not None and size >= 0 else None for size in known]
        return _with_sizes(value.type, natural)

    def run(self) -> None:
        numbering = self._sizes.numbering
        ops = [op for op in numbering.start if isinstance(op, Operation)]
        # An op is copied with its body, so the ops of the body have to go first.
        ops.sort(
            key=lambda op: numbering.start[op] if _has_slots(op) else numbering.end[op]
        )
        types = {
            op: (
                [self._type_at(value, op) for value in op.operands],
                [self._type_at(value, op) for value in op.results],
            )
            for op in ops
        }
        for op, (operands, results) in types.items():
            if _has_slots(op):
                self._refine_slots(op, results)
            elif op.dialect_name() in _DIALECTS and op.next_op is not None:
                self._refine_op(op, operands, results)
            else:
                self._cast_results(op, results)
        # A yield was cast before the value that it yields was refined.
        for cast in [op for op in self._function.walk() if type(op) is tensor.CastOp]:
            if (source := _narrowest(cast.source)).type == cast.dest.type:
                self._rewriter.replace(cast, (), [source])

    def _refine_slots(self, op: Operation, results: Sequence[Attribute]) -> None:
        """
        Retypes the results of a loop or a branch, each with its *slot*: the inits,
        yields and block arguments that must have the same type.
        """
        (successor,) = region_successors(op)
        for index, type_ in enumerate(results):
            slot = successor.slot(index)
            if type_ != op.result_types[index]:
                for sender in slot.senders:
                    _pass_as(sender, type_, self._rewriter)
                for receiver in slot.receivers:
                    _retype(receiver, type_, op, self._rewriter)

    def _cast_results(self, op: Operation, results: Sequence[Attribute]) -> None:
        """Lets the users of an op that stays as it is see the static types."""
        for result, type_ in zip(op.results, results, strict=True):
            if type_ != result.type and anchor_of(op) is op:
                uses = list(result.uses)
                point, location = InsertPoint.after(op), plain_location(op)
                builder = FoldingBuilder(self._rewriter, point, location)
                static = _new_cast(builder, result, type_)
                as_before = _new_cast(builder, static, result.type)
                for use in uses:
                    operand = Operand(use.operation, use.index)
                    set_operand(operand, as_before, self._rewriter)

    def _refine_op(
        self, op: Operation, inputs: Sequence[Attribute], results: Sequence[Attribute]
    ) -> None:
        """Replaces the op by a copy with these types, unless that would be invalid."""
        builder = FoldingBuilder.before(op, self._rewriter)
        operands = list(map(_narrowest, op.operands))
        if anchor_of(op) is op and not isinstance(op, tensor.CastOp | tensor.DimOp):
            operands = [
                _cast(builder, value, _with_sizes(value.type, shape_of(type_)))
                if isa(type_, TensorType)
                else value
                for value, type_ in zip(operands, inputs, strict=True)
            ]
        if operands == list(op.operands) and tuple(results) == tuple(op.result_types):
            return
        made = _rebuilt(op, operands, results)
        try:
            made.verify_()
            verify_strictly(made)
        except (VerifyException, BufferizationError):
            # The static form is invalid, as a slice past the end is. The op may never
            # run, so its error has to wait for run time.
            made.erase()
            return
        builder.insert(made)
        made.location = op.location
        pairs = zip(made.results, op.result_types, strict=True)
        self._rewriter.replace(op, (), [_cast(builder, *pair) for pair in pairs])


def _has_slots(op: Operation) -> bool:
    """Whether the op is a loop or a branch, whose regions yield its results."""
    return isinstance(op, scf.ForOp | scf.IfOp | scf.IndexSwitchOp)


def _folded(indices: Sequence[Index]) -> list[Index]:
    """Replaces each value that is a constant, and not negative, by its number."""
    constants = (i if isinstance(i, int) else constant_of(i) for i in indices)
    pairs = zip(indices, constants, strict=True)
    return [old if new is None or new < 0 else new for old, new in pairs]


def _rebuilt(
    op: Operation, operands: Sequence[SSAValue], results: Sequence[Attribute]
) -> Operation:
    """Returns a copy of the op with new types, and its constant sizes made static."""
    properties, regions = dict(op.properties), [region.clone() for region in op.regions]
    lists: dict[str, Sequence[Index]] = {}
    if isinstance(op, tensor.ExtractSliceOp | tensor.InsertSliceOp):
        names = ("static_offsets", "static_sizes", "static_strides")
        lists = dict(zip(names, slice_of(op), strict=True))
    elif isinstance(op, tensor.PadOp):
        lists = dict(zip(("static_low", "static_high"), padding(op), strict=True))
    elif isinstance(op, tensor.ExpandShapeOp):
        sizes = join_indices(op.static_output_shape.get_values(), op.operands[1:])
        lists = {"static_output_shape": sizes}
    elif isinstance(op, tensor.EmptyOp | tensor.SplatOp | GenerateOp):
        first = 1 if isinstance(op, tensor.SplatOp) else 0
        sizes = all_sizes(op.result_types[0], operands[first:])
        pairs = zip(sizes, shape_of(results[0]), strict=True)
        still_open = [size for size, static in pairs if static is None]
        operands = [
            *operands[:first],
            *(s for s in still_open if not isinstance(s, int)),
        ]
    if not lists:
        return type(op).create(
            operands=operands,
            result_types=results,
            properties=properties,
            attributes=dict(op.attributes),
            regions=regions,
        )
    groups: list[SSAValue | Sequence[SSAValue]] = [
        value for value in operands if is_tensor(value.type)
    ]
    for name, indices in lists.items():
        properties[name], dynamic = split_indices(_folded(indices))
        groups.append(dynamic)
    properties.pop("operandSegmentSizes", None)
    assert isinstance(op, IRDLOperation)
    return type(op).build(
        operands=groups,
        result_types=list(results),
        properties=properties,
        attributes=dict(op.attributes),
        regions=regions,
    )
