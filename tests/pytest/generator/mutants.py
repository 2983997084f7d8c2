"""Break one rule of the package at a time, and see which seed catches the break.

PYTHONPATH=tests/pytest python -m generator.mutants [--count N] [NAME ...]
"""

import argparse
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import ALL_FEATURES, budgets, fusion_program, parse, program
from .pipelines import PIPELINES

# For each rule: its module, a piece of that module's source, and a wrong version.
MUTANTS = {
    "read-only": ("decide.writes", "if buffer.read_only is not None:", "if False:"),
    "parallel-scratch": ("decide.writes", "if state.facts.program.settings.check_parallel_regions:", "if False:"),
    "two-writes": ("decide.writes", "for overlap in self._writes.overlaps(target):", "for overlap in ():"),
    "elementwise-only": ("decide.writes", "use.number in elementwise and same", "same"),
    "elementwise-same-view": ("decide.writes", " and same_elements(path, other))", ")"),
    "later-read": ("decide.writes", "if conflicts and not (", "if False and not ("),
    "yield-read-only": ("decide.loops", "if cause := why_not_ownable(state, storage, start):", "if cause := None:"),
    "yield-from-above": ("decide.loops", "if buffer.born < start or not buffer.allocated:", "if False:"),
    "yield-twice": ("decide.loops", "if any(claims.overlaps(storage)) else", "if False else"),
    "borrowed-overwritten": ("decide.loops", "and buffer.last_write >= start", "and False"),
    "branch-yield-twice": ("decide.branches", "if cause is None and any(claims.overlaps(storage)):", "if False:"),
    "branch-from-above": ("decide.branches", "cause = why_not_ownable(state, storage, start)", "cause = None"),
    "read-repeats": ("decide.liveness", "while scope is not None and scope.start > defined:", "while False:"),
    "no-iterations": ("decide.liveness", "result if may_skip else None)", "None)"),
    "offset-per-iteration": ("decide.liveness", "area = area.on_any_iteration(loop_start)", "pass"),
    "partial-write": ("decide.liveness", "elif write.part is not Part.ALL:", "elif False:"),
    "slice-end": ("analysis.tensors.element_sets", "return self.offset.plus(self.size, stride).plus(ONE, 1 - stride)", "return self.offset.plus(self.size, stride).plus(ONE, -stride)"),
    "slice-stride": ("analysis.tensors.element_sets", "self.stride == ONE\n", "True\n"),
    "snapshot": ("decide.boundaries", "if writer := writer or", "if writer := None and"),
    "snapshot-across-iterations": ("decide.boundaries", "first = min(reach.first, self._program.position[tensor])", "first = self._program.position[tensor]"),
    "snapshot-returned": ("decide.boundaries", "(reach.is_returned and", "(False and"),
    "snapshot-escaped": ("analysis.memrefs.memref_uses", "if self._anywhere and self._users(base) is None:", "if False:"),
    "restrict-outlives": ("decide.planner", "if use in outliving and", "if False and"),
    "stride-zero": ("decide.planner", "and step.may_repeat", "and False"),
    "late-snapshot": ("ir.late_snapshots", "if writes[0] < first:", "if False:"),
    "through-erased": ("prepare.unused", "and not self._write_through(op.get_toplevel_object()).happens_in(op)", ""),
    "through-elsewhere": ("prepare.destinations.planner", "is_open &= request.use.value not in self.facts.write_through.backed", "pass"),
    "through-moved": ("rewrite.shielding", "lost = list(_lost_writes(plan))", "lost = []"),
    "same-block-read": ("analysis.cfg", "reach[block] |= 1 << block", "pass"),
    "shared-results": ("decide.summary", "    if shared:", "    if False:"),
    "callee-writes": ("decide.summary", "writes = set(state.written_arguments)", "writes = set()"),
    "lent-to-loop": ("decide.loops", "state.future.occupy(slot.start, slot.init, held)", "pass"),
    "given-away": ("decide.buffers", "buffer.ban = ban", "pass"),
    "free-last-use": ("manage.deallocation.uses", "last.update(dict.fromkeys(self.captured[op], index))", "pass"),
    "free-live-out": ("manage.deallocation.ownership", "if live_out and live_out & self._sets.bit(root):", "if False:"),
    "free-loop-reads": ("manage.deallocation.ownership", "dead &= ~self._needed_by(self._uses.captured[op])", "pass"),
    "free-at-edge": ("manage.deallocation.ownership", "handover.freed.append(holder)", "pass"),
    "free-on-entry": ("manage.deallocation.ownership", "self.freed_on_entry[block] = self._sets.members(unneeded)", "pass"),
    "free-shared-slot": ("manage.deallocation.ownership", "handover.shares.setdefault(i, set()).update(others)", "pass"),
    "free-select": ("manage.deallocation.freeing", "self._free(builder, [second], op.cond)", "self._free(builder, [second])"),
    "free-flag": ("manage.deallocation.plan", "return None if holder in self._may_lack else True", "return True"),
    "free-compare": ("manage.deallocation.freeing", "unclaimed = builder.both(unclaimed, differs)", "pass"),
    "free-returned": ("manage.deallocation.freeing", "operands[i] = copier.clone(operands[i], unless=owned[i])", "pass"),
    "free-external-result": ("analysis.memrefs.call_summaries", "and bool(results)", "and False"),
    "free-raw-address": ("analysis.memrefs.aliases", "if self._outlives_block(op))", "if False)"),
    "free-returned-alias": ("manage.signatures", "aliasing = aliasing_results(graph)", "aliasing = {}"),
    "plan-past-guard": ("manage.planning.lifetimes", "and is_guard(block):", "and False:"),
    "plan-back-edge": ("manage.planning.lifetimes", " and self._earliest[value] > born", ""),
    "plan-aliases": ("manage.planning.lifetimes", "max(last, self._alias_last[value])", "last"),
    "plan-repeats": ("manage.planning.lifetimes", "repeat.last if repeat else flow.end[op]", "flow.end[op]"),
    "fuse-past-store": ("prepare.fusion.planning", "if self._next_fence <= end:", "if False:"),
    "fuse-border": ("prepare.fusion.fused_ops", "if low < 0 or high >= size:", "if low < 0:"),
    "fuse-guard": ("prepare.fusion.emitting", "case None if not access.scope.is_guarded:", "case None:"),
    "fuse-shared-guard": ("prepare.fusion.planning", "_Site(access.fused_op, access.scope, point)", "_Site(access.fused_op, readings[0][1].access.scope, point)"),
    "fuse-two-users": ("prepare.fusion.emitting", "key = access.value, tuple(map(self._loops.current, access.point))", "key = next((k for k in numbers if k[0] is access.value), (access.value, tuple(map(self._loops.current, access.point))))"),
    "fuse-second-result": ("prepare.fusion.fused_ops", "len(nest.view.inputs) + result]", "len(nest.view.inputs)]"),
    "fuse-stride": ("prepare.fusion.loops", "plus(index, strides[axis])", "plus(index)"),
    "fuse-remainder": ("prepare.fusion.loops", "if low >= 0 and high < size:", "if low >= 0:"),
    "fuse-window": ("prepare.fusion.operands", "if outer != inner * self._loops.size(loop):", "if False:"),
    "fuse-index": ("prepare.fusion.emitting", "self._builder.add(total, index.constant)", "total"),
    "fuse-reduction": ("prepare.fusion.recipes", "return not self.reduces and all(", "return self.reduces or all("),
    "fuse-dead-branch": ("prepare.fusion.emitting", "        erase_unused(module)", "        [_fold_size(op, rewriter) for op, _ in plan.shape_uses if type(op) is tensor.DimOp]; erase_unused(module)"),
    "fuse-size-origin": ("prepare.size_checks", "sizes.at(sizes.of(size), position)", "sizes.at(sizes.of(size._replace(axis=0)), position)"),
    "unregistered-hoisted": ("transforms.canonicalization_patterns.scf", "ConstantLike, value_if_unregistered=False)", "ConstantLike)"),
    "tile-history": ("prepare.tiling.groups", "end = start + max(rows.halo, 0)", "end = start"),
    "tile-lagging-skip": ("prepare.tiling.groups", "min(start, starts.get(operand, start))", "start"),
    "tile-rates": ("prepare.tiling.groups", "if len(rates) == 1 else None", "if rates else None"),
    "tile-used-outside": ("prepare.tiling.groups", "if rows is None or operand in self._whole:\n                    is_read_whole = True", "if rows is None or operand in self._whole:\n                    pass"),
    "tile-short-last": ("prepare.tiling.ranges", "if lead >= 0 and not may_overrun:", "if lead >= 0:"),
    "tile-window-start": ("prepare.tiling.emitting", "builder.add(made.rows.skipped, history)", "history"),
    "tile-index": ("models.tilings", "inner.dim.value.data == loop", "False"),
    "tile-sum-order": ("models.tilings", "if n not in in_all][:1]", "if n not in in_all][-1:]"),
    "tile-pad-border": ("models.tilings", "subtract(before, tile.first)", "subtract(0, tile.first)"),
    "tile-effects": ("prepare.tiling.planners", "op.next_op is None or not self.motion.is_movable(op)", "op.next_op is None or op.name == 'cf.assert'"),
    "tile-again-operand": ("prepare.tiling.recomputation", "inner.operands[number] = new", "inner.operands[number - 1] = new"),
    "open-split-index": ("prepare.fusion.open_reshapes", "builder.multiply(total, size)", "total"),
    "open-slice-index": ("prepare.fusion.parts", "offset, builder.multiply(", "0, builder.multiply("),
    "open-gather": ("prepare.fusion.parts", "elements.__getitem__, indices.__getitem__)", "elements.__getitem__, lambda _: read.indices[0])"),
    "open-concat-order": ("prepare.destinations.reshaped_parts", "tensor.ConcatOp(parts, axis", "tensor.ConcatOp(parts[::-1], axis"),
    "open-broadcast": ("prepare.sizes.broadcasts", "op.rhs if size == _loop_size(op.rhs, sizes, at) else None", "op.rhs"),
    "open-bound": ("analysis.size_bounds", "return max(high, 0) if", "return max(high - bool(form.terms), 0) if"),
    "open-flattened": ("prepare.tiling.flattening", "elements[nest.operands.index(n)]", "elements[0]"),
    "open-short-source": ("models.tilings", "count = tile.sizes_of(tile.op.operands[0])[kept]", "count = tile.count"),
    "open-offsets": ("manage.planning.open_arenas", "[ends[other] for other in lower]", "[ends[other] for other in lower[:1]]"),
}  # fmt: skip


