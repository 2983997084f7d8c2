"""Valid tensor programs whose `@main` prints what it computes.

`programs()` is the Hypothesis strategy; `program(seed)` gives one for a seed. Both
take a subset of `ALL_FEATURES`, such as `FEATURES - {"dynamic"}` for static shapes only.
"""

import random

from hypothesis import strategies as st

from . import fusion, leftovers
from .builder import ALL_FEATURES, FEATURES, RUNNABLE, Builder, Program
from .printing import observe, observe_leftovers
from .regions import statement, statements
from .weights import FLAT, NESTING, weighted

__all__ = [
    "ALL_FEATURES",
    "FEATURES",
    "RUNNABLE",
    "fusion_program",
    "parse",
    "program",
    "programs",
]


def parse(text, name="<input>"):
    # A mutant must be in place before the package is imported.
    from xdsl_bufferize import new_context, parse_module

    return parse_module(text, name=name, ctx=new_context(allow_unregistered=True))


def _write(below, features):
    if unknown := set(features) - ALL_FEATURES:
        raise ValueError(f"unknown features: {sorted(unknown)}")
    # Leaving features out at random makes the others meet more often.
    features = frozenset(n for n in sorted(features) if n == "whole-prints" or below(4))
    element = "f32" if "float" in features and below(4) == 3 else "i32"
    flat, nesting = (weighted(table, features, below) for table in (FLAT, NESTING))
    state = Program(below, features, flat, nesting, element, budget=15 + 10 * below(4))
    b = Builder(state)
    statement(b)
    statements(b, 30)
    observe_leftovers(b, 0)
    observe(b)
    b.line("func.return")
    return "\n".join([*state.symbols.values(), b.finish("func.func @main()"), ""])


def fusion_program(seed, features=FEATURES):
    """Nothing but graphs of the ops that fusion joins."""
    below = random.Random(seed).randrange
    element = "f32" if "float" in features and not below(4) else "i32"
    state = Program(below, frozenset(features), [], [], element)
    b = Builder(state)
    for _ in range(3):
        if b.has("dead-code") and b.has("dynamic") and b.one_in(6):
            leftovers.dead_code(b)
        if b.has("open-fusion") and b.has("dynamic") and b.one_in(3):
            fusion.open_graph(b)
        else:
            fusion.store_between(b) if b.one_in(12) else fusion.graph(b)
    b.line("func.return")
    return "\n".join([*state.symbols.values(), b.finish("func.func @main()"), ""])


def program(seed, features=FEATURES):
    return _write(random.Random(seed).randrange, features)


@st.composite
def programs(draw, features=FEATURES):
    return _write(lambda count: draw(st.integers(0, count - 1)), features)
