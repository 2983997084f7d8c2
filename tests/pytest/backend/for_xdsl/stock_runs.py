"""
Runs `@f` with xDSL alone, in a process that never loads our package.

Reads a JSON list of [target, text, arguments], and writes each run's arguments after it.
"""

import json
import sys

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.interpreter import Interpreter
from xdsl.interpreters import register_implementations
from xdsl.interpreters.shaped_array import ShapedArray
from xdsl.interpreters.utils.ptr import TypedPtr
from xdsl.parser import Parser
from xdsl.passes import PassPipeline
from xdsl.transforms import get_all_passes

LOOPS = "linalg-generalize-named-ops,convert-linalg-to-loops"
RISCV = f"{LOOPS},convert-memref-to-riscv,lower-affine,convert-scf-to-riscv-scf,convert-arith-to-riscv,convert-func-to-riscv-func,reconcile-unrealized-casts,canonicalize"
PIPELINES = {
    "interpreter": "",
    "riscv": RISCV,
    "registers": f"{RISCV},riscv-allocate-registers",
    "pointers": f"{LOOPS},convert-memref-to-ptr",
    "snitch": "linalg-generalize-named-ops,test-lower-linalg-to-snitch",
}


def run(target, text, arguments):
    ctx = Context()
    for name, factory in get_all_dialects().items():
        ctx.register_dialect(name, factory)
    module = Parser(ctx, text).parse_module()
    module.verify()
    function = next(op for op in module.ops if op.name == "func.func")
    shapes = [list(type.get_shape()) for type in function.function_type.inputs]
    PassPipeline.parse_spec(get_all_passes(), PIPELINES[target]).apply(ctx, module)
    module.verify()
    if target in ("pointers", "snitch"):
        return sorted({op.name for op in module.walk()})
    # Results and scratch start as what no kernel computes.
    flat = arguments + [[-7.0] * 1024] * (len(shapes) - len(arguments))
    memory = [TypedPtr.new_float64(numbers) for numbers in flat]
    interpreter = Interpreter(module)
    register_implementations(interpreter, ctx)
    if target == "interpreter":
        interpreter.call_op("f", tuple(map(ShapedArray, memory, shapes)))
    else:
        interpreter.call_op("f", tuple(each.raw for each in memory))
    return [each.get_list(64) for each in memory]


if __name__ == "__main__":
    print(json.dumps([run(*case) for case in json.load(sys.stdin)]))
    assert "xdsl_bufferize" not in sys.modules
