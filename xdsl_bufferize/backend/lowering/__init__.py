"""Lowers memrefs and linalg to scalar loops over flat addresses, for every target."""
