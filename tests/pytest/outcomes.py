"""Transforming a program, running it, and counting what it costs."""

from dataclasses import dataclass

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize import new_context, parse_module
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.driver.pipeline import load_pipeline
from xdsl_bufferize.interpreter import interpret
from xdsl_bufferize.ir.read.validation import validate

BOUNDARIES = "one-shot-bufferize{bufferize-function-boundaries}"
ANY_LOOP = (
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops}"
)
PREPARE = "scf-loop-bufferization-preprocessing"

CONSTANTS = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %k = arith.constant 77 : i32
"""
SHORTHANDS = {
    "$T": "tensor<4xi32>",
    "$H": "tensor<2xi32>",
    "$D": "tensor<?xi32>",
    "$M": "tensor<4x4xi32>",
    "$RO": "{bufferization.writable = false}",
    "$FOR": "scf.for %j = %c0 to %n step %c1",
    "$CONSTANTS": CONSTANTS,
}


def spell(text):
    for short, long in SHORTHANDS.items():
        text = text.replace(short, long)
    return text


def function(arguments, results, body, name="@f"):
    """A function with `$` shorthands, a few constants, and an index `%n`."""
    arguments = ", ".join(filter(None, [arguments, "%n: index"]))
    return spell(
        f"func.func {name}({arguments}) -> ({results}) {{{CONSTANTS}{body}\n}}\n"
    )


def parse(text):
    return parse_module(
        text, name="test.mlir", ctx=new_context(allow_unregistered=True)
    )


def transform(text, pipeline):
    module = parse(text)
    for each in load_pipeline(pipeline):
        each.apply(new_context(allow_unregistered=True), module)
    validate(module)
    return module


@dataclass
class Outcome:
    module: ModuleOp

    def ops(self, kind, name=None):
        roots = [
            op
            for op in self.module.ops
            if name is None
            or (isinstance(op, func.FuncOp) and op.sym_name.data == name)
        ]
        return [op for root in roots for op in root.walk() if isinstance(op, kind)]

    def cost(self, name=None):
        """The numbers of allocations and of copies in the text."""
        return len(self.ops(memref.AllocOp, name)), len(self.ops(memref.CopyOp, name))

    def cost_in_loops(self, name=None):
        loops = self.ops((scf.ForOp, scf.WhileOp), name)
        inside = {op for loop in loops for op in loop.walk()}
        return tuple(
            sum(isinstance(op, kind) for op in inside)
            for kind in (memref.AllocOp, memref.CopyOp)
        )

    @property
    def counts(self):
        return interpret(self.module, "main").counts

    def __contains__(self, text):
        return spell(text) in str(self.module)


def executed(text, pipeline):
    """The transformed program, which has been seen to behave as the original does."""
    reference = Reference(parse(text), trials=6, all_functions=True)
    report = reference.check(pipeline)
    assert report, report
    return Outcome(transform(text, pipeline))
