"""Patches to xDSL's tosa dialect."""

from xdsl.dialects import tosa

from xdsl_bufferize.compat.patching import make_pure

# MLIR's lowering leaves zero points behind, unused.
make_pure(tosa.ConstOp)