# Deallocation copies what is returned twice, which would hide breaks in the analysis.
PIPELINE_FOR = {
    "plan": "bufferize",
    "through": "bufferize",
    "free": "strided",
    "fuse": "fused",
    # Under `bufferize`, `simplify-sizes` has already removed what this mutant trips on.
    "fuse-dead-branch": "fuse-tensor-ops",
    "unregistered": "canonicalize",
}


def reference(name, seed):
    from xdsl_bufferize.checker import Reference

    write = fusion_program if name.startswith("fuse") else program
    return Reference(parse(write(seed, ALL_FEATURES)), trials=1, all_functions=True)


def passes(name, pipeline, seed):
    """Mutants of tiling and of open sizes meet networks, and the others any program."""
    if name.startswith(("tile", "open")):
        return budgets.failure_of(sys.maxsize, seed + 1)[1] is None
    return pipeline.accepts(reference(name, seed).check(pipeline.passes))


def hunt(name, pipeline, seeds):
    """The first seed that catches a mutant. It spoils the process that it runs in."""
    path, right, wrong = MUTANTS[name]
    spec = importlib.util.find_spec(f"xdsl_bufferize.{path}")
    source = Path(spec.origin).read_text()
    if right not in source or spec.name in sys.modules:
        raise LookupError(f"cannot apply {name} to {spec.origin}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(source.replace(right, wrong, 1), spec.origin, "exec"), vars(module))
    for seed in seeds:
        if not passes(name, pipeline, seed):
            return seed
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MUTANTS))
    parser.add_argument("--count", type=int, default=3000, help="programs a mutant")
    parser.add_argument("-p", "--pipeline", choices=PIPELINES)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    survivors = 0
    for name in args.names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            usual = PIPELINE_FOR.get(name.partition("-")[0], "fully-dynamic")
            pipeline = PIPELINES[args.pipeline or PIPELINE_FOR.get(name, usual)]
            seed = pool.submit(
                hunt, name, pipeline, range(args.seed, args.seed + args.count)
            ).result()
        if seed is not None and not passes(name, pipeline, seed):
            raise SystemExit(f"seed {seed} fails even when no rule is broken")
        survivors += seed is None
        print(f"{name}:", "SURVIVED" if seed is None else f"seed {seed}", flush=True)
    return int(bool(survivors))


if __name__ == "__main__":
    sys.exit(main())
