"""Rewrites memref IR into the forms that xDSL's own back ends and interpreter take."""
