"""What other passes leave in a program: dead code, and ops that nobody registered."""

from .fusion import open_graph
from .regions import statements, trip_count


def _dead_body(b, x, close="}"):
    """Work that nothing uses, some of which measures its own tensors."""
    with b.nested(close, silent=True):
        filled = b.fill(b.empty(x.type, x))
        b.dim(filled)
        if b.one_in(2):
            open_graph(b)
        b.line(f"scf.yield {b.pick([x, filled]).typed}")


def dead_code(b):
    """A branch or a loop whose result has no user."""
    x = b.of(b.open_type(b.pick([(4,), (2, 3)])))
    if b.one_in(2):
        bound, zero, one = trip_count(b)[0], b.index_constant(0), b.index_constant(1)
        b.line(
            f"{b.fresh()} = scf.for {b.fresh()} = {zero} to {bound} step {one} "
            f"iter_args({b.fresh()} = {x}) -> ({x.type}) {{"
        )
    else:
        b.line(f"{b.fresh()} = scf.if {b.condition()} -> ({x.type}) {{")
        _dead_body(b, x, "} else {")
    _dead_body(b, x)


def unregistered_op(b):
    """The judge notes each run of it, so it may be neither moved nor dropped."""
    if b.scope.silent:
        return
    operand = b.scalar()
    if b.one_in(2):
        b.line(f'"device.note"({operand}) : ({b.element}) -> ()')
    else:
        text = f'"device.read"({operand}) : ({b.element}) -> {b.element}'
        b.scope.scalars.append(b.op(text))


def unregistered_op_in_loop(b):
    bound, zero, one = trip_count(b)[0], b.index_constant(0), b.index_constant(1)
    b.line(f"scf.for {b.fresh()} = {zero} to {bound} step {one} {{")
    with b.nested():
        unregistered_op(b)
        statements(b, 2)
