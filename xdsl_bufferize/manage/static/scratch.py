"""
Gives every allocation a fixed place in its function's scratch argument.

    func.func @f() { %t = memref.alloc() : memref<4xf32> ... }

becomes

    func.func @f(%scratch: memref<16xi8>) { %t = memref.view %scratch[%c0][] ... }

Callees go first. Each call then allocates its callee's scratch, and that allocation is
placed in the caller's scratch like any other.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import CallOp
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.memrefs.call_summaries import (
    CallSummaries,
    analyze_functions,
)
from xdsl_bufferize.ir.arenas import mark_arena, pass_on_mark
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import block_of, is_private, op_name
from xdsl_bufferize.ir.signature_marks import SCRATCH
from xdsl_bufferize.ir.slots import append_operands
from xdsl_bufferize.manage.deallocation.lowering import lower_clones_and_deallocs
from xdsl_bufferize.manage.deallocation.reallocation import expand_unmanaged_reallocs
from xdsl_bufferize.manage.loop_results import forward_buffer_results
from xdsl_bufferize.manage.planning.lifetimes import Lifetime, Lifetimes
from xdsl_bufferize.manage.planning.limits import (
    MemoryLimitError,
    pack_within,
    raise_greatest,
    space_name,
)
from xdsl_bufferize.manage.planning.parallel import constant_ranges, slice_scratch
from xdsl_bufferize.manage.planning.placed_buffers import alignment_in_arena
from xdsl_bufferize.manage.static.results import (
    add_argument,
    check_is_only_called,
    results_to_arguments,
)
from xdsl_bufferize.manage.static.rings import Ring
from xdsl_bufferize.manage.workspaces import reserve_workspaces
from xdsl_bufferize.prepare.sizes.bounds import assert_bounds
from xdsl_bufferize.prepare.sizes.unbounded import unbounded
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.spans import Span
from xdsl_bufferize.value_types.shaped import (
    byte_type,
    has_identity_layout,
    strides_and_offset,
)

_OPTION = "static-memory"


def assign_static_memory(
    module: ModuleOp, limits: Mapping[str, int], rewriter: PatternRewriter
) -> None:
    """
    Removes every heap allocation from the module, or raises an error that says why not.
    """
    assert_bounds(module, rewriter)
    reserve_workspaces(module, rewriter)
    lower_clones_and_deallocs(module, rewriter)
    _drop_frees(module, rewriter)
    expand_unmanaged_reallocs(module, rewriter)
    forward_buffer_results(module, rewriter)
    results_to_arguments(module, rewriter)
    for op in [op for op in module.walk() if type(op) is memref.AllocOp]:
        _make_dense(op, rewriter)
    graph = CallGraph(module)
    summaries = CallSummaries(graph, lambda _: False)
    excesses: list[MemoryLimitError] = []
    for group in graph.groups:
        # Each round takes the buffers of one level of parallel regions further out.
        while found := [
            a for a in summaries.analyze(group) if _allocates(a.allocations)
        ]:
            lifetimes = Lifetimes(found[0])
            _check(lifetimes, graph)
            _Round(lifetimes, graph, limits, excesses, rewriter).run()
    for op in module.walk():
        if op.name in ("memref.alloc", "memref.realloc"):
            message = f"{_OPTION} has no place for this {op.name}"
            note = "it must be in a function, in a block that can be reached"
            raise BufferizationError(op, message, [(op, note)])
    raise_greatest(excesses)


def _allocates(buffers: Sequence[SSAValue]) -> bool:
    return any(isinstance(buffer.owner, memref.AllocOp) for buffer in buffers)


def _drop_frees(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """
    Erases the frees of the module's own buffers, which are about to leave the heap.
    """
    if not any(isinstance(op, memref.DeallocOp) for op in module.walk()):
        return
    graph = CallGraph(module)
    for aliases in list(analyze_functions(graph, lambda _: False)):
        external = (
            value
            for value in aliases.allocations
            if isinstance(call := value.owner, CallOp)
            and graph.callee[call].is_declaration
        )
        function = aliases.flow.function
        # What a private function frees, its callers have allocated.
        given = () if is_private(function) else function.args
        on_heap = aliases.ahead([*external, *given])
        for op in aliases.flow.order:
            if (
                isinstance(op, memref.DeallocOp)
                and aliases.root[op.memref] not in on_heap
            ):
                rewriter.erase(op)


def _make_dense(op: memref.AllocOp, rewriter: PatternRewriter) -> None:
    """Replaces an allocation that has a layout by a view of a dense one."""
    type_ = op.memref.type
    if not has_identity_layout(type_):
        if op.symbol_operands or strides_and_offset(type_) is None:
            raise BufferizationError(
                op, f"{_OPTION} cannot place the layout of {type_}"
            )
        made = MemrefBuilder.before(op, rewriter).new_buffer(type_, op.dynamic_sizes)
        rewriter.replace(op, (), [made])


def _check(lifetimes: Lifetimes, graph: CallGraph) -> None:
    """Refuses a function in which some buffer can have no fixed place."""
    aliases, function = lifetimes.aliases, lifetimes.flow.function
    check_is_only_called(function, graph)
    out_of_sight = aliases.behind(aliases.kept + aliases.lost + aliases.freed)
    for buffer in lifetimes.buffers:
        if buffer.max_bytes is None:
            raise unbounded(buffer.op, _OPTION)
        if function in graph.recursive:
            cause = "each level of the recursion needs one of its own"
        elif buffer.op.memref in out_of_sight:
            cause = "it is stored, may be freed, or leaves through an unknown op"
        else:
            continue
        raise BufferizationError(
            buffer.op, f"{_OPTION} has no place for this buffer: {cause}"
        )


class _Round:
    """One step in placing a function's buffers. Its analysis is stale afterwards."""

    def __init__(
        self,
        lifetimes: Lifetimes,
        graph: CallGraph,
        limits: Mapping[str, int],
        excesses: list[MemoryLimitError],
        rewriter: PatternRewriter,
    ) -> None:
        self._lifetimes, self._graph = lifetimes, graph
        self._limits, self._rewriter = limits, rewriter
        self._excesses = excesses
        """Planning goes on past a limit, to learn what the outermost caller needs."""
        self._function = lifetimes.flow.function

    def run(self) -> None:
        """
        Builds the rings if any are needed, and else the arenas of the inner scopes.

        The function's own arena is built once no inner scope has buffers left.
        """
        lifetimes = self._lifetimes
        if rings := [
            Ring(lifetimes, b)
            for b in lifetimes.buffers
            if lifetimes.is_carried(b.op.memref)
        ]:
            for ring in rings:
                ring.build(self._rewriter)
            return
        scopes: dict[Region, dict[Attribute, list[Lifetime]]] = {}
        for buffer in lifetimes.buffers:
            if buffer.op.memref.first_use is None:
                self._rewriter.erase(buffer.op)
                continue
            spaces = scopes.setdefault(lifetimes.scope[block_of(buffer.op.memref)], {})
            spaces.setdefault(buffer.op.memref.type.memory_space, []).append(buffer)
        # An outer scope waits for what the inner ones add to it.
        if len(scopes) > 1:
            scopes.pop(self._function.body, None)
        for region, spaces in scopes.items():
            # `1 : i32` and `1 : i64` need an arena each, but share one limit.
            for _, spellings in groupby(sorted(spaces, key=space_name), space_name):
                taken = 0
                for space in spellings:
                    taken += self._place(region, space, spaces[space], taken)

    def _place(
        self, region: Region, space: Attribute, buffers: list[Lifetime], taken: int
    ) -> int:
        """
        Packs one memory space's buffers into an arena, and returns its size.

        Other arenas have used `taken` bytes of the limit already.
        """
        spans, name = list(map(self._span, buffers)), space_name(space)
        limit = self._limits.get(name)
        offsets, size = pack_within(spans, None if limit is None else limit - taken)
        if limit is not None and taken + size > limit:
            live = [(b.op, span) for b, span in zip(buffers, spans, strict=True)]
            self._excesses.append(
                MemoryLimitError(self._function, name, limit, taken + size, live)
            )
        alignment = max(64, *(span.alignment for span in spans))
        request = memref.AllocOp(
            (), (), byte_type(size, space), IntegerAttr(alignment, i64)
        )
        mark_arena(request)
        if region is self._function.body:
            arena = self._take_from_callers(request, alignment)
        else:
            arena = self._take_from_loop(request, region, buffers[0])
        for buffer, offset in zip(buffers, offsets, strict=True):
            op, builder = buffer.op, MemrefBuilder.before(buffer.op, self._rewriter)
            view = memref.ViewOp(
                arena, builder.index(offset), op.dynamic_sizes, op.memref.type
            )
            pass_on_mark(op, view)
            self._rewriter.replace(op, (), [builder.value(view)])
        if region is not self._function.body:
            slice_scratch(request, alignment, self._rewriter)
        return size

    def _span(self, buffer: Lifetime) -> Span:
        size, flow = buffer.max_bytes or 0, self._lifetimes.flow
        # Nobody knows for how long a raw address is used.
        last = buffer.last if buffer.traceable else flow.end[self._function.body]
        return Span(
            buffer.first, last, size, alignment_in_arena(self._lifetimes, buffer, size)
        )

    def _take_from_callers(self, request: memref.AllocOp, alignment: int) -> SSAValue:
        """Adds the scratch argument, and makes each call allocate a buffer for it."""
        for call in self._graph.calls_to[self._function]:
            scratch = MemrefBuilder.before(call, self._rewriter).value(request.clone())
            append_operands(call, [scratch], self._rewriter)
            call.properties.pop("arg_attrs", None)
        arena = add_argument(
            self._function, request.memref.type, SCRATCH, alignment, self._rewriter
        )
        arena.name_hint = "scratch"
        return arena

    def _take_from_loop(
        self, request: memref.AllocOp, region: Region, first: Lifetime
    ) -> SSAValue:
        """Allocates the arena in a parallel loop's body, ready to be sliced."""
        loop = region.parent
        assert loop is not None
        if constant_ranges(loop) is None:
            message = (
                f"{_OPTION} has no place for this buffer: it cannot tell how many "
                f"instances of the region of {op_name(loop)} run at once"
            )
            raise BufferizationError(
                first.op,
                message,
                [(loop, "give it constant bounds, or allocate outside it")],
            )
        point = InsertPoint.at_start(region.blocks[0])
        return MemrefBuilder(self._rewriter, point, first.op.location).value(request)
