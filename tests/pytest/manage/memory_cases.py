"""A shorthand for small memref programs, and a way to run them through passes."""

import re
from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from xdsl_bufferize import parse_module
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import load_pipeline
from xdsl_bufferize.interpreter import Counts, interpret

FREE = "buffer-deallocation-pipeline"
RELAXED = FREE + "{private-function-dynamic-ownership}"
_CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))


def expand(text):
    """`new %a 7` fills a new buffer, `show %a` prints it, and `T` is its usual type."""
    text = re.sub(
        r"new (%\w+) (\d+)(?: \((.*?)\))?(?: : (\S+))?",
        lambda m: (
            f"{m[1]} = memref.alloc({m[3] or ''}) : {m[4] or 'T'}\n"
            f"set {m[1]} {m[2]} : {m[4] or 'T'}"
        ),
        text,
    )
    text = re.sub(
        r"set (%\w+) (\d+)(?: : (\S+))?",
        lambda m: (
            f"%k{m.start()} = arith.constant {m[2]} : i32\n"
            f"linalg.fill ins(%k{m.start()} : i32) outs({m[1]} : {m[3] or 'T'})"
        ),
        text,
    )
    text = re.sub(
        r"show (%[\w#]+)(?: : (.+))?",
        lambda m: (
            f"%e{m.start()} = memref.load {m[1]}[%c0] : {m[2] or 'T'}\n"
            f"vector.print %e{m.start()} : i32"
        ),
        text,
    )
    text = re.sub(r"(?m)^(\s*func\.func .*\{)$", rf"\1\n{_CONSTANTS}", text)
    return re.sub(r"\bT\b", "memref<4xi32>", text)


def driven(body, others=""):
    """A program that runs the body with `%n` from 0 to 3; `%odd` tells its parity."""
    return f"""{others}
    func.func @body(%n: index) {{
      %odd = arith.index_cast %n : index to i1
      {body}
      return
    }}
    func.func @main() {{
      scf.for %n = %c0 to %c4 step %c1 {{
        func.call @body(%n) : (index) -> ()
      }}
      return
    }}"""


def transform(text, pipeline):
    ctx = new_context(allow_unregistered=True)
    module = parse_module(expand(text), ctx=ctx)
    for step in load_pipeline(pipeline):
        step.apply(ctx, module)
    return module


@dataclass
class Outcome:
    text: str
    counts: Counts
    printed: list


def run(text, pipeline, freed=True):
    """The transformed program must print the same, and free everything."""
    module = transform(text, pipeline)
    original = parse_module(expand(text), ctx=new_context(allow_unregistered=True))
    report = Reference(original).compare(module, freed=freed)
    assert report, f"{report.failure}\n{module}"
    assert "@main" in report.compared
    execution = interpret(module)
    return Outcome(str(module), execution.counts, [*map(int, execution.output.split())])


def run_apart(body, callee):
    """Free a function and its caller in separate modules, and run them together."""
    library = transform(callee, FREE)
    (function,) = library.ops
    declaration = f"func.func private @{function.sym_name.data}{function.function_type}"
    module = transform(driven(body, declaration), FREE)
    function.detach()
    Rewriter.replace_op(module.body.block.first_op, function)
    report = Reference(parse_module(expand(driven(body, callee)))).compare(
        module, freed=True
    )
    assert report, f"{report.failure}\n{module}"
    execution = interpret(module)
    return Outcome(str(module), execution.counts, [*map(int, execution.output.split())])
