"""
Turns each part of an arena into a buffer of its own type, since xDSL has no views.

    %arena = memref.alloc() : memref<64xi8>
    %a = memref.view %arena[%c0][] : memref<64xi8> to memref<16xf32>

becomes `%a = memref.alloc() : memref<16xf32>`. A scratch argument becomes one argument
for each part, and a buffer on the stack becomes a global.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from xdsl.dialects import func, memref
from xdsl.dialects.arith import AddiOp
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    StringAttr,
)
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.dialects.dense import dense_of
from xdsl_bufferize.ir.arenas import is_arena
from xdsl_bufferize.ir.build.constant_globals import SymbolNames
from xdsl_bufferize.ir.calls import callee_of
from xdsl_bufferize.ir.queries import constant_of
from xdsl_bufferize.ir.signature_marks import SCRATCH, marked
from xdsl_bufferize.utils.graphs import components
from xdsl_bufferize.value_types.element_sizes import element_bytes, static_bytes
from xdsl_bufferize.value_types.shaped import element_of, is_static

FOR_XDSL = "for xDSL's own passes"


def callees(function: func.FuncOp) -> list[func.FuncOp]:
    calls = (op for op in function.walk() if isinstance(op, func.CallOp))
    return list(filter(None, map(callee_of, calls)))


def _parts(arena: SSAValue) -> list[list[memref.ViewOp]]:
    """
    Groups an arena's views into parts, sorted by offset.

    Views of one type at one offset are one part.
    """
    parts: dict[Hashable, list[memref.ViewOp]] = {}
    root = arena.owner.parent_op()
    assert root is not None
    for op in root.walk():
        if isinstance(op, memref.ViewOp) and op.source is arena:
            if not is_static(op.result.type):
                raise unsupported(op, f"of a dynamic size {FOR_XDSL}")
            offset = constant_of(op.byte_shift)
            key = op if offset is None else (offset, op.result.type)
            parts.setdefault(key, []).append(op)
    return sorted(parts.values(), key=lambda part: constant_of(part[0].byte_shift) or 0)


def _are_apart(parts: Sequence[Sequence[memref.ViewOp]]) -> bool:
    """Whether no view can see what another wrote."""
    starts = [constant_of(view.byte_shift) for view, *_ in parts]
    return all(
        start is not None
        and following is not None
        and start + (static_bytes(part[0].result.type) or 0) <= following
        for part, (start, following) in zip(parts, pairwise(starts), strict=False)
    )


class TypedBuffers:
    """Splits the arenas of a module, and makes globals that stand in for the stack."""

    def __init__(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        self._module, self._rewriter = module, rewriter
        self._names = SymbolNames(module)
        self._recursive: set[func.FuncOp] = set()
        self._part_types: dict[tuple[func.FuncOp, int], list[MemRefType]] = {}
        """Arguments of these types have replaced each function's scratch argument."""

    def split_all(self) -> None:
        """Splits the arenas of each function, callees first."""
        functions = [op for op in self._module.ops if isinstance(op, func.FuncOp)]
        for group in components(functions, callees):
            if len(group) > 1 or group[0] in callees(group[0]):
                self._recursive.update(group)
            for function in group:
                self._split(function)

    def _split(self, function: func.FuncOp) -> None:
        for op in list(function.walk()):
            if isinstance(op, func.CallOp):
                self._pass_parts(op)
        for op in list(function.walk()):
            if isinstance(op, memref.ViewOp) and is_arena(op):
                self._dissolve(op)
        for op in list(function.walk()):
            if isinstance(op, memref.AllocOp | memref.AllocaOp):
                if not is_static(op.memref.type):
                    raise unsupported(op, f"of a dynamic size {FOR_XDSL}")
                self._split_allocation(op)
        if not function.is_declaration:
            for position in reversed(list(marked(function, SCRATCH))):
                self._split_argument(function, position)

    def _pass_parts(self, call: func.CallOp) -> None:
        """Replaces a callee's scratch operand by a view for each of its parts."""
        operands, callee = list[SSAValue](), callee_of(call)
        for position, operand in enumerate(call.arguments):
            if callee is None or (callee, position) not in self._part_types:
                operands.append(operand)
                continue
            builder = ScalarBuilder.before(call, self._rewriter)
            given, arena, offset = operand.owner, operand, 0
            if isinstance(given, memref.ViewOp):
                arena, offset = given.source, constant_of(given.byte_shift) or 0
            for type_ in self._part_types[callee, position]:
                # A dynamic offset makes it a part of its own.
                start = builder.apply(AddiOp, offset, 0)
                operands.append(builder.value(memref.ViewOp(arena, start, (), type_)))
        call.operands = operands

    def _dissolve(self, inner: memref.ViewOp) -> None:
        """Turns the views of an arena within an arena into views of the outer one."""
        users = [use.operation for use in inner.result.uses]
        views = [user for user in users if isinstance(user, memref.ViewOp)]
        if len(views) < len(users):
            return
        # An offset that is not constant picks the slice of one iteration of a parallel
        # loop. The iterations now run in turn, so all can use the first slice.
        start = constant_of(inner.byte_shift) or 0
        for view in views:
            builder = ScalarBuilder.before(view, self._rewriter)
            offset = constant_of(view.byte_shift)
            if offset is not None:
                view.operands[1] = builder.index(start + offset)
            elif is_arena(view):
                view.operands[1] = builder.index(start)
            view.operands[0] = inner.source
        self._rewriter.erase(inner)

    def _replace(self, part: Sequence[memref.ViewOp], buffer: SSAValue) -> None:
        for view in part:
            self._rewriter.replace(view, (), [buffer])

    def _used_parts(self, arena: SSAValue) -> list[list[memref.ViewOp]]:
        """Erases an arena's unused views, and returns its other parts."""
        for use in list(arena.uses):
            view = use.operation
            if isinstance(view, memref.ViewOp) and view.result.first_use is None:
                self._rewriter.erase(view)
        return _parts(arena)

    def _split_argument(self, function: func.FuncOp, position: int) -> None:
        """Replaces a scratch argument by one argument for each of its parts."""
        arena, block = function.args[position], function.body.blocks[0]
        users = {type(use.operation) for use in arena.uses}
        if users - {memref.ViewOp}:
            return
        parts = self._used_parts(arena)
        types = self._part_types[function, position] = [p[0].result.type for p in parts]
        for number, (part, type_) in enumerate(zip(parts, types, strict=True), 1):
            argument = block.insert_arg(type_, position + number)
            argument.name_hint = "scratch"
            self._replace(part, argument)
        block.erase_arg(arena)
        marks: list[DictionaryAttr] = list(function.arg_attrs or ())
        marks[position : position + 1] = [marks[position]] * len(types)
        function.arg_attrs = ArrayAttr(marks) if any(m.data for m in marks) else None
        results = function.function_type.outputs.data
        function.function_type = FunctionType.from_lists(block.arg_types, results)

    def _split_allocation(self, op: memref.AllocOp | memref.AllocaOp) -> None:
        """Replaces an allocation that is only viewed by one buffer for each part."""
        users = [use.operation for use in op.memref.uses]
        frees = [user for user in users if isinstance(user, memref.DeallocOp)]
        is_only_viewed = len(users) > len(frees) and all(
            isinstance(user, memref.ViewOp | memref.DeallocOp) for user in users
        )
        parts = self._used_parts(op.memref) if is_only_viewed else []
        if not (is_only_viewed and (is_arena(op) or _are_apart(parts))):
            if isinstance(op, memref.AllocaOp):
                self._rewriter.replace(op, (), [self.in_global(op.memref.type, op)])
            return
        builder = ScalarBuilder.before(op, self._rewriter)
        for part in parts:
            type_ = part[0].result.type
            if isinstance(op, memref.AllocaOp):
                buffer = self.in_global(type_, op)
            else:
                buffer = builder.value(memref.AllocOp((), (), type_, op.alignment))
            self._replace(part, buffer)
            for free in frees:
                self._rewriter.insert(
                    memref.DeallocOp.get(buffer), InsertPoint.before(free)
                )
        for each in (*frees, op):
            self._rewriter.erase(each)

    def in_global(self, type_: MemRefType, user: Operation) -> SSAValue:
        """Makes a global to stand in for the stack, which xDSL's back ends lack."""
        function = user
        while not isinstance(function, func.FuncOp):
            if (function := function.parent_op()) is None:
                raise unsupported(user, f"outside a function {FOR_XDSL}")
        if function in self._recursive:
            raise unsupported(user, f"in a recursive function {FOR_XDSL}")
        element, name = element_of(type_), self._names.fresh("__local")
        zeros = dense_of(element, type_.get_shape(), bytes(element_bytes(element) or 0))
        made = memref.GlobalOp.get(StringAttr(name), type_, zeros)
        self._rewriter.insert(made, InsertPoint.at_start(self._module.body.block))
        # xDSL's interpreter makes a global anew at each `get_global`.
        start = InsertPoint.at_start(function.body.blocks[0])
        return self._rewriter.insert(memref.GetGlobalOp(name, type_), start).memref
