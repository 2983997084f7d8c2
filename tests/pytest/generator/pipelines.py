"""Every pipeline, option set and canonicalization that the package ships."""

from dataclasses import dataclass

_BOUNDARIES = "bufferize-function-boundaries"
_LOOPS = "allow-return-allocs-from-loops"
_IDENTITY = "function-boundary-type-conversion=identity-layout-map"
_DYNAMIC = "function-boundary-type-conversion=fully-dynamic-layout-map"
_PREPARE = "scf-loop-bufferization-preprocessing"
_FREE = "buffer-deallocation-pipeline"
_ANY_MAY_REFUSE = ("cannot write through", "the memrefs of an indirect call")

TENSOR_PASSES = (
    "canonicalize",
    "choose-destinations",
    "compose-slices",
    "eliminate-empty-tensors",
    "fold-views",
    "fuse-elementwise",
    "fuse-tensor-ops",
    "hoist-conflicting-reads",
    "inline-tensor-calls",
    "read-through-pads",
    "rotate-loop-buffers",
    "scalarize-rank-zero-tensors",
    _PREPARE,
    "schedule-for-memory",
    "simplify-sizes",
    "split-public-functions",
)


@dataclass(frozen=True)
class Pipeline:
    passes: str
    may_refuse: tuple = ()
    """Parts of the errors with which it may decline a valid program."""

    def accepts(self, report):
        failure = report.failure
        if failure is not None and failure.blame == "refusal":
            reasons = (*self.may_refuse, *_ANY_MAY_REFUSE)
            return any(reason in failure.message for reason in reasons)
        return bool(report) and "@main" in report.compared


def _one_shot(*options):
    return f"one-shot-bufferize{{{' '.join(options)}}}"


def _chain(*passes, may_refuse=()):
    return Pipeline(",".join(passes), may_refuse)


_YIELD = ("is not equivalent to the corresponding iter bbArg",)
_STATIC = ("static-memory", "memory-limit")
_STRIDED = _one_shot(_BOUNDARIES, _LOOPS)
_PLAIN = _one_shot(_BOUNDARIES, _LOOPS, _IDENTITY)

PIPELINES = {
    "bufferize": Pipeline("bufferize"),
    "fused": Pipeline("bufferize{fuse}"),
    "bufferize-twice": Pipeline("bufferize,canonicalize,bufferize"),
    "bufferize-calls": Pipeline("bufferize{arena=false inline=false}"),
    "static-memory": _chain(
        "bufferize{static-memory memory-limit=1000000}", may_refuse=_STATIC
    ),
    "static-calls": _chain(
        "bufferize{static-memory inline=false memory-limit=1000000}", may_refuse=_STATIC
    ),
    "after-cse": Pipeline("cse,bufferize"),
    "after-clean-up": Pipeline("canonicalize,eliminate-empty-tensors,bufferize"),
    **{name: Pipeline(name) for name in TENSOR_PASSES},
    "one-shot": _chain("one-shot-bufferize", may_refuse=_YIELD),
    "prepared": _chain(_PREPARE, _one_shot(_BOUNDARIES), _FREE, may_refuse=_YIELD),
    "in-two-steps": _chain(_one_shot(_LOOPS), "canonicalize", "bufferize"),
    "strided": _chain(_STRIDED, _FREE),
    "identity": _chain(_PLAIN, "canonicalize", _FREE, "canonicalize"),
    "fully-dynamic": _chain(_one_shot(_BOUNDARIES, _LOOPS, _DYNAMIC), "canonicalize"),
    "top-down": _chain(
        _one_shot(_LOOPS, "allow-unknown-ops", "analysis-heuristic=top-down")
    ),
    "alloc-tensors": _chain("empty-tensor-to-alloc-tensor", _PLAIN, _FREE),
    "no-empties": _chain("eliminate-empty-tensors", _STRIDED, _FREE),
    "filtered": _chain(
        _one_shot(_LOOPS, "dialect-filter=tensor,bufferization"), "bufferize"
    ),
    "copy-before-write": _chain(
        _one_shot(
            _BOUNDARIES,
            _LOOPS,
            _IDENTITY,
            "unknown-type-conversion=identity-layout-map",
            "copy-before-write",
        ),
        "buffer-hoisting",
        "buffer-loop-hoisting",
    ),
    "out-params": _chain(
        _PLAIN,
        "buffer-results-to-out-params",
        "drop-equivalent-buffer-results",
        may_refuse=("dynamic",),
    ),
    "hoisted-out-params": _chain(
        _PLAIN,
        "buffer-results-to-out-params{hoist-static-allocs hoist-dynamic-allocs modify-public-functions}",
        _FREE,
        may_refuse=("dynamic",),
    ),
    "dropped-results": _chain(_STRIDED, "drop-equivalent-buffer-results", _FREE),
    "hoisted": _chain(
        _PLAIN,
        "buffer-hoisting",
        "buffer-loop-hoisting",
        _FREE,
        "optimize-allocation-liveness",
        "convert-bufferization-to-memref",
    ),
    "on-the-stack": _chain(_PLAIN, "promote-buffers-to-stack", _FREE),
    "planned": _chain(_PLAIN, _FREE, "plan-memory"),
}
