"""Statements that show what tensors and memrefs hold."""

from .builder import Builder
from .values import Var, is_buffer, listed


def _printer(b, type):
    """The name of a function that prints each element of a tensor."""
    name = "print_" + str(type)[len("tensor<") : -1].replace("?", "n")
    if name not in b.program.symbols:
        budget, body = b.program.budget, Builder(b.program)
        _print_elements(body, Var("%t", type), [])
        body.line("func.return")
        b.program.symbols[name] = body.finish(f"func.func private @{name}(%t: {type})")
        b.program.budget = budget
    return name


def _print_elements(b, var, position):
    if len(position) == var.type.rank:
        read = "memref.load" if is_buffer(var.type) else "tensor.extract"
        value = b.op(f"{read} {var}[{listed(position)}] : {var.type}")
        b.line(f"vector.print {value} : {b.element}")
        return
    size = b.dim(var, len(position))
    index, zero, one = b.fresh("%i"), b.index_constant(0), b.index_constant(1)
    b.line(f"scf.for {index} = {zero} to {size} step {one} {{")
    with b.nested():
        _print_elements(b, var, [*position, index])


def observe(b, var=None):
    """Print all of a tensor or a memref, in as few ops as the features allow."""
    var = var or b.any(lambda type: True)
    type = var.type
    fits_vector = b.has("vector") and type.rank and not type.ragged
    if b.scope.silent:
        b.extract(var)
    elif fits_vector and b.has("whole-prints") and not b.one_in(8):
        vector = b.static(type.shape).spelled("vector")
        origin = listed(b.index_constant(0) for _ in type.shape)
        bounds = listed("true" for _ in type.shape)
        read = f"vector.transfer_read {var}[{origin}], {b.number(7)}"
        value = b.op(f"{read} {{in_bounds = [{bounds}]}} : {type}, {vector}")
        b.line(f"vector.print {value} : {vector}")
    elif b.has("calls") and type.rank and not is_buffer(type):
        b.line(f"func.call @{_printer(b, type)}({var}) : ({type}) -> ()")
    else:
        _print_elements(b, var, [])


def observe_leftovers(b, start, kept=()):
    """Print what nothing has used yet, and some values that were since updated."""
    variables = b.scope.tensors[start:]
    unused = [var for var in variables if not var.used and var not in kept]
    chosen = [var for var in unused if not b.one_in(8)][-4:]
    if b.scope.tensors:
        chosen += [b.pick(b.scope.tensors) for _ in range(b.pick([0, 0, 1, 1, 2]))]
    for var in dict.fromkeys(chosen):
        if var.defined and not b.scope.silent:
            observe(b, var)
    if b.scope.buffers and not b.scope.silent and b.one_in(3 if start else 1):
        observe(b, b.recent(b.scope.buffers))
