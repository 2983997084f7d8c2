"""
What xDSL does with a program, in a process that has not asked for our package. With
`--alone` it does not load our package either.

Reads a JSON list of [pipeline, text], and writes a list of outputs or errors.
"""

import json
import sys
from io import StringIO

from xdsl.context import Context
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.universe import XDSL_UNIVERSE, Universe

universe = XDSL_UNIVERSE if "--alone" in sys.argv else Universe.get_multiverse()


def outcome(pipeline, text):
    ctx = Context(allow_unregistered="unregistered" in pipeline)
    for name, factory in universe.all_dialects.items():
        ctx.register_dialect(name, factory)
    try:
        module = Parser(ctx, text).parse_module()
        module.verify()
        for word in pipeline.split():
            if word in universe.all_passes:
                universe.all_passes[word]()().apply(ctx, module)
        printer = Printer(
            printed := StringIO(), print_generic_format="generic" in pipeline
        )
        printer.print_op(module)
        printer.print_metadata(ctx.loaded_dialects)
    except Exception as error:
        return f"refused: {error!r}"
    return printed.getvalue()


if __name__ == "__main__":
    print(json.dumps([outcome(*case) for case in json.load(sys.stdin)]))
    assert ("xdsl_bufferize" in sys.modules) != ("--alone" in sys.argv)
