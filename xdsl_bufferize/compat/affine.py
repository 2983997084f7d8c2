"""Patches to xDSL's affine dialect."""

from xdsl.dialects import affine
from xdsl.traits import Pure

from xdsl_bufferize.compat.patching import (
    has_attributes,
    set_parser,
    set_printer,
    set_traits,
)
from xdsl_bufferize.dialects.affine import parse_application, print_application

# The stock syntax has no attribute dictionary.
for _op in (affine.ApplyOp, affine.MinOp):
    set_parser(_op, parse_application)
    set_printer(_op, print_application, needed=has_attributes)

# With unknown effects, a tile's size would count as a write to all memory.
set_traits(affine.MinOp, Pure())
