"""Patches to xDSL's tosa dialect."""

from xdsl.dialects import tosa
from xdsl.traits import Pure

from xdsl_bufferize.compat.patching import add_trait_when_asked

# MLIR's lowering leaves zero points behind, unused.
add_trait_when_asked(tosa.ConstOp, Pure())
