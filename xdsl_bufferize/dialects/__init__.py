"""IRDL ops and syntax that xDSL lacks."""
