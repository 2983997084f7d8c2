"""Seeded loops of snapshots and stores, which is where these folds can go wrong."""

import random

import pytest
from xdsl.transforms.canonicalize import CanonicalizePass

from xdsl_bufferize import parse_module
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.compat.context import new_context

T, M = "tensor<index>", "memref<index>"


def loop_program(seed):
    rng, lines = random.Random(seed), []

    def value(text):
        lines.append(f"%v{len(lines)} = {text}")
        return f"%v{len(lines) - 1}"

    def to_tensor(buffer):
        return value(f"bufferization.to_tensor {buffer} : {M} to {T}")

    def to_buffer(tensor):
        return value(f"bufferization.to_buffer {tensor} : {T} to {M}")

    def show(text):
        lines.append(f"vector.print {value(text)} : index")

    def statements(tensors, buffers, most):
        for _ in range(rng.randint(0, most)):
            tensor, buffer = rng.choice(tensors), rng.choice(buffers)
            match rng.randrange(8):
                case 0:
                    tensors.append(to_tensor(buffer))
                case 1:
                    buffers.append(to_buffer(tensor))
                case 2:
                    show(f"tensor.extract {tensor}[] : {T}")
                case 3:
                    show(f"memref.load {buffer}[] : {M}")
                case 4:
                    other = rng.choice(buffers)
                    buffers.append(value(f"arith.select %yes, {buffer}, {other} : {M}"))
                case _:
                    lines.append(f"func.call @bump({buffer}) : ({M}) -> ()")

    tensors, buffers = ["%t"], ["%m", "%twin", "%own"]
    statements(tensors, buffers, 4)
    above = [rng.choice(buffers) for _ in range(rng.randint(1, 3))]
    inits = [rng.choice([to_tensor(buffer), *tensors[-1:]]) for buffer in above]
    arguments = [f"%a{i}" for i in range(len(above))]
    carried = ", ".join(map(" = ".join, zip(arguments, inits, strict=True)))
    types, end = ", ".join([T] * len(above)), rng.choice(["%n", "%n", "%c3"])
    lines.append(
        f"%r:{len(above)} = scf.for %i = %c0 to {end} step %c1 iter_args({carried}) -> ({types}) {{"
    )
    sources = [
        to_buffer(a) if rng.random() < 0.4 else b
        for a, b in zip(arguments, above, strict=True)
    ]
    inner = (
        [*tensors, *rng.sample(arguments, rng.randint(0, 1))],
        [*buffers, *sources * 2],
    )
    statements(*inner, 5)
    yields = [
        to_tensor(b) if rng.random() < 0.8 else rng.choice(arguments) for b in sources
    ]
    statements(*inner, 1)
    lines.append(f"scf.yield {', '.join(yields)} : {types}\n}}")
    statements(tensors, buffers, 3)
    for i in range(len(above)):
        if rng.random() < 0.8:
            show(f"tensor.extract %r#{i}[] : {T}")
    body = "\n".join(lines)
    call = f"(%t, %m, %m, %yes, %n) : ({T}, {M}, {M}, i1, index) -> ()"
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3, 50))
    return f"""
    func.func private @bump(%m: {M}) {{
      %c1 = arith.constant 1 : index
      %old = memref.load %m[] : {M}
      %new = arith.addi %old, %c1 : index
      memref.store %new, %m[] : {M}
      return
    }}
    func.func private @f(%t: {T}, %m: {M}, %twin: {M}, %yes: i1, %n: index) {{
      {constants}
      %own = memref.alloca() : {M}
      memref.store %c3, %own[] : {M}
      {body}
      return
    }}
    func.func @main() {{
      {constants}
      %yes = arith.constant true
      %t = tensor.from_elements %c50 : {T}
      %m = memref.alloca() : {M}
      memref.store %c0, %m[] : {M}
      scf.for %n = %c0 to %c3 step %c1 {{
        func.call @f{call}
      }}
      return
    }}
    """


def carried(module):
    return sum(len(op.results) for op in module.walk() if op.name == "scf.for")


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_canonicalize_keeps_what_is_printed(first):
    dropped = 0
    for seed in range(first, first + 20):
        module = parse_module(loop_program(seed))
        report = Reference(module).check("canonicalize")
        assert report, f"seed {seed}: {report}"
        dropped += carried(module)
        CanonicalizePass().apply(new_context(), module)
        dropped -= carried(module)
    assert dropped >= 10
