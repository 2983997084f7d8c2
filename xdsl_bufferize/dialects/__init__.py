"""IRDL ops, types and syntax that xDSL lacks."""
