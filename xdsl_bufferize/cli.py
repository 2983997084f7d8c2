"""The commands `xdsl-bufferize` and `xdsl-bufferize-opt`."""

import sys
from collections.abc import Sequence

from xdsl_bufferize.utils.collection import collect_rarely
from xdsl_bufferize.utils.versions import UNSUPPORTED

# Each command imports its code late, since that code cannot load beside an unsupported
# xDSL.


def main(argv: Sequence[str] | None = None) -> int:
    if UNSUPPORTED:
        sys.exit(f"xdsl-bufferize: error: {UNSUPPORTED}")
    collect_rarely()
    from xdsl_bufferize.commands import subcommands

    return subcommands.main(argv)


def opt_main(argv: Sequence[str] | None = None) -> int:
    if UNSUPPORTED:
        sys.exit(f"xdsl-bufferize-opt: error: {UNSUPPORTED}")
    collect_rarely()
    from xdsl_bufferize.commands import mlir_opt, reporting_errors
    from xdsl_bufferize.universe import PASSES, STAND_INS, pass_factories

    words = sys.argv[1:] if argv is None else argv
    passes = pass_factories(PASSES) | pass_factories(STAND_INS)
    return reporting_errors(lambda: mlir_opt.main(words, passes))


if __name__ == "__main__":
    sys.exit(main())
