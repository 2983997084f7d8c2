"""Patches to xDSL's tosa dialect."""

from xdsl.dialects import tosa
from xdsl.traits import Pure

from xdsl_bufferize.compat.patching import add_trait_when_asked

# MLIR's lowering of TOSA leaves unused zero points behind, which should be erased.
add_trait_when_asked(tosa.ConstOp, Pure())
